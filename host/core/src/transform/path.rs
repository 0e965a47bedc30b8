//! How a step names a field: `city`, `address.city`, or `["a.b"]` for a name that has a dot.

use std::fmt;
use std::str::FromStr;

use crate::contract::selector::Selector;

/// The most names in one path.
const MAX_NAMES: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldPath {
    names: Vec<String>,
    /// The whole path as one name, if it was written with dots. `flatten: "."` makes such names.
    dotted: Option<[String; 1]>,
}

impl FieldPath {
    pub(super) fn names(&self) -> &[String] {
        &self.names
    }

    /// The places where a row may have the field: nested, or under one name with dots.
    pub(super) fn forms(&self) -> impl Iterator<Item = &[String]> {
        std::iter::once(self.names()).chain(self.dotted.as_ref().map(|dotted| &dotted[..]))
    }

    /// If `path` is this field or is inside it, the rest of `path`.
    pub(super) fn strip_from<'p>(&self, path: &'p [String]) -> Option<&'p [String]> {
        self.forms().find_map(|form| path.strip_prefix(form))
    }

    /// Whether one of the two is the other, or is inside the other.
    pub(super) fn overlaps(&self, path: &[String]) -> bool {
        self.forms().any(|form| path.starts_with(form) || form.starts_with(path))
    }
}

impl FromStr for FieldPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const EXPECTED: &str = r#"expected a field's name, such as `city`, `address.city` or `["a.b"]`"#;

        let text = text.trim();
        if text.starts_with("value.") || text.starts_with("value[") {
            return Err(
                r#"write a field's name without `value.`. A field that is called value is `["value"]`"#
                    .into(),
            );
        }
        let has_brackets = text.contains('[');
        let names: Vec<String> = match has_brackets {
            true => {
                let dot = if text.starts_with('[') { "" } else { "." };
                format!("value{dot}{text}").parse::<Selector>().map_err(|_| EXPECTED)?.path().to_vec()
            }
            false if text.split('.').any(str::is_empty) => return Err(EXPECTED.into()),
            false => text.split('.').map(str::to_owned).collect(),
        };
        if names.len() > MAX_NAMES {
            return Err(format!("a field's name has at most {MAX_NAMES} levels"));
        }
        let dotted = (names.len() > 1 && !has_brackets).then(|| [text.to_owned()]);
        Ok(Self { names, dotted })
    }
}

/// This spelling is saved in stores, so it must never change.
impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let selector = Selector::Value(self.names.clone()).to_string();
        let path = &selector["value".len()..];
        f.write_str(path.strip_prefix('.').unwrap_or(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_may_be_nested_or_quoted() {
        let names = |text: &str| text.parse::<FieldPath>().map(|path| path.names.join("/"));
        assert_eq!(names("first name").unwrap(), "first name");
        assert_eq!(names("a.b").unwrap(), "a/b");
        assert_eq!(names(r#"a["b.c"]"#).unwrap(), "a/b.c");
        assert_eq!(names(r#"["value"].a"#).unwrap(), "value/a");
        assert_eq!(names("value").unwrap(), "value");
        for wrong in ["", "a..b", "a.", "a[0]", "value.a", &["a"; 17].join(".")] {
            assert!(names(wrong).is_err(), "{wrong}");
        }
    }
}
