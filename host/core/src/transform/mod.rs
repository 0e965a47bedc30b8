//! Transforms: steps that change a record after it is decoded, and before its key and version are read.
//!
//! A [`Transform`] is the list from a pipeline's file, and a [`Plan`] is that list checked against a contract. For each
//! record, the plan opens the value as a `Row` that borrows from the decoded document. Every step edits that row, and
//! the result is written once.
//!
//! - `path`, `row`, `write` and `typing`: the row, and how it becomes JSON and types again.
//! - `fields`, `flatten`, `cast` (with `time` and `date_pattern`), `mask`, `route` and `custom`: the steps.
//! - `run`: applies all steps to one row.
//! - `lineage`: which steps, and which parts of a message, feed a selector.
//! - `plan`, `record` and `marks`: a record's rows and context, and what a failed step means for the record.

mod cast;
mod custom;
mod date_pattern;
mod fields;
mod flatten;
mod lineage;
mod marks;
mod mask;
mod path;
mod plan;
mod record;
mod route;
mod row;
mod run;
mod time;
mod typing;
mod write;

pub use self::cast::Cast;
pub use self::custom::{Custom, CustomStep, StepInput, StepOutput};
pub use self::fields::NewValue;
pub use self::mask::{Algorithm, Hash, Mask};
pub use self::path::FieldPath;
pub use self::plan::{Plan, SentSelectors};
pub use self::route::Route;
pub use self::row::Constant;
pub use self::time::{TimeCast, TimeForm};
use crate::contract::filter::Filter;
use crate::contract::selector::Selector;

pub const MAX_STEPS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transform {
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub action: Action,
    /// The step is skipped for a row that doesn't meet this.
    pub when: When,
    /// The step's line in the pipeline's file.
    pub line: usize,
}

/// A step that has only moved to another line is the same step.
impl PartialEq for Step {
    fn eq(&self, other: &Self) -> bool {
        self.action == other.action && self.when == other.when
    }
}

#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    /// Each pair is the old name and the new name.
    Rename(Vec<(FieldPath, FieldPath)>),
    Cast(Vec<(FieldPath, Cast)>),
    Mask(Vec<(FieldPath, Mask)>),
    Drop(Vec<FieldPath>),
    Keep(Vec<FieldPath>),
    Set(Vec<(FieldPath, NewValue)>),
    /// With the text that joins the names.
    Flatten(String),
    Extract(FieldPath),
    Wrap(String),
    Route(Route),
    Filter(When),
    Use(Custom),
}

/// Conditions on a record, as the earlier steps have left it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct When {
    pub filter: Filter,
    /// Whether the message must be a tombstone, or must not be one.
    pub tombstone: Option<bool>,
}

impl When {
    pub fn is_always(&self) -> bool {
        self.filter.0.is_empty() && self.tombstone.is_none()
    }
}

/// A step that can't work with the pipeline's format or contract.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepProblem {
    pub line: usize,
    /// The step's key, such as `rename`.
    pub step: &'static str,
    pub message: String,
}

impl Step {
    pub fn name(&self) -> &'static str {
        (&self.action).into()
    }

    /// The selectors that the step and its condition read.
    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        let own: Vec<&Selector> = match &self.action {
            Action::Set(fields) => fields.iter().filter_map(|(_, value)| value.selector()).collect(),
            Action::Route(route) => vec![route.selector()],
            Action::Filter(when) => when.filter.selectors().collect(),
            _ => Vec::new(),
        };
        own.into_iter().chain(self.when.filter.selectors())
    }

    pub fn problem(&self, message: impl Into<String>) -> StepProblem {
        StepProblem { line: self.line, step: self.name(), message: message.into() }
    }
}

impl Transform {
    /// The first step that needs fields in a value that is still bytes, for a format that doesn't decode values.
    pub fn first_to_need_fields(&self) -> Option<&Step> {
        let gives_fields = |step: &Step| matches!(step.action, Action::Wrap(_) | Action::Use(_));
        let mut on_bytes = self.steps.iter().take_while(|step| !gives_fields(step));
        on_bytes.find(|step| !matches!(step.action, Action::Route(_) | Action::Filter(_)))
    }
}
