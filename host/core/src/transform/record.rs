//! Runs the steps on each row of a record, and identifies the result.

use std::sync::Arc;

use bytes::Bytes;

use super::fields::Row;
use super::plan::Plan;
use super::row::{Fault, Faults, Node, Value};
use super::run::{Image, Run};
use super::{marks, typing};
use crate::contract::Mode;
use crate::contract::filter::{Filter, FilterMatch};
use crate::contract::identify::{Decoded, DecodedRecord};
use crate::contract::selector::Selector;
use crate::contract::view::MessageView;
use crate::record::context::{Context, Transformed};
use crate::record::{Body, Payload};
use crate::value::json::{Json, MAX_DEPTH, MAX_VALUES};
use crate::{Contract, Message, Record};

/// What the steps usually add to a row's text, in bytes.
const USUAL_GROWTH: usize = 96;

impl Plan {
    /// Like [`Record::identify`], with the steps between the filter and the contract.
    pub fn identify(
        &self,
        contract: &Contract,
        filter: &Filter,
        message: &Arc<Message>,
        decoded: DecodedRecord<'_>,
    ) -> Record {
        if self.transform.steps.is_empty() {
            return Record::identify(contract, filter, message, decoded);
        }
        let DecodedRecord { index, value, context } = decoded;
        let sent = context.unwrap_or_default();
        let view = MessageView::new(message, value.view(sent.flagged_deleted), Some(&sent));
        let filter_match = filter.evaluate(&view);
        if filter_match == FilterMatch::No && contract.mode != Mode::Sequence {
            return Record {
                filtered: true,
                context: Some(Arc::new(sent.clone())),
                ..Record::bare(Arc::clone(message), index, Body::Ignored)
            };
        }

        let rows = Rows { plan: self, view: &view, sent: &sent };
        let (image, root, length) = match &value {
            Decoded::Json(json, text) | Decoded::Trimmed { json, text, .. } => {
                (if sent.flagged_deleted { Image::Deleted } else { Image::New }, Value::of(json), text.len())
            }
            Decoded::Raw => (Image::New, Value::Bytes(message.value.clone().unwrap_or_default()), 0),
            Decoded::Deleted(Some(before)) => (Image::Deleted, Value::of(before), 0),
            Decoded::Deleted(None) => (Image::Tombstone, rows.key_fields(), 0),
            Decoded::Unreadable(_) | Decoded::Transformed { .. } => (Image::Unreadable, Value::Absent, 0),
        };
        let mut run = rows.run(image, root);
        let mut error = self.reason_to_hold(contract, &mut run, image);
        let mut context = sent.clone();
        let mut transformed = Transformed {
            sent_types: sent.types.clone(),
            sent_before: sent.before.clone(),
            ..Transformed::default()
        };
        marks::follow(&mut run.row, &sent, &mut context, &mut transformed);
        transformed.null_objects = run.row.null_objects();
        context.types = self.types.of_row(&run.row.root, &sent.types);
        follow_routes(&mut run, &mut context, &mut transformed);

        let row = &run.row.root.value;
        let payload = match row {
            Value::Bytes(bytes) => Payload::Raw(bytes.clone()),
            // A copy has no spare capacity, which would stay in the buffer with the record.
            row => Payload::Json(Bytes::copy_from_slice(row.to_text(length + USUAL_GROWTH).as_bytes())),
        };
        let (Payload::Json(text) | Payload::Raw(text)) = &payload;
        if self.may_grow && matches!(payload, Payload::Json(_)) && may_exceed_limits(text) {
            error =
                error.or_else(|| Some(format!("the result of the steps is {}", Json::parse(text).err()?)));
        }
        context.added_bytes += size_of::<Transformed>() + text.len();
        match (image, &value) {
            (Image::Tombstone, _) => transformed.key_fields = Some(text.clone()),
            (_, Decoded::Deleted(_)) => context.before = Some(text.clone()),
            _ => {
                let before_error = rows.transform_before(contract, &mut context);
                error = error.or(before_error);
            }
        }
        if image == Image::Deleted {
            let spare = rows.run(Image::SpareKey, rows.key_fields());
            let fields =
                if spare.fatal.is_none() { spare.row.root.value.to_text(0) } else { "{}".to_owned() };
            transformed.key_fields = Some(fields.into());
        }
        transformed.failure = error.as_deref().map(Into::into);
        context.transformed = Some(Box::new(transformed));

        let json = row.to_json();
        let is_readable = !matches!(value, Decoded::Unreadable(_));
        let value = match value {
            Decoded::Deleted(before) => Decoded::Deleted(before.map(|_| &json)),
            Decoded::Unreadable(reason) => Decoded::Unreadable(reason),
            sent => {
                let json = matches!(payload, Payload::Json(_)).then_some(&json);
                Decoded::Transformed { json, payload, content: sent.content(message) }
            }
        };
        let decoded = DecodedRecord { index, value, context: Some(context) };
        let may_follow_filtered = self.may_drop || filter.may_split_a_key();
        let wanted = filter_match.min(run.wanted);
        let mut record =
            Record::identify_filtered(contract, message, decoded, may_follow_filtered, |_| wanted);
        // The key or the version is missing because of the step, so the step's error is the one to fix.
        if let (Body::Invalid { error: reason, .. }, Some(error), true) =
            (&mut record.body, error, is_readable)
        {
            *reason = error;
        }
        record
    }

