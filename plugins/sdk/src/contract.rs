//! Building a contract.

use std::time::Duration;

use crate::{Contract, Effect, Mode, Needs};

fn strings(texts: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    texts.into_iter().map(Into::into).collect()
}

impl Contract {
    /// A transactional plugin in mode `latest`, with batches of up to 1,000, that needs no grants.
    pub fn new(
        key: impl IntoIterator<Item = impl Into<String>>,
        version: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self {
            key: strings(key),
            version: strings(version),
            mode: Mode::Latest,
            first: None,
            id: None,
            effect: Effect::Transactional,
            needs: Needs { tables: Vec::new(), raw_sql: false, hosts: Vec::new() },
            max_batch: 1_000,
            select: Vec::new(),
            extensions: Vec::new(),
        }
    }

    /// Sets what the guard does with the versions.
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    /// Sets the maximum number of records in one call.
    pub fn max_batch(self, max_batch: u32) -> Self {
        Self { max_batch, ..self }
    }

    /// For an external plugin: has the host fill each call up to [`Contract::max_batch`]. A record may wait this long
    /// for others, up to a minute.
    pub fn linger(mut self, time: Duration) -> Self {
        self.extensions.push(("linger-ms".into(), time.as_millis().to_string()));
        self
    }

    /// Has the host evaluate these selectors into each record's `selected`.
    pub fn select(self, selectors: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { select: strings(selectors), ..self }
    }

    /// Makes the plugin external: it calls these servers, each a `host` or `host:port`, through
    /// [`http`](crate::http), and has no SQL. A call gets one record, unless [`Contract::max_batch`] follows.
    pub fn external(mut self, hosts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.needs.hosts = strings(hosts);
        Self { effect: Effect::External, max_batch: 1, ..self }
    }

    /// Makes the plugin external: it sends commands to the server at `url`, through [`redis`](crate::redis), and has no
    /// SQL. A call gets one record, unless [`Contract::max_batch`] follows.
    pub fn redis(mut self, url: impl Into<String>) -> Self {
        self.extensions.push(("required:redis".into(), url.into()));
        Self { effect: Effect::External, max_batch: 1, ..self }
    }

    /// For an external plugin in mode `latest`: declares that it sends each record with its [`fence`](crate::fence),
    /// and that the target refuses a lower one.
    pub fn fenced(mut self) -> Self {
        self.extensions.push(("required:fenced".into(), "true".into()));
        self
    }

    /// Sets each key's first version, in mode `sequence`.
    pub fn first(self, first: i64) -> Self {
        Self { first: Some(first), ..self }
    }

    /// Sets the selector of an event's own id, in mode `every`.
    pub fn id(self, selector: impl Into<String>) -> Self {
        Self { id: Some(selector.into()), ..self }
    }

    /// Declares that the plugin needs a table, for the structured calls of `sql`.
    pub fn table(mut self, name: impl Into<String>) -> Self {
        self.needs.tables.push(name.into());
        self
    }

    /// Declares that the plugin has its tables created and altered, through [`schema`](crate::schema).
    pub fn ddl(mut self) -> Self {
        self.extensions.push(("ddl".into(), "true".into()));
        self
    }

    /// Declares that the plugin keeps deleted rows, as `rows::soft_delete` does, so it needs the upserts before a delete.
    pub fn soft_deletes(mut self) -> Self {
        self.extensions.push(("required:soft-delete".into(), "true".into()));
        self
    }

    /// Declares that the plugin needs `sql::query` and `sql::execute`.
    pub fn raw_sql(mut self) -> Self {
        self.needs.raw_sql = true;
        self
    }
}
