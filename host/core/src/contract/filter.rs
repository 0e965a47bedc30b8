//! `source.filter`: which records a pipeline wants.

use crate::contract::selector::Selector;
use crate::contract::subject::Subject;

/// A record must meet every condition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter(pub Vec<Condition>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    pub selector: Selector,
    /// As canonical text. `None` stands for null, and for nothing there.
    pub values: Vec<Option<String>>,
    /// Whether the selector must find none of the values, and not one of them.
    pub excludes: bool,
}

/// Whether the filter wants a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Wanted {
    No,
    /// It is a delete that doesn't say what it deletes. Dropping it would leave the row permanently.
    Perhaps,
    Yes,
}

impl Filter {
    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        self.0.iter().map(|condition| &condition.selector)
    }

    pub(crate) fn wants(&self, subject: &Subject<'_>) -> Wanted {
        let judge = |Condition { selector, values, excludes }: &Condition| {
            let text = subject.find(selector).and_then(|found| found.canonical_text()).ok();
            if values.iter().any(|value| value.as_deref() == text.as_deref()) != *excludes {
                Wanted::Yes
            } else if (text.is_none() && subject.may_hide(selector)) || subject.may_be_placeholder(selector) {
                Wanted::Perhaps
            } else {
                Wanted::No
            }
        };
        self.0.iter().map(judge).min().unwrap_or(Wanted::Yes)
    }
}
