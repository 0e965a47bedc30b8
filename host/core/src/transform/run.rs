//! Applies every step to one row of a record.

use std::borrow::Cow;
use std::sync::Arc;

use super::custom::{self, Custom, StepInput, StepOutput};
use super::fields::{NewValue, Row};
use super::path::FieldPath;
use super::plan::{Plan, StepRole};
use super::route::{NAMES, Route};
use super::row::{Marks, Node, Value};
use super::{Action, Step, When, typing};
use crate::contract::filter::{Condition, FilterMatch};
use crate::contract::selector::Selector;
use crate::contract::view::{Found, MessageView};
use crate::record::context::Context;

/// Which of a record's rows the steps are running on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Image {
    /// The value of an upsert.
    New,
    /// The row before an update.
    Before,
    /// The row that a delete removes.
    Deleted,
    /// The fields of the Kafka key, for a delete that has no row.
    Tombstone,
    /// The fields of the Kafka key, for what a deleted row lacks.
    SpareKey,
    /// There is no row, because the message can't be read. Routes and filters still apply.
    Unreadable,
}

pub(super) struct Run<'a, 'm> {
    plan: &'a Plan,
    /// The message as it was sent.
    sent: &'a MessageView<'m>,
    context: &'a Context,
    image: Image,
    pub row: Row<'a>,
    /// What routes have made of each of [`NAMES`].
    pub names: [Option<Arc<str>>; 4],
    /// Whether `filter` steps and custom steps want the record.
    pub wanted: FilterMatch,
    /// The index of a fault that makes the whole row unusable, and not only one field.
    pub fatal: Option<usize>,
    /// A custom step has dropped the row, or has not seen it.
    pub skipped_custom_step: bool,
}

impl<'a, 'm> Run<'a, 'm> {
    /// The steps go on after a fault or a drop, so that the record's key and version can still be found.
    pub fn all_steps(
        plan: &'a Plan,
        sent: &'a MessageView<'m>,
        context: &'a Context,
        image: Image,
        row: Row<'a>,
    ) -> Self {
        let mut run = Self {
            plan,
            sent,
            context,
            image,
            row,
            names: Default::default(),
            wanted: FilterMatch::Yes,
            fatal: None,
            skipped_custom_step: false,
        };
        for (index, (step, role)) in plan.transform.steps.iter().zip(&plan.roles).enumerate() {
            run.row.faults.step = index;
            if step.when.is_always() || run.meets(step, role) {
                run.apply(&step.action, role);
            }
        }
        run
    }

    fn apply(&mut self, action: &'a Action, role: &StepRole) {
        let zones = &self.plan.zones;
        let is_key = matches!(self.image, Image::Tombstone | Image::SpareKey);
        let row = &mut self.row;
        match action {
            Action::Route(route) => self.route(route),
            // A fault always holds a new row. A delete may be applied despite a fault, so it must still be filtered.
            Action::Filter(when)
                if row.faults.all.is_empty() || (self.image != Image::New && self.fatal.is_none()) =>
            {
                self.wanted = self.wanted.min(self.filter(when))
            }
            Action::Filter(_) => {}
            _ if self.image == Image::Unreadable => {}
            Action::Rename(pairs) => row.keeping_key(|row| row.rename(pairs)),
            Action::Cast(casts) => {
                casts.iter().for_each(|(path, cast)| row.edit(path, |node| cast.apply(node, zones)))
            }
            Action::Mask(masks) => {
                masks.iter().for_each(|(path, mask)| row.edit(path, |node| mask.apply(node)))
            }
            Action::Drop(paths) => row.keeping_key(|row| paths.iter().for_each(|path| row.drop(path))),
            Action::Keep(paths) => row.keeping_key(|row| row.keep(paths)),
            Action::Set(fields) => fields.iter().for_each(|(path, value)| self.set(path, value)),
            Action::Flatten(separator) => row.flatten(separator),
            // A key is rarely wrapped as its value is.
            Action::Extract(path) if is_key && !row.has(path) => {}
            Action::Extract(path) => row.keeping_key(|row| row.extract(path)),
            Action::Wrap(name) => row.keeping_key(|row| row.wrap(name)),
            Action::Use(_) if self.image == Image::SpareKey || self.wanted == FilterMatch::No => {
                self.skipped_custom_step = true
            }
            Action::Use(_)
                if self.fatal.is_some() || (self.image == Image::New && !row.faults.all.is_empty()) => {}
            Action::Use(custom) => {
                if let Err(reason) = self.call(custom, role) {
                    self.fail(format!("{}: {reason}", custom.name));
                }
            }
        }
    }

