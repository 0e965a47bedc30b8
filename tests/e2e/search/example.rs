//! Runs `examples/product-search` as its README says.

use keylane_harness::{Example, Index, SearchServer};

use crate::BINARY;
use crate::projects::scratch;

on_search_servers!(product_search);

fn product_search(server: SearchServer) {
    let mut example = Example::new(BINARY, "product-search", scratch());
    let index = Index::with(server, serde_json::from_str(&example.project.read("index.json")).unwrap());
    example.project = example.project.with("OPENSEARCH_URL", &index.url).with("INDEX", &index.name);
    example.run();
    let rows = index.documents().into_iter().map(|(id, product)| {
        format!("{id}|{}|{}|{}", product["revision"], product["title"].as_str().unwrap(), product["stock"])
    });
    example.expect_shown(rows.collect());
    assert!(example.keylane("held list pipeline.yaml").stdout.contains("failed to parse field [stock]"));
}
