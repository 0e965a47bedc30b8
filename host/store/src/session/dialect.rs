//! How a database begins and commits a transaction, and quotes a name.

use std::fmt;

use keylane_core::sql::TableName;

pub(crate) struct Dialect {
    /// Begins a transaction that will write.
    pub begin_writing: &'static str,
    /// Must fail if the database has already aborted the transaction.
    pub commit: &'static str,
    /// Surrounds a name. Inside a name, it is doubled.
    pub quote: &'static str,
}

impl Dialect {
    pub fn quoted(&self, name: &str) -> String {
        let quote = self.quote;
        format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
    }

    /// `name` quoted, after its quoted `schema` if it has one.
    pub fn qualified(&self, schema: Option<&str>, name: &str) -> String {
        match schema {
            Some(schema) => format!("{}.{}", self.quoted(schema), self.quoted(name)),
            None => self.quoted(name),
        }
    }

    /// The table that a pipeline or a plugin calls `text`.
    pub fn table(&self, text: &str) -> QuotedTable {
        let TableName { schema, name } = TableName::parse(text);
        QuotedTable { quoted: self.qualified(schema.as_deref(), &name), schema, name }
    }
}

/// A table's name. It is displayed as its database quotes it, for statements and messages alike.
pub(crate) struct QuotedTable {
    pub schema: Option<String>,
    pub name: String,
    quoted: String,
}

impl fmt::Display for QuotedTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.quoted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_sql_would_quote_them() {
        let dialect = Dialect { begin_writing: "BEGIN", commit: "COMMIT", quote: "\"" };
        let quoted = |text| dialect.table(text).to_string();
        assert_eq!(quoted("Shop.order lines"), r#""Shop"."order lines""#);
        assert_eq!(quoted(r#""a.b"."c"".d""#), r#""a.b"."c"".d""#);
        assert_eq!(quoted("`a.b`"), r#""a.b""#);
        assert_eq!(quoted(r#"t"; DROP TABLE t; --"#), r#""t""; DROP TABLE t; --""#);
    }
}
