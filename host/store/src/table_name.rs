//! A table as a pipeline or a plugin names it.

use std::fmt;

use crate::dialect::Dialect;

/// `name` or `schema.name`, with its letter case kept. A part in double quotes or backticks may have dots.
pub(crate) struct TableName {
    pub schema: Option<String>,
    pub name: String,
}

impl TableName {
    pub fn new(text: &str) -> Self {
        let keylane_core::sql::TableName { schema, name } = keylane_core::sql::TableName::parse(text);
        Self { schema, name }
    }

    /// `name` in the same schema, quoted.
    pub fn sibling(&self, name: &str, dialect: Dialect) -> String {
        self.schema.iter().map(|schema| dialect.quoted(schema) + ".").chain([dialect.quoted(name)]).collect()
    }

    pub fn quoted(&self, dialect: Dialect) -> String {
        self.sibling(&self.name, dialect)
    }
}

/// For messages.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.quoted(Dialect::Mysql))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_sql_would_quote_them() {
        let quoted = |text| TableName::new(text).quoted(Dialect::Postgres);
        assert_eq!(quoted("Shop.order lines"), r#""Shop"."order lines""#);
        assert_eq!(quoted(r#""a.b"."c"".d""#), r#""a.b"."c"".d""#);
        assert_eq!(quoted("`a.b`"), r#""a.b""#);
        assert_eq!(quoted(r#"t"; DROP TABLE t; --"#), r#""t""; DROP TABLE t; --""#);
    }
}
