//! The labels of MySQL's `ENUM` and `SET`. In the log a label is a number, and connectors take its text from the
//! table's DDL with some of the escapes left in.

/// Whether `text` is for such a column, and could have escapes.
pub fn may_have_escapes(text: &str, sql_type: &str) -> bool {
    (sql_type.starts_with("enum(") || sql_type.starts_with("set("))
        && (text.contains('\\') || text.contains("''"))
}

/// The declared label that `text` refers to, or for a `SET` the labels.
pub fn unescaped(text: &str, sql_type: &str) -> String {
    if sql_type.starts_with("enum(") {
        return label(text, sql_type);
    }
    text.split(',').map(|member| label(member, sql_type)).collect::<Vec<_>>().join(",")
}

fn label(text: &str, sql_type: &str) -> String {
    let is_declared = |spelling: &str| sql_type.contains(&format!("'{spelling}'"));
    let with_quotes_doubled = text.replace('\'', "''");
    let escaped = match () {
        () if is_declared(&with_quotes_doubled.replace('\\', r"\\")) => return text.to_owned(),
        () if is_declared(&with_quotes_doubled) => &with_quotes_doubled,
        () if is_declared(text) => text,
        () => return text.to_owned(),
    };
    let plain =
        |piece: &str| piece.replace("''", "'").replace(r"\n", "\n").replace(r"\r", "\r").replace(r"\0", "\0");
    escaped.split(r"\\").map(plain).collect::<Vec<_>>().join(r"\")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_is_unescaped_only_if_it_matches_no_label_unchanged() {
        let sql_type = r"enum('it''s\\','a\\b','a\\\\b')";
        for (text, expected) in [
            (r"it''s\\", r"it's\"),
            (r"it's\\", r"it's\"),
            (r"it's\", r"it's\"),
            (r"a\\b", r"a\\b"),
            (r"c\\d", r"c\\d"),
        ] {
            assert_eq!(unescaped(text, sql_type), expected);
        }
    }
}
