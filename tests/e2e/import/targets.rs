//! Imported Elasticsearch, OpenSearch and Redis sinks write what their connectors would, under the same ids and names.

use keylane_harness::{Event, Index, Redis, SearchServer, Topic, unique_name};
use serde_json::{Value, json};

use super::{import, keylane};

const STRINGS: &str = "org.apache.kafka.connect.storage.StringConverter";
const JSON: &str = "org.apache.kafka.connect.json.JsonConverter";
const CONFLUENT: &str = "io.confluent.connect.elasticsearch.ElasticsearchSinkConnector";

/// Imports the connector, checks its pipeline, and runs it on `events`. Unless `config` has converters, the keys are
/// text and the values are JSON.
fn run(topic: &str, events: impl IntoIterator<Item = Event>, config: Value) {
    let folder = tempfile::tempdir().unwrap();
    let name = unique_name();
    let topic = Topic::named(topic.to_owned(), 1, &[]);
    topic.send(events);
    topic.rewind_group(&format!("connect-{name}"));
    let mut whole = json!({
        "topics": topic.name,
        "key.converter": STRINGS,
        "value.converter": JSON,
        "value.converter.schemas.enable": false,
    });
    whole.as_object_mut().unwrap().extend(config.as_object().unwrap().clone());
    assert_eq!(import(folder.path(), &name, whole), ["KAFKA_BROKERS"]);
    keylane(folder.path(), "validate pipeline.yaml", &[]).expect(0, "");
    keylane(folder.path(), "run pipeline.yaml --until-caught-up", &[]).expect(0, "");
}

fn event(key: &str, value: Value) -> Event {
    Event::new(value).key(key)
}

