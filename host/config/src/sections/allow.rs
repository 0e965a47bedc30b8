//! The section `allow`.

use keylane_core::contract::Grants;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::syntax::{List, Text};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AllowSection {
    /// Tables, as `name` or `schema.name`. A `*` matches any text.
    #[serde(with = "List::<Text>")]
    tables: Vec<String>,
    /// HTTP servers, as `host:port` or `host`.
    #[serde(with = "List::<Text>")]
    hosts: Vec<String>,
    /// Redis servers, as `host:port` or `host`.
    #[serde(with = "List::<Text>")]
    redis: Vec<String>,
    /// Whether the plugin may run its own SQL statements.
    raw_sql: bool,
    /// Whether the plugin may have `tables` created and altered.
    ddl: bool,
}

impl From<AllowSection> for Grants {
    fn from(AllowSection { tables, hosts, redis, raw_sql, ddl }: AllowSection) -> Self {
        Self { tables, hosts, redis, raw_sql, ddl }
    }
}
