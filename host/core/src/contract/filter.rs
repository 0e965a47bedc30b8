//! Conditions on a record: `source.filter`, and a step's `when`.

use std::cmp::Ordering;
use std::fmt;

use jiff::civil::DateTime;

use crate::contract::selector::{Selector, SourceField};
use crate::contract::view::{Found, MessageView};
use crate::value::moment::Moment;
use crate::value::number::Decimal;
use crate::value::pattern::Pattern;

/// A record must meet every condition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter(pub Vec<Condition>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    pub selector: Selector,
    pub test: Test,
}

/// What a selector must find.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Test {
    /// The values as canonical text. `None` matches null, and also a missing field.
    OneOf(Vec<Option<String>>),
    Compare(Comparison, Bound),
    MatchesAny(Vec<Pattern>),
    /// The message has the field or the header, even if it is null.
    Exists,
    Not(Box<Test>),
    All(Vec<Test>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::Display)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Comparison {
    Gt,
    Gte,
    Lt,
    Lte,
}

/// The other side of a comparison. Its kind decides how a value is read, and a value of another kind fails.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Bound {
    Number(String),
    /// In UTC.
    Instant(DateTime),
    Text(String),
}

/// Whether the filter wants a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FilterMatch {
    No,
    /// The record is a delete that lacks the filtered fields. Dropping it could leave its row in the target permanently.
    Unknown,
    Yes,
}

impl Filter {
    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        self.0.iter().map(|condition| &condition.selector)
    }

    /// Whether the filter may want some records of a key and not others.
    pub(crate) fn may_split_a_key(&self) -> bool {
        self.selectors().any(|selector| {
            matches!(
                selector,
                Selector::Value(_) | Selector::Envelope(_) | Selector::Source(SourceField::Operation)
            )
        })
    }

    pub(crate) fn evaluate(&self, view: &MessageView<'_>) -> FilterMatch {
        let evaluate = |condition: &Condition| {
            let selector = &condition.selector;
            let found = view.find(selector).ok();
            let has_no_text = || found.is_none_or(|found| found.canonical_text().is_err());
            if condition.accepts(found) {
                FilterMatch::Yes
            } else if (view.may_be_unknown(selector) && has_no_text()) || view.may_be_placeholder(selector) {
                FilterMatch::Unknown
            } else {
                FilterMatch::No
            }
        };
        self.0.iter().map(evaluate).min().unwrap_or(FilterMatch::Yes)
    }
}

impl Condition {
    pub(crate) fn accepts(&self, found: Option<Found<'_>>) -> bool {
        let text = found.and_then(|found| found.canonical_text().ok());
        self.passes(&self.test, found.is_some(), text.as_deref())
    }

    fn passes(&self, test: &Test, exists: bool, text: Option<&str>) -> bool {
        use SourceField::{Database, Schema, Table};
        match test {
            Test::OneOf(values) => values.iter().any(|value| value.as_deref() == text),
            Test::Compare(comparison, bound) => {
                text.and_then(|text| bound.order_of(text)).is_some_and(|order| comparison.allows(order))
            }
            Test::MatchesAny(patterns) => {
                let is_name =
                    matches!(self.selector, Selector::Topic | Selector::Source(Database | Schema | Table));
                let matches = if is_name { Pattern::matches_name } else { Pattern::matches };
                text.is_some_and(|text| patterns.iter().any(|pattern| matches(pattern, text)))
            }
            Test::Exists => exists,
            Test::Not(test) => !self.passes(test, exists, text),
            Test::All(tests) => tests.iter().all(|test| self.passes(test, exists, text)),
        }
    }
}

impl Comparison {
    fn allows(self, order: Ordering) -> bool {
        match self {
            Self::Gt => order.is_gt(),
            Self::Gte => order.is_ge(),
            Self::Lt => order.is_lt(),
            Self::Lte => order.is_le(),
        }
    }
}

impl Bound {
    pub fn new(text: &str) -> Self {
        match instant(text) {
            _ if Decimal::parse(text).is_some() => Self::Number(text.to_owned()),
            Some(instant) => Self::Instant(instant),
            None => Self::Text(text.to_owned()),
        }
    }

    /// How a value's text compares with this bound.
    fn order_of(&self, text: &str) -> Option<Ordering> {
        Some(match self {
            Self::Number(bound) => Decimal::parse(text)?.cmp(&Decimal::parse(bound)?),
            Self::Instant(bound) => instant(text)?.cmp(bound),
            Self::Text(bound) => text.cmp(bound.as_str()),
        })
    }
}

/// A date is its midnight, and a time without an offset is in UTC.
fn instant(text: &str) -> Option<DateTime> {
    Moment::parse(text).map(Moment::civil)
}

/// This spelling is saved in stores, so it must never change.
impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.selector, self.test)
    }
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OneOf(values) => write!(f, "in {}", serde_json::Value::from(values.clone())),
            Self::Compare(comparison, Bound::Number(text) | Bound::Text(text)) => {
                write!(f, "{comparison} {text}")
            }
            Self::Compare(comparison, Bound::Instant(instant)) => write!(f, "{comparison} {instant}"),
            Self::MatchesAny(patterns) => {
                write!(
                    f,
                    "matches {}",
                    patterns.iter().map(ToString::to_string).collect::<serde_json::Value>()
                )
            }
            Self::Exists => f.write_str("exists"),
            Self::Not(test) => write!(f, "not ({test})"),
            Self::All(tests) => {
                f.write_str(&tests.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and "))
            }
        }
    }
}
