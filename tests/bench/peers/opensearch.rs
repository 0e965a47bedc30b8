//! keylane into OpenSearch, and the server's own speed with no guard and no Kafka.

use std::path::Path;

use keylane_harness::{Cluster, Database, Index, Server};
use serde_json::{Value, json};

use crate::data::{Load, Record, as_json};
use crate::report::{Measure, Results};
use crate::{KEYLANE, READY_MADE_BULKS, size, tables, unguarded};

const WARM_UP_RECORDS: u64 = 100_000;

/// A server of the benchmark's own, since the tests' server has a small heap and no optimising compiler.
pub struct OpenSearch {
    url: String,
    _cluster: Cluster,
}

impl OpenSearch {
    /// Both writers warm the server up, with new keys and with updates.
    pub fn warmed_up() -> Self {
        let folder = Path::new(concat!(env!("CARGO_TARGET_TMPDIR"), "/opensearch"));
        let variables =
            [("KEYLANE_OPENSEARCH_PORT", "19502"), ("KEYLANE_SEARCH_JAVA_OPTIONS", "-Xms2g -Xmx2g")];
        let cluster = Cluster::start(folder, 19_230, &["opensearch"], &variables);
        let server = Self { url: cluster.address("OPENSEARCH_URL"), _cluster: cluster };
        for load in [Load::unique, Load::skewed].map(|make| make(WARM_UP_RECORDS)) {
            server.ready_made("warm-up", &load, &mut Results::default());
            server.keylane("warm-up", &load, &mut Results::default());
        }
        server
    }

    pub fn keylane(&self, work: &'static str, load: &Load, results: &mut Results) {
        let index = self.index();
        let store = Database::new(Server::Mysql);
        let config = json!({ "url": self.url, "index": index.name, "key": "value.id", "version": "value.v" });
        let pipeline =
            tables::pipeline(&store, load).set("plugin", json!({ "use": "opensearch", "config": config }));
        tables::drain(work, KEYLANE, &pipeline, load, results);
        check(&index, load);
    }

    /// The replies are filtered down to one field.
    pub fn ready_made(&self, work: &'static str, load: &Load, results: &mut Results) {
        let index = self.index();
        let item =
            |record: &Record| format!("{{\"index\":{{\"_id\":\"{}\"}}}}\n{}\n", record.0, as_json(record));
        let bulk = |records: &[Record]| records.iter().map(item).collect::<String>();
        let documents_per_bulk = size("KEYLANE_BENCH_BULK", 2_000) as usize;
        let rate = unguarded::rate(&load.records, documents_per_bulk, bulk, |bulks| {
            for bulk in bulks {
                assert_eq!(index.call("POST /{}/_bulk?filter_path=errors", bulk)["errors"], false);
            }
        });
        results.add(work, READY_MADE_BULKS, Measure::Rate, rate);
        check(&index, load);
    }

    /// One shard, with the server's defaults for refreshes and durability.
    fn index(&self) -> Index {
        let types = [
            ("id", "long"),
            ("v", "long"),
            ("name", "text"),
            ("email", "keyword"),
            ("balance", "double"),
            ("updated_at", "date"),
            ("note", "text"),
        ];
        let properties: Value =
            types.into_iter().map(|(name, kind)| (name, json!({ "type": kind }))).collect();
        let index = Index::absent(&self.url);
        index.create("", json!({ "mappings": { "properties": properties } }));
        index
    }
}

/// The index must have each key's newest record, and nothing else.
fn check(index: &Index, load: &Load) {
    let newest = load.newest();
    index.call("POST /{}/_refresh", "");
    assert_eq!(index.call("GET /{}/_count", "")["count"], newest.len());
    let mut expected = newest.iter().rev();
    let mut search = json!({ "size": 10_000, "sort": "id", "track_total_hits": false });
    while expected.len() > 0 {
        let found = index.call("POST /{}/_search?filter_path=hits.hits._source", &search);
        for (hit, record) in found["hits"]["hits"].as_array().unwrap().iter().zip(&mut expected) {
            assert_eq!(hit["_source"], as_json(record).parse::<Value>().unwrap());
            search["search_after"] = json!([record.0]);
        }
    }
}
