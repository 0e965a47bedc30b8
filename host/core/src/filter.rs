//! `source.filter`: which records a pipeline wants.

use crate::selector::Selector;
use crate::subject::Subject;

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

impl Filter {
    pub(crate) fn wants(&self, subject: &Subject<'_>) -> bool {
        self.0.iter().all(|Condition { selector, values, excludes }| {
            let text = subject.find(selector).and_then(|found| found.canonical_text()).ok();
            // Dropping a delete because it doesn't say what it deletes would leave the row for ever.
            (text.is_none() && subject.may_hide(selector))
                || subject.may_be_placeholder(selector)
                || values.iter().any(|value| value.as_deref() == text.as_deref()) != *excludes
        })
    }
}
