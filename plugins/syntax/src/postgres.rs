//! PostgreSQL's literals.

/// Quotes `text` as an element of an array, a composite, a range or an `hstore`.
pub fn quote_element(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
}