#[test]
fn elasticsearch_documents_of_the_old_sink_are_replaced_and_deleted() {
    let index = Index::new(SearchServer::Elasticsearch);
    // The last has a header's version, which is above the clock in microseconds.
    for (id, version) in [("a:1", 900_u64), ("gone", 901), ("kept", 902), ("high", 1 << 52)] {
        index.call(
            &format!("PUT /{{}}/_doc/{id}?version_type=external&version={version}"),
            json!({ "old": true }),
        );
    }
    let events = [
        event(r#""a:1""#, json!({ "n": 1 })),
        event(r#""a:1""#, json!({ "n": 2, "__deleted": "true" })),
        Event::tombstone(r#""gone""#),
        event(r#""high""#, json!({ "n": 3 })),
        event("7", json!({ "n": 4 })),
    ];
    let config = json!({
        "connector.class": CONFLUENT,
        "connection.url": index.url,
        "key.converter": JSON,
        "key.converter.schemas.enable": false,
        "behavior.on.null.values": "delete",
        "batch.size": 2,
        "bulk.size.bytes": 100_000,
        "linger.ms": 0,
        "read.timeout.ms": 60_000,
    });
    run(&index.name.to_uppercase(), events, config);
    assert_eq!(
        json!(index.documents()),
        json!({ "7": { "n": 4 }, "a:1": { "n": 2, "__deleted": "true" }, "high": { "n": 3 }, "kept": { "old": true } })
    );
}

#[test]
fn opensearch_gets_a_document_for_each_message_in_the_routed_index() {
    let index = Index::absent(&SearchServer::OpenSearch.url());
    let topic = format!("{}.Orders", index.name);
    let day = |number: u32| event("a", json!({ "n": number })).at(i64::from(number) * 86_400_000);
    let config = json!({
        "connector.class": CONFLUENT,
        "connection.url": index.url,
        "key.ignore": true,
        "transforms": "day",
        "transforms.day.type": "org.apache.kafka.connect.transforms.TimestampRouter",
    });
    run(&topic, [day(1), Event::tombstone("a"), day(2)], config);
    assert_eq!(json!(index.documents_in(".orders-19700102")), json!({ format!("{topic}+0+0"): { "n": 1 } }));
    assert_eq!(json!(index.documents_in(".orders-19700103")), json!({ format!("{topic}+0+2"): { "n": 2 } }));
}

#[test]
fn opensearch_merges_the_rows_of_a_change_stream() {
    let index = Index::new(SearchServer::OpenSearch);
    index.call("PUT /{}/_doc/1", json!({ "id": 1, "name": "old", "stars": 5 }));
    index.call("PUT /{}/_doc/2", json!({ "id": 2 }));
    let change = |operation: &str, id: u32, before: Value, after: Value| {
        let envelope =
            json!({ "op": operation, "before": before, "after": after, "source": { "table": "t" } });
        event(&json!({ "id": id }).to_string(), envelope)
    };
    let events = [
        change("u", 1, Value::Null, json!({ "id": 1, "name": "new" })),
        change("d", 2, json!({ "id": 2 }), Value::Null),
        Event::tombstone(r#"{"id":2}"#),
    ];
    let config = json!({
        "connector.class": "io.aiven.kafka.connect.opensearch.OpensearchSinkConnector",
        "connection.url": index.url,
        "key.converter": JSON,
        "index.write.method": "upsert",
        "behavior.on.null.values": "delete",
        "routing.type": "key",
        "transforms": "row,id",
        "transforms.row.type": "io.debezium.transforms.ExtractNewRecordState",
        "transforms.id.type": "org.apache.kafka.connect.transforms.ExtractField$Key",
        "transforms.id.field": "id",
    });
    run(&index.name, events, config);
    assert_eq!(json!(index.documents()), json!({ "1": { "id": 1, "name": "new", "stars": 5 } }));
}

#[test]
fn opensearch_gets_the_fields_and_the_id_of_a_query() {
    let index = Index::absent(&SearchServer::OpenSearch.url());
    let (host, port) = index.url.trim_start_matches("http://").split_once(':').unwrap();
    let topic = unique_name();
    let config = json!({
        "connector.class": "io.lenses.streamreactor.connect.elastic7.ElasticSinkConnector",
        "value.converter": STRINGS,
        "connect.elastic.hosts": host,
        "connect.elastic.port": port,
        "connect.elastic.kcql": format!("INSERT INTO {} SELECT shop, id AS n FROM {topic} PK shop, id", index.name),
    });
    run(&topic, [Event::new(json!({ "shop": "eu", "id": 7, "card": "1234" }))], config);
    assert_eq!(json!(index.documents()), json!({ "eu-7": { "shop": "eu", "n": 7 } }));
}

#[test]
fn redis_gets_each_message_as_it_is_in_database_1() {
    let redis = Redis::shared();
    redis.run(&["SELECT", "1"]);
    let [kept, gone] = ["a:{b}", "gone"].map(|name| format!("{}{name}", redis.prefix));
    redis.run(&["MSET", &kept, "old", &gone, "old"]);
    let config = json!({
        "connector.class": "com.github.jcustenborder.kafka.connect.redis.RedisSinkConnector",
        "value.converter": STRINGS,
        "redis.hosts": redis.url.trim_start_matches("redis://"),
    });
    run(&redis.prefix, [Event::new("not \"JSON\"").key(&kept), Event::tombstone(&gone)], config);
    assert_eq!(redis.keys(&format!("{}*", redis.prefix)), [kept.as_str()]);
    assert_eq!(redis.string(&kept).unwrap(), "not \"JSON\"");
}

#[test]
fn redis_gets_hashes_in_the_topics_keyspace() {
    let redis = Redis::shared();
    let topic = format!("{}.Users", redis.prefix);
    let name = format!("{topic}:7");
    redis.run(&["HSET", &name, "name", "old", "stars", "5"]);
    let config = json!({
        "connector.class": "com.redis.kafka.connect.RedisSinkConnector",
        "redis.uri": redis.url,
        "redis.type": "HASH",
        "redis.key.ttl": 100_000,
    });
    let events = [
        event("7", json!({ "name": "new", "age": 30 })),
        event("8", json!({ "n": 1 })),
        Event::tombstone("8"),
    ];
    run(&topic, events, config);
    assert_eq!(redis.keys(&format!("{}*", redis.prefix)), [name.as_str()]);
    assert_eq!(json!(redis.hash(&name)), json!({ "name": "new", "age": "30", "stars": "5" }));
    assert!((90_000..=100_000).contains(&redis.run(&["TTL", &name]).as_i64().unwrap()));
}

#[test]
fn redis_gets_the_fields_and_the_name_of_a_query() {
    let redis = Redis::shared();
    let (host, port) = redis.url.trim_start_matches("redis://").split_once(':').unwrap();
    let prefix = &redis.prefix;
    let config = json!({
        "connector.class": "io.lenses.streamreactor.connect.redis.sink.RedisSinkConnector",
        "connect.redis.host": host,
        "connect.redis.port": port,
        "connect.redis.kcql": format!("INSERT INTO {prefix}- SELECT shop, id FROM {prefix} PK shop, id"),
    });
    run(prefix, [Event::new(json!({ "shop": "eu", "id": 7, "card": "1234" }))], config);
    let stored: Value = serde_json::from_str(&redis.string(&format!("{prefix}-eu.7")).unwrap()).unwrap();
    assert_eq!(stored, json!({ "shop": "eu", "id": 7 }));
}
