//! `route`: changes the name that `topic`, `source.table`, `source.schema` or `source.database` gives.

use std::fmt;
use std::sync::Arc;

use super::date_pattern::DatePattern;
use crate::contract::selector::{Selector, SourceField};
use crate::value::moment::Moment;
use crate::value::pattern::{NameCache, Pattern};

/// The selectors that a route can change.
pub(super) static NAMES: [Selector; 4] = [
    Selector::Topic,
    Selector::Source(SourceField::Database),
    Selector::Source(SourceField::Schema),
    Selector::Source(SourceField::Table),
];

const MAX_NAME_BYTES: usize = 1_024;

/// Stands for `$timestamp` in a cached name.
const TIMESTAMP: char = '\0';

#[derive(Clone, Debug, PartialEq)]
enum Piece {
    Text(String),
    Group(usize),
    Timestamp,
}

#[derive(Clone, Debug)]
pub struct Route {
    selector: Selector,
    pattern: Pattern,
    to: String,
    pieces: Vec<Piece>,
    /// How `$timestamp` is written.
    timestamp: Option<DatePattern>,
    routed: NameCache<Option<Arc<str>>>,
}

impl Route {
    pub const EXPECTED_FROM: &str = "`from` must be topic, source.table, source.schema or source.database";

    /// In `to`, `$1` and `$name` are the pattern's groups, `$timestamp` is the message's time, and `$$` is a dollar sign.
    pub fn new(
        selector: Selector,
        pattern: Pattern,
        to: &str,
        timestamp: Option<&str>,
    ) -> Result<Self, String> {
        if !NAMES.contains(&selector) {
            return Err(Self::EXPECTED_FROM.into());
        }
        let timestamp: Option<DatePattern> = timestamp.map(str::parse).transpose()?;
        let mut pieces = Vec::new();
        let mut rest = to;
        while let Some((text, after)) = rest.split_once('$') {
            let (name, after) = reference(after);
            let piece = match pattern.group(name) {
                Some(index) => Piece::Group(index),
                None if name == "$" => Piece::Text(name.into()),
                None if name == "timestamp" && timestamp.is_some() => Piece::Timestamp,
                None if name == "timestamp" => {
                    return Err("`$timestamp` needs a pattern, such as `timestamp: yyyyMM`".into());
                }
                None => return Err(format!("`to` has `${name}`, and `match` has no such group")),
            };
            pieces.extend([Piece::Text(text.into()), piece]);
            rest = after;
        }
        pieces.push(Piece::Text(rest.into()));
        Ok(Self { selector, pattern, to: to.to_owned(), pieces, timestamp, routed: NameCache::default() })
    }

    pub(super) fn selector(&self) -> &Selector {
        &self.selector
    }

    /// The new name, if `name` matches. `millis` is the message's timestamp.
    pub(super) fn apply(&self, name: &str, millis: Option<i64>) -> Result<Option<Arc<str>>, String> {
        let Some(routed) = self.routed.get(name, || self.replace(name)) else { return Ok(None) };
        if routed.is_empty() || routed.len() > MAX_NAME_BYTES {
            return Err(format!("`{}` would be empty, or longer than {MAX_NAME_BYTES} bytes", self.selector));
        }
        let Some(pattern) = &self.timestamp else { return Ok(Some(routed)) };
        let time = millis
            .and_then(|millis| pattern.write(Moment::since_1970(i128::from(millis) * 1_000_000)?.civil()));
        Ok(Some(routed.replace(TIMESTAMP, &time.ok_or("the message has no timestamp")?).into()))
    }

    fn replace(&self, name: &str) -> Option<Arc<str>> {
        let groups = self.pattern.groups(name)?;
        let mut routed = String::new();
        for piece in &self.pieces {
            match piece {
                _ if routed.len() > MAX_NAME_BYTES => break,
                Piece::Text(text) => routed += text,
                Piece::Group(index) => routed += groups[*index],
                Piece::Timestamp => routed.push(TIMESTAMP),
            }
        }
        Some(routed.into())
    }
}

/// Splits the text after a `$` into a group's name and the rest. As in Java, `$1_old` is group 1 and then `_old`.
fn reference(text: &str) -> (&str, &str) {
    if let Some(braced) = text.strip_prefix('{').and_then(|text| text.split_once('}')) {
        return braced;
    }
    let end = match text.chars().next() {
        Some('$') => Some(1),
        Some('0'..='9') => text.find(|c: char| !c.is_ascii_digit()),
        _ => text.find(|c: char| !c.is_ascii_alphanumeric()),
    };
    text.split_at(end.unwrap_or(text.len()))
}

impl PartialEq for Route {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}

/// This spelling is saved in stores, so it must never change.
impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} from `{}` to `{}`", self.selector, self.pattern, self.to)?;
        self.timestamp.as_ref().map_or(Ok(()), |pattern| write!(f, " with `{pattern}`"))
    }
}
