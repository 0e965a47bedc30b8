//! Just enough of a selector to tell which column it belongs in. The host evaluates it.

use keylane_sdk::sql::ColumnKind;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector {
    pub root: String,
    pub path: Vec<String>,
}

/// How a part of a version compares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Integer,
    Timestamp,
    Text,
    /// A position means nothing beside one from another log.
    Position,
}

impl Selector {
    /// The host has already refused any that is malformed.
    pub fn parse(text: &str) -> Self {
        let end_of_name = |text: &str| text.find(['.', '[']).unwrap_or(text.len());
        let (root, mut rest) = text.trim().split_at(end_of_name(text.trim()));
        let mut path = Vec::new();
        while let Some((opening, after)) = rest.split_at_checked(1) {
            if opening == "." {
                let (name, after) = after.split_at(end_of_name(after));
                path.push(name.to_owned());
                rest = after;
            } else {
                let mut strings = serde_json::Deserializer::from_str(after).into_iter();
                path.extend(strings.next().and_then(Result::<String, _>::ok));
                rest = after.get(strings.byte_offset() + 1..).unwrap_or_default();
            }
        }
        if root.eq_ignore_ascii_case("source") {
            path.iter_mut().for_each(|name| name.make_ascii_lowercase());
        }
        Self { root: root.to_ascii_lowercase(), path }
    }

    pub fn primary_key() -> Self {
        Self::parse("source.key")
    }

    pub fn parse_version(text: &str) -> (Self, Order) {
        let lowered = text.to_ascii_lowercase();
        let (head, kind) =
            lowered.rsplit_once(" as ").filter(|(_, kind)| !kind.contains(']')).unwrap_or((text, ""));
        let selector = Self::parse(&text[..head.len()]);
        let order = match (selector.root.as_str(), kind.trim()) {
            ("offset" | "source", _) => Order::Position,
            ("timestamp", _) | (_, "timestamp") => Order::Timestamp,
            (_, "text") => Order::Text,
            _ => Order::Integer,
        };
        (selector, order)
    }

    /// The column that it fills without being told: `id` for `value.id` or `key.id`.
    pub fn own_name(&self) -> Option<&str> {
        match self.path.as_slice() {
            [] => Some(&self.root),
            [name] => Some(name),
            _ => None,
        }
    }

    /// The field of the value that it reads, or reads within.
    pub fn field(&self) -> Option<&str> {
        self.path.first().filter(|_| self.root == "value").map(String::as_str)
    }
}

impl Order {
    /// Whether the database sorts such a column as the guard sorts the version.
    pub fn is_kept_by(self, kind: ColumnKind) -> bool {
        match self {
            Self::Integer => matches!(kind, ColumnKind::Integer | ColumnKind::Decimal),
            Self::Timestamp => kind == ColumnKind::Timestamp,
            Self::Text => matches!(kind, ColumnKind::Text | ColumnKind::Bytes),
            Self::Position => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_selector_are_equal() {
        assert_eq!(Selector::parse(r#" Value["a"].b"#), Selector::parse(r#"value.a["b"]"#));
        assert_eq!(Selector::parse(r#"value["a.b"]"#).own_name(), Some("a.b"));
        assert_eq!(
            Selector::parse_version("value.At AS Timestamp"),
            (Selector::parse("value.At"), Order::Timestamp)
        );
        assert_eq!(Selector::parse_version(r#"value["x as text"]"#).1, Order::Integer);
    }
}
