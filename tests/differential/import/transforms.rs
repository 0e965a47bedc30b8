//! Connectors that cover Kafka's other transforms, and its predicates.

use keylane_harness::Event;
use serde_json::json;

use super::Case;
use super::messages::{MARCH, Shape};

pub fn cases() -> Vec<Case> {
    vec![renamed_and_masked(), times(), nested(), lines(), predicates()]
}

fn renamed_and_masked() -> Case {
    let user = Shape(
        "id:int32 mail:string ssn:string pin:int32 password:string age:string score:double active:int32",
    );
    Case {
        name: "ReplaceField, MaskField, Cast and InsertField",
        tables: &["CREATE TABLE users (user_id INT PRIMARY KEY, email TEXT, ssn TEXT, pin INT, age INT, score BIGINT,
            active BOOLEAN, origin TEXT)"],
        settings: "insert.mode=upsert
            primary.key.mode=record_key
            primary.key.fields=user_id
            delete.enabled=true
            table.name.format=users
            transforms=key,fields,ssn,pin,cast,origin,schema
            transforms.key.type=kafka.ReplaceField$Key
            transforms.key.renames=id:user_id
            transforms.fields.type=kafka.ReplaceField$Value
            transforms.fields.exclude=password
            transforms.fields.renames=id:user_id,mail:email
            transforms.ssn.type=kafka.MaskField$Value
            transforms.ssn.fields=ssn
            transforms.ssn.replacement=***
            transforms.ssn.predicate=tombstone
            transforms.ssn.negate=true
            transforms.pin.type=kafka.MaskField$Value
            transforms.pin.fields=pin
            transforms.pin.predicate=tombstone
            transforms.pin.negate=true
            transforms.cast.type=kafka.Cast$Value
            transforms.cast.spec=age:int32,score:int64,active:boolean
            transforms.origin.type=kafka.InsertField$Value
            transforms.origin.static.field=origin
            transforms.origin.static.value=crm: '${eu}' #1
            transforms.schema.type=kafka.SetSchemaMetadata$Value
            transforms.schema.schema.name=User
            predicates=tombstone
            predicates.tombstone.type=kafka.predicates.RecordIsTombstone",
        topics: vec![(
            "users",
            vec![
                user.keyed(json!([1, "a@example.com", "123", 42, "x", "37", -2.9, 2])),
                user.keyed(json!([2, "b@example.com", "456", 43, "x", "38", 1.0, 0])),
                user.tombstone(2),
                user.keyed(json!([3, null, null, null, null, null, null, null])),
            ],
        )],
        rows: 2,
    }
}

fn times() -> Case {
    let row = Shape("id:int32 a:int64 b:string c:timestamp d:int64 e:timestamp f:string g:int64 h:string");
    Case {
        name: "TimestampConverter and ValueToKey",
        tables: &["CREATE TABLE times (id INT PRIMARY KEY, a DATETIME(6), b DATETIME(6), c TEXT, d DATETIME(6), e BIGINT,
            f DATE, g TIME(3), h DATETIME(6))"],
        settings: "insert.mode=upsert
            primary.key.mode=record_key
            collection.name.format=times
            transforms=key,a,b,c,d,e,f,g,h
            transforms.key.type=kafka.ValueToKey
            transforms.key.fields=id
            transforms.a.type=kafka.TimestampConverter$Value
            transforms.a.field=a
            transforms.a.target.type=Timestamp
            transforms.b.type=kafka.TimestampConverter$Value
            transforms.b.field=b
            transforms.b.target.type=Timestamp
            transforms.b.format=yyyy-MM-dd'T'HH:mm:ss.SSSXXX
            transforms.c.type=kafka.TimestampConverter$Value
            transforms.c.field=c
            transforms.c.target.type=string
            transforms.c.format=EEE, d MMM yyyy hh:mm a Z
            transforms.d.type=kafka.TimestampConverter$Value
            transforms.d.field=d
            transforms.d.target.type=Timestamp
            transforms.d.unix.precision=microseconds
            transforms.e.type=kafka.TimestampConverter$Value
            transforms.e.field=e
            transforms.e.target.type=unix
            transforms.e.unix.precision=seconds
            transforms.f.type=kafka.TimestampConverter$Value
            transforms.f.field=f
            transforms.f.target.type=Date
            transforms.f.format=yyyyMMdd
            transforms.g.type=kafka.TimestampConverter$Value
            transforms.g.field=g
            transforms.g.target.type=Time
            transforms.h.type=kafka.TimestampConverter$Value
            transforms.h.field=h
            transforms.h.target.type=Timestamp
            transforms.h.format=dd/MM/yyyy",
        topics: vec![(
            "times",
            vec![
                row.event(json!([1, MARCH, "2026-03-01T23:30:00.250-02:00", MARCH, MARCH * 1_000 + 999, MARCH, "20260301", MARCH, "02/03/2026"])),
                row.event(json!([2, null, null, null, null, null, null, null, null])),
            ],
        )],
        rows: 2,
    }
}

