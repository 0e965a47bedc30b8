//! What `validate` and `run` find out about the target, and that their advice works.

use keylane_harness::{Endpoint, Index, Proxy, Reply, SearchServer, Topic};
use serde_json::json;

use super::{indexing, versions};
use crate::record;

on_search_servers!(a_mistyped_index_is_not_created, an_index_that_defeats_the_settings_is_refused);

fn a_mistyped_index_is_not_created(server: SearchServer) {
    let index = Index::absent(&server.url());
    let topic = Topic::new(1);
    let (_database, pipeline) = indexing(&index);
    let pipeline = pipeline.reading(&topic);
    pipeline.command("validate {}").expect(2, "does not exist; create it, or set `create_index: true`");
    pipeline.start_on(&[record(1, 1)]).wait().expect(2, "does not exist");
    let pipeline = pipeline.config("index", format!("{}-{{value.id}}", index.name));
    pipeline.command("validate {}").expect(0, "no index matches");
    let pipeline = pipeline.config("index", index.name.as_str()).config("create_index", true);
    pipeline.command("validate {}").expect(0, "the server will create it");
    assert_eq!(index.call("GET /{}*/_alias", ""), json!({}));
    assert_eq!(pipeline.feed(&[record(1, 1)]), "1 applied");
    assert_eq!(versions(&index), "1:1");
}

fn an_index_that_defeats_the_settings_is_refused(server: SearchServer) {
    let mappings = json!({ "_routing": { "required": true }, "_source": { "enabled": false } });
    let index = Index::with(server, json!({ "mappings": mappings }));
    let topic = Topic::new(1);
    let (_database, pipeline) = indexing(&index);
    let pipeline = pipeline.reading(&topic).config("write", "merge").set("limits/call_timeout", "45s");
    pipeline.command("validate {}").expect(2, "a merge would lose fields; use `write: replace`");
    let pipeline = pipeline.config("write", "replace");
    pipeline.command("validate {}").expect(2, "Set its `index.gc_deletes` to 90s or more");
    index.call("PUT /{}/_settings", json!({ "index.gc_deletes": "90s" }));
    pipeline.command("validate {}").expect(2, "set `routing`");
    let pipeline = pipeline.config("routing", "value.id");
    assert_eq!(pipeline.command("validate {} --json").json()[0]["warnings"], json!([]));
    let shard = &index.call("GET /{}/_stats?level=shards", "")["indices"][&index.name]["shards"]["0"][0];
    assert_eq!(shard["seq_no"]["max_seq_no"], -1, "the check has written nothing");
}

#[test]
fn a_data_stream_is_refused_on_opensearch() {
    let index = Index::absent(&SearchServer::OpenSearch.url());
    index.call(
        "PUT /_index_template/{}",
        json!({ "index_patterns": [format!("{}*", index.name)], "data_stream": {} }),
    );
    index.call("PUT /_data_stream/{}", "");
    let (_database, pipeline) = indexing(&index);
    pipeline.start_on(&[record(1, 1)]).wait().expect(2, "is a data stream");
    let pipeline = pipeline.config("index", format!("{}-{{value.id}}", index.name));
    assert_eq!(pipeline.feed(&[record(1, 1)]), "1 held");
    pipeline.expect_held(&[("failed 1", "data stream")]);
    index.call("DELETE /_data_stream/{}*", "");
    index.call("DELETE /_index_template/{}", "");
}

#[test]
fn a_url_must_lead_to_one_cluster_of_opensearch_or_elasticsearch() {
    let index = Index::new(SearchServer::OpenSearch);
    let topic = Topic::new(1);
    let (_database, pipeline) = indexing(&index);
    let both = format!("{}, {}", index.url, SearchServer::Elasticsearch.url());
    let pipeline = pipeline.reading(&topic).config("url", both);
    pipeline.command("validate {}").expect(2, "belong to different clusters");

    let website = Endpoint::new(|_| Reply::with_body(200, "<html>"));
    let pipeline = pipeline.config("url", website.url.as_str());
    pipeline.command("validate {}").expect(2, "not that of Elasticsearch or OpenSearch");

    let proxy = Proxy::to(&index.url);
    proxy.go_down();
    let pipeline = pipeline.config("url", proxy.url.as_str());
    assert_ne!(pipeline.command("validate {}").code, Some(0));
    let mut instance = pipeline.start_on(&[record(1, 1)]);
    instance.await_log("127.0.0.1");
    proxy.come_up();
    assert_eq!(instance.wait().outcomes(), "1 applied");
}