    fn fail(&mut self, message: String) {
        let index = self.row.faults.report(message, false);
        self.fatal.get_or_insert(index);
    }

    /// A guess at a condition could give a delete another key than its row has.
    fn meets(&mut self, Step { action, when, .. }: &Step, role: &StepRole) -> bool {
        let feeds_key = role.feeds_key || self.row.changes_primary_key(action);
        let mut is_met = self.is_tombstone_as(when);
        let mut unknown = None;
        for condition in &when.filter.0 {
            match self.is_unknown(&condition.selector) {
                true if feeds_key => unknown = Some(&condition.selector),
                _ => is_met &= self.accepts(condition),
            }
        }
        if let Some(selector) = unknown.filter(|_| is_met) {
            self.fail(format!(
                "the step feeds the key, and its `when` reads `{selector}`, which this delete doesn't have"
            ));
        }
        is_met
    }

    /// As with `source.filter`, a delete is let through if it may only lack the field.
    fn filter(&mut self, when: &When) -> FilterMatch {
        let is_whole = matches!(self.image, Image::New | Image::Before);
        let mut wanted = if self.is_tombstone_as(when) { FilterMatch::Yes } else { FilterMatch::No };
        for condition in &when.filter.0 {
            if !self.accepts(condition) {
                let may_lack = match &condition.selector {
                    Selector::Value(path) => {
                        !is_whole && !self.row.find(path).is_some_and(|node| node.value.is_given())
                    }
                    other => self.sent.find(other).is_err() && self.sent.may_be_unknown(other),
                };
                let is_unknown = may_lack || self.is_unknown(&condition.selector);
                wanted = wanted.min(if is_unknown { FilterMatch::Unknown } else { FilterMatch::No });
            }
        }
        wanted
    }

    fn is_tombstone_as(&self, when: &When) -> bool {
        when.tombstone.is_none_or(|wanted| wanted == self.sent.message.value.is_none())
    }

    /// Whether the row had a value there that this image doesn't show.
    fn is_unknown(&mut self, selector: &Selector) -> bool {
        let Selector::Value(path) = selector else { return false };
        match self.row.find(path).filter(|node| node.value != Value::Absent) {
            Some(node) => node.marks.is_placeholder,
            None => matches!(self.image, Image::Tombstone | Image::SpareKey),
        }
    }

    fn accepts(&mut self, condition: &Condition) -> bool {
        match &condition.selector {
            Selector::Value(path) => match self.row.find(path).map(|node| &node.value) {
                None | Some(Value::Absent | Value::Failed(_)) => condition.accepts(None),
                Some(Value::Bytes(bytes)) => condition.accepts(Some(Found::Bytes(bytes))),
                Some(value) => condition.accepts(Some(Found::Json(&value.to_json()))),
            },
            other => condition.accepts(self.find_outside_value(other)),
        }
    }