fn nested() -> Case {
    let wrapped = Shape("sent:int64 data:{id:int32,address:{city:string}}");
    let event = |id: i64, address| wrapped.event(json!([1, { "id": id, "address": address }]));
    Case {
        name: "ExtractField and Flatten",
        tables: &["CREATE TABLE people (id INT PRIMARY KEY, address_city TEXT)"],
        settings: "insert.mode=upsert
            primary.key.mode=record_value
            primary.key.fields=id
            collection.name.format=people
            transforms=data,flat
            transforms.data.type=kafka.ExtractField$Value
            transforms.data.field=data
            transforms.flat.type=kafka.Flatten$Value
            transforms.flat.delimiter=_",
        topics: vec![(
            "people",
            vec![
                event(1, json!({ "city": "Oslo" })),
                event(2, json!({ "city": "Rome" })),
                event(2, json!(null)),
            ],
        )],
        rows: 2,
    }
}

fn lines() -> Case {
    Case {
        name: "text, with HoistField and Cast on the key",
        tables: &["CREATE TABLE notes (id BIGINT PRIMARY KEY, note TEXT)"],
        settings: "insert.mode=upsert
            primary.key.mode=record_key
            collection.name.format=notes
            key.converter=org.apache.kafka.connect.storage.StringConverter
            value.converter=org.apache.kafka.connect.storage.StringConverter
            transforms=number,id,note
            transforms.number.type=kafka.Cast$Key
            transforms.number.spec=int64
            transforms.id.type=kafka.HoistField$Key
            transforms.id.field=id
            transforms.note.type=kafka.HoistField$Value
            transforms.note.field=note",
        topics: vec![(
            "notes",
            vec![Event::new("one").key(1), Event::new(r#"{"a": "é"}"#).key(2), Event::new("again").key(1)],
        )],
        rows: 2,
    }
}

fn predicates() -> Case {
    let row = Shape("id:int32 name:string trace:string");
    let user = |id: i64| row.keyed(json!([id, "Ada", "t"]));
    Case {
        name: "Filter, the predicates, and the transforms of headers",
        tables: &[
            "CREATE TABLE eu (uid INT PRIMARY KEY, id INT, name TEXT)",
            "CREATE TABLE us (uid INT PRIMARY KEY, id INT, name TEXT)",
        ],
        settings: r"insert.mode=upsert
            primary.key.mode=record_key
            delete.enabled=true
            transforms=tombstones,tests,mask,move,add,drop,id,uid,route
            transforms.tombstones.type=kafka.Filter
            transforms.tombstones.predicate=tombstone
            transforms.tests.type=kafka.Filter
            transforms.tests.predicate=test
            transforms.mask.type=kafka.MaskField$Value
            transforms.mask.fields=name
            transforms.mask.predicate=eu
            transforms.move.type=kafka.HeaderFrom$Value
            transforms.move.fields=trace
            transforms.move.headers=trace
            transforms.move.operation=move
            transforms.add.type=kafka.InsertHeader
            transforms.add.header=app
            transforms.add.value.literal=shop
            transforms.drop.type=kafka.DropHeaders
            transforms.drop.headers=trace
            transforms.id.type=kafka.ExtractField$Key
            transforms.id.field=id
            transforms.uid.type=kafka.HoistField$Key
            transforms.uid.field=uid
            transforms.route.type=kafka.RegexRouter
            transforms.route.regex=.*\\.(?<region>\\w+)
            transforms.route.replacement=${region}
            predicates=tombstone,test,eu
            predicates.tombstone.type=kafka.predicates.RecordIsTombstone
            predicates.test.type=kafka.predicates.HasHeaderKey
            predicates.test.name=x.test
            predicates.eu.type=kafka.predicates.TopicNameMatches
            predicates.eu.pattern=.*\\.eu",
        topics: vec![
            ("eu", vec![user(1), row.tombstone(1), user(2).header("x.test", 1), user(3)]),
            ("us", vec![user(1)]),
        ],
        rows: 3,
    }
}
