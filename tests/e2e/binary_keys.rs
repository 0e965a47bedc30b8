//! In `connect-json` with no schemas, an upsert and a tombstone must find the same row by a binary key.

use keylane_harness::{Event, Pipeline, Server, Topic};

use crate::table;

/// Writes a row for each Kafka key, and deletes the second. Returns the keys of the rows that are left.
fn after_deleting_one(keys: [&str; 2], configure: impl FnOnce(Pipeline) -> Pipeline) -> Vec<String> {
    let (database, pipeline) = table(Server::Mysql, "id VARBINARY(20) PRIMARY KEY, x INT");
    let topic = Topic::new(1);
    let pipeline =
        configure(pipeline.reading(&topic).set("source/format", "connect-json").config("version", "offset"));
    topic.send(keys.map(|key| Event::new(r#"{"x":1}"#).key(key)));
    assert_eq!(pipeline.catch_up(), "2 applied");
    topic.send([Event::tombstone(keys[1])]);
    assert_eq!(pipeline.catch_up(), "1 applied");
    database.rows("SELECT CAST(id AS CHAR) FROM t")
}

#[test]
fn a_bare_key_is_stored_as_it_is_even_if_it_reads_as_base64() {
    let bare = |pipeline: Pipeline| pipeline.config("key", "key").config("columns/id", "key");
    assert_eq!(after_deleting_one(["YWJj", "ZGVm"], bare), ["YWJj"]);
}

#[test]
fn a_field_of_the_key_is_base64_whichever_format_the_key_has() {
    for format in ["connect-json", "json"] {
        let field = |pipeline: Pipeline| pipeline.config("key", "key.id").set("source/key_format", format);
        assert_eq!(after_deleting_one([r#"{"id":"YWJj"}"#, r#"{"id":"ZGVm"}"#], field), ["abc"], "{format}");
    }
}
