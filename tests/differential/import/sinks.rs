//! Connectors that cover the sink's own settings, the routers and Debezium's transforms.

use keylane_harness::Event;
use serde_json::json;

use super::Case;
use super::messages::{MARCH, Shape};

const USER: Shape = Shape("id:int32 name:string");

const DAY: i64 = 86_400_000;

pub fn cases() -> Vec<Case> {
    vec![
        replica(),
        plain_rows(),
        event_log(),
        monthly_tables(),
        rewritten_deletes(),
        shards(),
        updates_in_a_zone(),
    ]
}

/// Three users are created, one is changed, and one is deleted.
fn changes_of_users(table: &str, first: i64) -> Vec<Event> {
    vec![
        USER.change(table, "r", json!([first, "Ada"])),
        USER.change(table, "c", json!([first + 1, "Bo"])),
        USER.change(table, "d", json!([first + 1, "Bo"])),
        USER.tombstone(first + 1),
        USER.change(table, "c", json!([first + 2, "Cy"])),
        USER.change(table, "u", json!([first + 2, null])),
    ]
}

fn replica() -> Case {
    let order = Shape("number:int64 total:money day:date");
    Case {
        name: "envelopes of two tables, into tables that are created",
        tables: &[],
        settings: r"topics.regex=@\\.shop\\..*
            insert.mode=upsert
            primary.key.mode=record_key
            delete.enabled=true
            schema.evolution=basic
            transforms=route
            transforms.route.type=kafka.RegexRouter
            transforms.route.regex=([^.]+)\\.([^.]+)\\.([^.]+)
            transforms.route.replacement=$2.$3",
        topics: vec![
            ("shop.Users", changes_of_users("Users", 1)),
            ("shop.orders", vec![order.change("orders", "c", json!([1, "B88=", 20_513]))]),
        ],
        rows: 3,
    }
}

fn plain_rows() -> Case {
    let flagged = Shape("id:int32 name:string __deleted:string");
    Case {
        name: "plain rows and tombstones, with a field that is added",
        tables: &[],
        settings: "insert.mode=upsert
            primary.key.mode=record_key
            delete.enabled=true
            schema.evolution=basic
            collection.name.format=users",
        topics: vec![(
            "users",
            vec![
                USER.keyed(json!([1, "Ada"])),
                USER.keyed(json!([2, "Bo"])),
                USER.tombstone(1),
                USER.tombstone(2),
                flagged.keyed(json!([2, "Bö 😀", "false"])),
                flagged.keyed(json!([3, "Cy", "true"])),
            ],
        )],
        rows: 2,
    }
}

fn event_log() -> Case {
    let click = Shape("page:string n:int32 debug:string");
    Case {
        name: "inserts with their place in Kafka",
        tables: &["CREATE TABLE clicks (page TEXT, n TEXT, t TEXT, p INT, o BIGINT, seen DATETIME(6))"],
        settings: "collection.name.format=clicks
            field.exclude.list=debug
            transforms=place,text
            transforms.place.type=kafka.InsertField$Value
            transforms.place.topic.field=t!
            transforms.place.partition.field=p
            transforms.place.offset.field=o
            transforms.place.timestamp.field=seen
            transforms.text.type=kafka.Cast$Value
            transforms.text.spec=n:string",
        topics: vec![("clicks", [1, 1, 2].map(|n| click.event(json!(["/home", n, "x"]))).into())],
        rows: 3,
    }
}

fn monthly_tables() -> Case {
    Case {
        name: "TimestampRouter, with the record's place as the key",
        tables: &[],
        settings: "primary.key.mode=kafka
            schema.evolution=basic
            transforms=month
            transforms.month.type=kafka.TimestampRouter
            transforms.month.topic.format=${topic}_${timestamp}
            transforms.month.timestamp.format=yyyyMM",
        topics: vec![(
            "logins",
            [-1, 0, 1].map(|day| USER.event(json!([1, "Ada"])).at(MARCH + day * DAY)).into(),
        )],
        rows: 3,
    }
}

fn rewritten_deletes() -> Case {
    Case {
        name: "ExtractNewRecordState, which keeps deleted rows",
        tables: &[],
        settings: "insert.mode=upsert
            primary.key.mode=record_key
            primary.key.fields=id
            schema.evolution=basic
            collection.name.format=users
            transforms=unwrap
            transforms.unwrap.type=io.debezium.transforms.ExtractNewRecordState
            transforms.unwrap.delete.tombstone.handling.mode=rewrite
            transforms.unwrap.add.fields=op,table,source.db",
        topics: vec![("users", changes_of_users("users", 1))],
        rows: 3,
    }
}

fn shards() -> Case {
    Case {
        name: "ByLogicalTableRouter and ExtractNewRecordState, which merge two shards",
        tables: &["CREATE TABLE users (id INT PRIMARY KEY, name TEXT)"],
        settings: r"topics.regex=@\\.users_\\d+
            insert.mode=upsert
            primary.key.mode=record_key
            delete.enabled=true
            transforms=merge,unwrap
            transforms.merge.type=io.debezium.transforms.ByLogicalTableRouter
            transforms.merge.topic.regex=.*\\.(.*?)_\\d+
            transforms.merge.topic.replacement=$1
            transforms.merge.key.enforce.uniqueness=false
            transforms.unwrap.type=io.debezium.transforms.ExtractNewRecordState",
        topics: vec![
            ("users_1", changes_of_users("users_1", 1)),
            ("users_2", changes_of_users("users_2", 11)),
        ],
        rows: 4,
    }
}

fn updates_in_a_zone() -> Case {
    let row = Shape("id:int32 seen:timestamp born:micros day:date name:string");
    let user = |id: i64| row.keyed(json!([id, MARCH, MARCH * 1_000, 20_513, "Ada"]));
    Case {
        name: "updates of some fields, in a time zone",
        tables: &[
            "CREATE TABLE users (id INT PRIMARY KEY, seen DATETIME(6), born DATETIME(6), day DATE, name TEXT)",
            "INSERT INTO users (id, name) VALUES (1, 'kept')",
        ],
        settings: "insert.mode=update
            primary.key.mode=record_key
            primary.key.fields=id
            field.include.list=id,seen,born,day
            use.time.zone=America/New_York
            collection.name.format=users",
        topics: vec![("users", vec![user(2), user(1), row.tombstone(1), user(1)])],
        rows: 1,
    }
}