    /// A fault in a new row holds its record. An old row is often the bad row that this change fixes or deletes, so in
    /// mode `latest` it only loses the failed field, unless that field identifies the record.
    fn reason_to_hold(&self, contract: &Contract, run: &mut Run<'_, '_>, image: Image) -> Option<String> {
        if run.row.faults.all.is_empty() {
            return None;
        }
        let mut failed_at = |selector: &Selector| {
            let Selector::Value(path) = selector else { return None };
            let node = run.row.find(path).filter(|node| !node.marks.is_placeholder)?;
            if let Value::Failed(index) = node.value { Some(index) } else { None }
        };
        let identifying = contract.identifying().find_map(&mut failed_at);
        let key_column = run.row.root.fields().iter().find_map(|(_, node)| match node.value {
            Value::Failed(index) if node.marks.key_column.is_some() => Some(index),
            _ => None,
        });
        let faults = &run.row.faults.all;
        let fault = match image {
            Image::New | Image::Unreadable => faults.get(identifying.unwrap_or(0)),
            Image::Before if contract.mode == Mode::Latest => None,
            _ if let Some(index) = run.fatal.or(identifying).or(key_column) => faults.get(index),
            Image::Before | Image::Deleted if contract.mode != Mode::Latest => {
                faults.iter().find(|fault| !fault.was_empty)
            }
            _ => None,
        };
        let Fault { step, message, .. } = fault?;
        let row = if matches!(image, Image::Before | Image::Deleted) { " on the old row" } else { "" };
        Some(format!(
            "transform step {} (`{}`) failed{row}: {message}",
            step + 1,
            self.transform.steps[*step].name()
        ))
    }
}

/// Makes the rows of one record.
struct Rows<'a, 'm> {
    plan: &'a Plan,
    view: &'a MessageView<'m>,
    sent: &'a Context,
}

impl<'a, 'm> Rows<'a, 'm> {
    fn run<'r>(&self, image: Image, value: Value<'r>) -> Run<'r, 'm>
    where
        'a: 'r,
    {
        let (kind, schema) = typing::root(&self.sent.types);
        let mut root = Node { value, kind, ..Node::default() };
        root.open(schema);
        marks::add(&mut root, self.sent, self.plan.reads_primary_key, image == Image::Deleted);
        Run::all_steps(
            self.plan,
            self.view,
            self.sent,
            image,
            Row {
                root,
                schema,
                faults: Faults::default(),
                has_key_columns: self.plan.reads_primary_key,
                removed_key: Vec::new(),
                separator: None,
            },
        )
    }

    /// A delete's `value.…` selectors read these if it has no row.
    fn key_fields(&self) -> Value<'a> {
        match self.view.key_json() {
            Ok(json @ Json::Object { .. }) => Value::of(json),
            _ => Value::Object(Vec::new()),
        }
    }

    /// Replaces the before-image of an update. Returns the reason to hold the record, if there is one.
    fn transform_before(&self, contract: &Contract, context: &mut Context) -> Option<String> {
        context.before = None;
        let text = self.sent.before.as_ref()?;
        let json = Json::parse(text).ok()?;
        let mut run = self.run(Image::Before, Value::of(&json));
        // A custom step that has failed or has dropped the row may have left in what it should remove.
        if run.fatal.is_none() && !run.skipped_custom_step {
            let before = Bytes::from(run.row.root.value.to_text(text.len() + USUAL_GROWTH));
            context.added_bytes += before.len();
            context.before = Some(before);
        }
        self.plan.reason_to_hold(contract, &mut run, Image::Before)
    }
}

/// Counting brackets costs much less than parsing the text again.
fn may_exceed_limits(json: &[u8]) -> bool {
    json.len() > MAX_VALUES || json.iter().filter(|byte| matches!(byte, b'[' | b'{')).count() > MAX_DEPTH
}

fn follow_routes(run: &mut Run<'_, '_>, context: &mut Context, transformed: &mut Transformed) {
    let [topic, database, schema, table] = std::mem::take(&mut run.names);
    transformed.topic = topic;
    let Some(source) = &mut context.source else { return };
    for (name, routed) in [(&mut source.database, database), (&mut source.schema, schema)] {
        if let Some(routed) = routed {
            *name = Some(routed.to_string());
        }
    }
    if let Some(table) = table {
        source.table = table.to_string();
    }
}