    fn find_outside_value(&self, selector: &Selector) -> Option<Found<'_>> {
        match self.routed(selector) {
            Some(name) => Some(Found::Bytes(name.as_bytes())),
            None => self.sent.find(selector).ok(),
        }
    }

    fn routed(&self, selector: &Selector) -> Option<&Arc<str>> {
        NAMES.iter().zip(&self.names).find(|(name, _)| *name == selector)?.1.as_ref()
    }

    fn route(&mut self, route: &Route) {
        let Some(index) = NAMES.iter().position(|name| name == route.selector()) else { return };
        let Some(Ok(name)) = self.find_outside_value(route.selector()).map(Found::canonical_text) else {
            return;
        };
        match route.apply(&name, self.sent.message.timestamp) {
            Ok(None) => {}
            Ok(routed) => self.names[index] = routed,
            Err(reason) => self.fail(reason),
        }
    }

    /// A field that is copied from a missing field is missing too, so that an unavailable value stays unavailable.
    fn set(&mut self, path: &'a FieldPath, value: &'a NewValue) {
        let node = match value {
            NewValue::Constant(constant) => {
                let value = constant.value();
                Node { kind: typing::of_value(&value), value, marks: Marks::default() }
            }
            NewValue::From(Selector::Value(source)) => self.row.copy(source),
            NewValue::From(selector) => {
                let mut node = Node { kind: typing::of_selector(selector, self.context), ..Node::default() };
                match self.value_of(selector) {
                    Ok(value) => node.value = value,
                    Err(reason) => self.row.faults.fail(
                        &mut node,
                        path,
                        format!("can't be set from `{selector}`: {reason}"),
                    ),
                }
                node
            }
        };
        self.row.set(path, node);
    }

    fn value_of(&self, selector: &Selector) -> Result<Value<'a>, Cow<'static, str>> {
        if let Some(name) = self.routed(selector) {
            return Ok(Value::Text(name.to_string().into()));
        }
        Ok(match self.sent.find(selector) {
            Ok(Found::Json(json)) => Value::of(json),
            Ok(Found::Integer(number)) => Value::Number(number.to_string().into()),
            Ok(found) => Value::Text(found.canonical_text()?),
            Err(_) => self.sent.key_decoding_error(selector).map_or(Ok(Value::Null), Err)?,
        })
    }

    fn call(&mut self, custom: &Custom, role: &StepRole) -> Result<(), String> {
        let code = custom.code.as_ref().ok_or("the step has not been loaded")?;
        let Row { root, schema, .. } = &mut self.row;
        if let Value::Failed(_) = root.value {
            return Ok(());
        }
        root.open(schema);
        let typed =
            root.fields().iter().filter_map(|(name, node)| Some((name.to_string(), node.kind.logical?)));
        let mut field_types: Vec<_> = typed.collect();
        field_types.sort_unstable();
        let message = self.sent.message;
        let input = StepInput {
            message,
            topic: self.names[0].as_deref().unwrap_or(&message.log.topic),
            value: (self.image != Image::Tombstone).then(|| custom::to_payload(&root.value)),
            field_types,
            is_delete: matches!(self.image, Image::Deleted | Image::Tombstone),
            is_before: self.image == Image::Before,
        };
        match code.apply(input)? {
            StepOutput::Dropped => {
                self.wanted = FilterMatch::No;
                self.skipped_custom_step = true;
            }
            StepOutput::Changed(payload) if self.image != Image::Tombstone => {
                let mut new = custom::from_payload(payload, root, schema)?;
                let columns = root.fields().iter().filter(|(_, node)| node.marks.key_column.is_some());
                let columns: Vec<_> = columns.map(|(name, _)| vec![name.to_string()]).collect();
                for path in role.identifying.iter().chain(&columns) {
                    let [old, new] = [&mut *root, &mut new]
                        .map(|row| Some(row.find(path, schema)?.value.canonical_text()?.into_owned()));
                    if old != new {
                        let selector = Selector::Value(path.clone());
                        return Err(format!(
                            "it changed `{selector}`, which feeds the record's key or version"
                        ));
                    }
                }
                *root = new;
            }
            StepOutput::Changed(_) | StepOutput::Unchanged => {}
        }
        Ok(())
    }
}
