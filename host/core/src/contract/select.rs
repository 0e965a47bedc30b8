//! Evaluates selectors on a record that has been identified.

use super::selector::Selector;
use super::subject::{Found, Subject, View};
use crate::record::{Payload, Record};
use crate::sql::Value;
use crate::value::json::Json;

impl Record {
    /// What each selector finds. This parses the value again, so that a backlog holds no trees.
    pub fn select(&self, selectors: &[Selector]) -> Vec<Option<Value>> {
        let context = self.context.as_deref();
        let text = match self.payload() {
            Some(Payload::Json(text)) => Some(text),
            Some(Payload::Raw(_)) => None,
            None => context.and_then(|context| context.before.as_ref()),
        };
        let reads_value = selectors.iter().any(|selector| matches!(selector, Selector::Value(_)));
        let json = text.filter(|_| reads_value).and_then(|text| Json::parse(text).ok());
        let view = match self.payload() {
            Some(_) => json.as_ref().map_or(View::Bytes, View::Json),
            None => View::Gone(json.as_ref()),
        };
        let subject = Subject::new(&self.message, view, context);
        selectors.iter().map(|selector| subject.find(selector).ok().map(Found::to_value)).collect()
    }
}
