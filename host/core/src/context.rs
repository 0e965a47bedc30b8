//! What a format knows of a record beside its value.

use std::borrow::Cow;

use bytes::Bytes;

use crate::position::SourcePosition;
pub use crate::types::Types;

#[derive(Clone, Debug, Default)]
pub struct Context {
    /// The Kafka key as JSON, or why it can't be decoded. `None` leaves its bytes as they are.
    pub key: Option<Result<Bytes, String>>,
    pub types: Types,
    /// The row before the change, as JSON.
    pub before: Option<Bytes>,
    pub source: Option<Source>,
    /// The bytes that decoding has added to the message's own.
    pub added_bytes: usize,
}

/// The table that a row was captured from. An error says what would make the producer send that fact.
#[derive(Clone, Debug)]
pub struct Source {
    pub database: Option<String>,
    pub schema: Option<String>,
    pub table: String,
    /// The primary key's columns in the order of their names, each with its canonical text.
    pub key: Result<Vec<(String, String)>, Cow<'static, str>>,
    pub position: Result<SourcePosition, &'static str>,
    /// When the connector sent it, in milliseconds since 1970. Unlike Kafka's timestamp, it survives copying.
    pub sent: Option<i64>,
}

impl Source {
    /// Such as `shop.orders:7` or `shop.lines:["7","2"]`, so that two tables' rows are never one key.
    pub(crate) fn name_row(&self, key: &[(String, String)]) -> String {
        let mut text = String::with_capacity(64);
        for name in [&self.database, &self.schema].into_iter().flatten().chain([&self.table]) {
            match name.contains(['.', ':', '"']) {
                true => text += &serde_json::Value::from(name.as_str()).to_string(),
                false => text += name,
            }
            text.push('.');
        }
        text.pop();
        text.push(':');
        match key {
            [(_, only)] => text + only,
            parts => {
                text + &parts.iter().map(|(_, part)| part.as_str()).collect::<serde_json::Value>().to_string()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_of_rows_never_change_and_never_collide() {
        let name = |database: &str, table: &str, key: &[&str]| {
            let (database, table) = (Some(database.to_owned()), table.to_owned());
            let source =
                Source { database, schema: None, table, key: Ok(vec![]), position: Err(""), sent: None };
            source.name_row(&key.iter().map(|part| (String::new(), part.to_string())).collect::<Vec<_>>())
        };
        assert_eq!(name("shop", "orders", &["7"]), "shop.orders:7");
        assert_eq!(name("shop", "lines", &["7", "a\""]), r#"shop.lines:["7","a\""]"#);
        assert_eq!(name("shop", "a:b", &["c"]), r#"shop."a:b":c"#);
        assert_ne!(name("a.b", "c", &["1"]), name("a", "b.c", &["1"]));
    }
}
