//! Evaluates selectors on a record that has been identified.

use super::selector::Selector;
use super::view::{Found, MessageView, ValueView};
use crate::record::{Payload, Record};
use crate::sql::Value;
use crate::value::json::Json;

impl Record {
    /// Returns what each selector finds. The value is parsed again here, so that queued records need not keep parsed JSON.
    pub fn select(&self, selectors: &[Selector]) -> Vec<Option<Value>> {
        let context = self.context.as_deref();
        let text = match self.payload() {
            Some(Payload::Json(text)) => Some(text),
            Some(Payload::Raw(_)) => None,
            None => context.and_then(|context| context.before.as_ref()),
        };
        let reads_value = selectors.iter().any(|selector| matches!(selector, Selector::Value(_)));
        let json = text.filter(|_| reads_value).and_then(|text| Json::parse(text).ok());
        let value = match self.payload() {
            Some(_) => json.as_ref().map_or(ValueView::Bytes, ValueView::Json),
            None => ValueView::Deleted(json.as_ref()),
        };
        let view = MessageView::new(&self.message, value, context);
        selectors.iter().map(|selector| view.find(selector).ok().map(Found::to_value)).collect()
    }

    /// Whether `selector` reads a column of a deleted row whose value the connector has made up.
    pub fn has_placeholder_at(&self, selector: &Selector) -> bool {
        self.payload().is_none()
            && MessageView::new(&self.message, ValueView::Deleted(None), self.context.as_deref())
                .is_placeholder(selector)
    }
}
