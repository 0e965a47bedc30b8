//! `source.filter`: which records a pipeline wants.

use crate::contract::selector::Selector;
use crate::contract::view::MessageView;

/// A record must meet every condition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter(pub Vec<Condition>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    pub selector: Selector,
    /// The values as canonical text. `None` matches null, and also a missing field.
    pub values: Vec<Option<String>>,
    /// If true, the selector must find none of the values. Otherwise it must find one of them.
    pub excludes: bool,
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

    pub(crate) fn evaluate(&self, view: &MessageView<'_>) -> FilterMatch {
        let evaluate = |Condition { selector, values, excludes }: &Condition| {
            let text = view.find(selector).and_then(|found| found.canonical_text()).ok();
            if values.iter().any(|value| value.as_deref() == text.as_deref()) != *excludes {
                FilterMatch::Yes
            } else if (text.is_none() && view.may_be_unknown(selector)) || view.may_be_placeholder(selector) {
                FilterMatch::Unknown
            } else {
                FilterMatch::No
            }
        };
        self.0.iter().map(evaluate).min().unwrap_or(FilterMatch::Yes)
    }
}
