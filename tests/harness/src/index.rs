//! An index of one test, on OpenSearch or Elasticsearch.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{Response, request, service, unique_name};

/// The most hits that a search returns by default.
const MAX_HITS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SearchServer {
    OpenSearch,
    Elasticsearch,
}

impl SearchServer {
    pub fn url(self) -> String {
        service(match self {
            Self::OpenSearch => "OPENSEARCH_URL",
            Self::Elasticsearch => "ELASTICSEARCH_URL",
        })
    }
}

/// When this is dropped, every index whose name starts with `name` is deleted.
pub struct Index {
    /// The server's URL.
    pub url: String,
    pub name: String,
}

impl Index {
    pub fn new(server: SearchServer) -> Self {
        Self::with(server, json!({}))
    }

    /// `definition` may have `settings`, `mappings` and `aliases`.
    pub fn with(server: SearchServer, definition: Value) -> Self {
        let index = Self::absent(&server.url());
        index.create("", definition);
        index
    }

    /// A name for an index that does not exist yet.
    pub fn absent(url: &str) -> Self {
        Self { url: url.to_owned(), name: unique_name() }
    }

    /// Creates the index that has this name and the suffix. It has no replicas, since the server has one node.
    #[track_caller]
    pub fn create(&self, suffix: &str, mut definition: Value) {
        definition["settings"]["number_of_replicas"] = 0.into();
        self.call(&format!("PUT /{{}}{suffix}"), definition);
    }

    /// Sends a request such as `PUT /{}/_settings`, in which `{}` stands for the index's name.
    pub fn request(&self, line: &str, body: impl ToString) -> Response {
        let address = self.url.trim_start_matches("http://").trim_end_matches('/');
        let headers = [("Content-Type", "application/json")];
        request(address, &line.replace("{}", &self.name), &headers, &body.to_string())
    }

    /// Like [`Self::request`], for a request that must succeed.
    #[track_caller]
    pub fn call(&self, line: &str, body: impl ToString) -> Value {
        let response = self.request(line, body);
        assert!(response.status < 300, "{line}: {response:?}");
        response.json()
    }

    /// Every document by its id.
    #[track_caller]
    pub fn documents(&self) -> BTreeMap<String, Value> {
        self.documents_in("")
    }

    /// Every document of the index that has this name and the suffix.
    #[track_caller]
    pub fn documents_in(&self, suffix: &str) -> BTreeMap<String, Value> {
        self.call(&format!("POST /{{}}{suffix}/_refresh"), "");
        let found = self.call(&format!("POST /{{}}{suffix}/_search"), json!({ "size": MAX_HITS }));
        let hits = found["hits"]["hits"].as_array().unwrap();
        assert!(hits.len() < MAX_HITS, "the index has too many documents for one search");
        hits.iter().map(|hit| (hit["_id"].as_str().unwrap().to_owned(), hit["_source"].clone())).collect()
    }
}

impl Drop for Index {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        // Elasticsearch refuses a wildcard in a delete.
        let indices = self.call("GET /{}*/_alias?expand_wildcards=open,closed", "");
        for name in indices.as_object().unwrap().keys().filter(|name| name.starts_with(&self.name)) {
            let name: String = url::form_urlencoded::byte_serialize(name.as_bytes()).collect();
            self.request(&format!("DELETE /{name}"), "");
        }
    }
}
