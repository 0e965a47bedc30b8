//! Index names and routing that come from records.

use keylane_harness::{Index, SearchServer};
use serde_json::{Value, json};

use super::{captured, change, indexing, tombstone};

on_search_servers!(
    a_record_names_one_index_or_is_held,
    a_missing_index_holds_its_records_until_it_is_created,
    a_delete_leaves_a_document_that_has_moved_to_another_routing,
);

fn of_tenant(tenant: &str, id: u32) -> Value {
    json!({ "tenant": tenant, "id": id, "v": 1 })
}

fn ids(index: &Index, suffix: &str) -> Vec<String> {
    index.documents_in(suffix).into_keys().collect()
}

fn a_record_names_one_index_or_is_held(server: SearchServer) {
    let index = Index::absent(&server.url());
    for suffix in ["-a", "-b.c"] {
        index.create(suffix, json!({ "aliases": { format!("{}-both", index.name): {} } }));
    }
    let (_database, pipeline) = indexing(&index);
    let pipeline = pipeline.config("index", format!("{}-{{value.tenant}}", index.name));
    let list = format!("a,{}-b.c", index.name);
    let tenants = ["a", "b.c", "new%2fé", "*", &list, "A", "a/../b", "both"];
    let mut lines = Vec::from_iter(tenants.map(|tenant| of_tenant(tenant, 1)));
    lines.extend([of_tenant("a", 2), tombstone(of_tenant("a", 2)), tombstone(of_tenant("*", 3))]);
    assert_eq!(pipeline.feed(&lines), "5 applied, 6 held");
    for suffix in ["-a", "-b.c", "-new*"] {
        assert_eq!(ids(&index, suffix), ["1"], "{suffix}");
    }
    let held = pipeline.held();
    let count = |reason: &str| held.iter().filter(|row| row.contains(reason)).count();
    assert_eq!([count("can't be the name of an index"), count("an alias of 2 indexes")], [5, 1], "{held:#?}");
    assert_eq!(index.call("GET /{}*/_alias", "").as_object().unwrap().len(), 3);
}

fn a_missing_index_holds_its_records_until_it_is_created(server: SearchServer) {
    let index = Index::absent(&server.url());
    let (_database, pipeline) = indexing(&index);
    let pipeline = (pipeline.config("index", format!("{}-{{topic}}", index.name)))
        .config("index_case", "lower")
        .config("create_index", false);
    let lines = [
        json!({ "$message": { "topic": "Shop.Orders", "value": { "id": 1, "v": 1 } } }),
        json!({ "$message": { "topic": "other", "key": { "id": 1, "v": 1 }, "value": null } }),
    ];
    assert_eq!(pipeline.feed(&lines), "1 applied, 1 held");
    pipeline.expect_held(&[(r#"failed ["Shop.Orders","1"]"#, "-shop.orders` does not exist; create it")]);
    assert_eq!(index.call("GET /{}*/_alias", ""), json!({}));

    index.create("-shop.orders", json!({}));
    pipeline.command("held retry {} --all").expect(0, "");
    assert_eq!(pipeline.feed(&[""]), "1 applied");
    assert_eq!(ids(&index, "-shop.orders"), ["1"]);
}

fn a_delete_leaves_a_document_that_has_moved_to_another_routing(server: SearchServer) {
    for shards in [1, 3] {
        let definition = json!({ "settings": { "number_of_shards": shards }, "mappings": { "_routing": { "required": true } } });
        let index = Index::with(server, definition);
        let (_database, pipeline) = indexing(&index);
        let pipeline = captured(pipeline).config("routing", "{value.tenant}");
        let created = (1..=9).map(|id| change("c", id, Value::Null, of_tenant("a", id)));
        let first = pipeline.start_on(&Vec::from_iter(created)).wait();
        assert_eq!(first.expect(0, "`routing` has a selector that is not in `key`").outcomes(), "9 applied");

        // The delete of the old key comes last for id 8, and in any order for the others.
        let mut lines =
            Vec::from_iter((1..=7).map(|id| change("u", 10 + id, of_tenant("a", id), of_tenant("b", id))));
        lines.push(change("c", 21, Value::Null, of_tenant("b", 8)));
        assert_eq!(pipeline.feed(&lines), "15 applied");
        assert_eq!(
            pipeline.feed(&[8, 9].map(|id| change("d", 20, of_tenant("a", id), Value::Null))),
            "2 applied"
        );

        index.call("POST /{}/_refresh", "");
        let found = index.call("POST /{}/_search", json!({ "size": 20, "sort": "id" }));
        let hits = found["hits"]["hits"].as_array().unwrap().iter();
        let hits = Vec::from_iter(hits.map(|hit| json!([hit["_id"], hit["_routing"]])));
        assert_eq!(hits, Vec::from_iter((1..=8).map(|id| json!([id.to_string(), "b"]))), "{shards} shards");
    }
}
