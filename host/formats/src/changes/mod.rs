//! Change data capture: turns the row changes that a format has found into records.
//!
//! Debezium's markers are here too, and not in its folder, because they also appear in flattened topics of any format.

pub(crate) mod binlog;
pub(crate) mod flattened;
pub(crate) mod key_update;
pub(crate) mod placeholders;
pub(crate) mod unavailable;

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use keylane_core::contract::change_log::PLACE;
use keylane_core::contract::identify::{Decoded, DecodedRecord};
use keylane_core::contract::selector::{Selector, SourceField};
use keylane_core::record::Body;
use keylane_core::record::context::{Context, Source, SourceOperation};
use keylane_core::text::quote;
use keylane_core::value::json::Json;
use keylane_core::{Message, Record};

use crate::reader::{Reader, SourceWarning};

/// A row as a JSON object, and its text.
pub(crate) type Image<'a> = (&'a Json<'a>, &'a Bytes);

/// What happened to one row. A delete has no `after`.
#[derive(Clone, Copy)]
pub(crate) struct RowChange<'a> {
    /// The row's index in its message.
    pub number: u32,
    pub before: Option<Image<'a>>,
    pub after: Option<Image<'a>>,
    /// The primary key's columns, each with the value to use if the row lacks that column.
    pub key_columns: &'a [(&'a str, Option<&'a Json<'a>>)],
}

/// Collects the records of one message.
pub(crate) struct Changes<'d> {
    pub reader: &'d Reader,
    pub message: Arc<Message>,
    /// The context for the records that are added next.
    pub context: Context,
    records: Vec<Record>,
}

impl<'d> Changes<'d> {
    pub fn new(reader: &'d Reader, message: &Arc<Message>, context: Context) -> Self {
        Self { reader, message: Arc::clone(message), context, records: Vec::with_capacity(1) }
    }

    /// A message with no changes, such as DDL or a heartbeat, gives one ignored record.
    pub fn into_records(mut self) -> Vec<Record> {
        if self.records.is_empty() {
            self.records.push(Record::bare(self.message, 0, Body::Ignored));
        }
        self.records
    }

    /// Notes what the message says about all of its rows. `is_keyless` means that their table is known to have no
    /// primary key, and `time` is when the source made the change, in milliseconds since 1970.
    pub fn describe(&mut self, operation: SourceOperation, time: Option<i64>, is_keyless: bool) {
        self.context.operation = Some(operation);
        self.context.changed_at = time.filter(|time| *time > 0);
        self.context.is_change_log = is_keyless && self.reader.contract.logs_keyless_tables;
    }

    /// Notes the order of the primary key's columns, if the plugin creates tables. The key's schema overrides `names`.
    pub fn note_key_order<'a>(&mut self, names: impl Iterator<Item = &'a str>) {
        if self.reader.contract.needs.ddl && self.reader.reads_primary_key {
            let Context { key_columns, key_types, .. } = &mut self.context;
            key_columns.extend(names.map(str::to_owned));
            key_columns.sort_by_key(|name| key_types.type_at(&[name]).and_then(|kind| kind.position));
        }
    }

    /// Adds the record for a row. If the row's key has changed, also adds a delete of the old key.
    ///
    /// The row's record has an even index and that delete has the next one, so no index depends on the contract.
    /// `source.key` must hold the error to report if the change has no key columns.
    pub fn row(&mut self, change: &RowChange<'_>, source: Source) {
        self.row_digested_as(change, source, None);
    }

    /// Like [`Self::row`], but the digest is computed from `whole`, which has more fields than `change.after`.
    pub fn row_digested_as(&mut self, change: &RowChange<'_>, source: Source, whole: Option<&Json<'_>>) {
        let index = 2 * change.number;
        if self.context.is_change_log {
            return self.log_entry(change, source, whole);
        }
        let old_key_delete = (self.may_change_key(change))
            .then(|| self.record(index + 1, &RowChange { after: None, ..*change }, source.clone(), None));
        self.context.creates |= old_key_delete.is_some();
        let own = self.record(index, change, source, whole);
        self.context.creates = false;
        self.records
            .extend(old_key_delete.filter(|delete| delete.lane().is_some() && delete.lane() != own.lane()));
        self.records.push(own);
    }

    /// Every change of a table without a primary key is an upsert of a new key. A delete's value is the deleted row.
    fn log_entry(&mut self, change: &RowChange<'_>, mut source: Source, whole: Option<&Json<'_>>) {
        let Some(row) = change.after.or(change.before) else {
            let reason = "the table has no primary key, and the delete doesn't have the deleted row";
            return self.invalid(change.number, source, reason.into());
        };
        let Message { log, offset, .. } = &*self.message;
        let place =
            [log.topic.clone(), log.partition.to_string(), offset.0.to_string(), change.number.to_string()];
        let mut key: Vec<(String, String)> = PLACE.map(str::to_owned).into_iter().zip(place).collect();
        key.sort_unstable();
        source.key = Ok(key);
        let before = change.after.and(change.before);
        let entry = RowChange { number: change.number, before, after: Some(row), key_columns: &[] };
        self.records.push(self.record(2 * change.number, &entry, source, whole));
    }

    fn may_change_key(&self, change: &RowChange<'_>) -> bool {
        let Some(((before, _), (after, _))) = change.before.zip(change.after) else { return false };
        self.reader.plan.sent().possible_key.iter().any(|selector| match selector {
            Selector::Value(path) => before.get(path) != after.get(path),
            Selector::Source(SourceField::Key) => {
                change.key_columns.iter().any(|(name, _)| before.field(name) != after.field(name))
            }
            _ => false,
        })
    }

    fn record(
        &self,
        index: u32,
        change: &RowChange<'_>,
        mut source: Source,
        whole: Option<&Json<'_>>,
    ) -> Record {
        let RowChange { before, after, key_columns, .. } = *change;
        if self.reader.reads_primary_key && !key_columns.is_empty() {
            source.key = primary_key(after.or(before).map(|(row, _)| row), key_columns);
        }
        source.sent = source.sent.filter(|_| self.reader.contract.has_source_position());
        let is_rewritten = after.is_none() && self.reader.rewrites_deletes;
        let (before, after) = if is_rewritten { (None, before) } else { (before, after) };
        let value = match (after, whole) {
            (None, _) if is_rewritten => Decoded::Unreadable(
                "the delete doesn't have the deleted row, which `deletes: rewrite` writes".into(),
            ),
            (Some((json, text)), Some(whole)) => Decoded::Trimmed { json, text: text.clone(), whole },
            (Some((row, text)), None) => Decoded::Json(row, text.clone()),
            (None, _) => Decoded::Deleted(before.map(|(row, _)| row)),
        };
        let context = Context {
            before: before.map(|(_, text)| text.clone()),
            source: Some(source),
            operation: if is_rewritten { Some(SourceOperation::Delete) } else { self.context.operation },
            ..self.context.clone()
        };
        self.reader.identify(&self.message, DecodedRecord { index, value, context: Some(context) })
    }

    /// Warns of a weakness in the source's positions, if `applies` is true and the contract's version uses them.
    pub fn warn_on_positions(&self, applies: bool, warning: SourceWarning) {
        if applies && self.reader.contract.has_source_position() {
            self.reader.warnings.raise(warning);
        }
    }

    /// Adds an invalid record for a change that can't be read. It is held, unless the filter drops its table.
    pub fn invalid(&mut self, number: u32, source: Source, reason: String) {
        let context = Some(Context { source: Some(source), ..self.context.clone() });
        let decoded = DecodedRecord { index: 2 * number, value: Decoded::Unreadable(reason), context };
        self.records.push(self.reader.identify(&self.message, decoded));
    }

    /// A TRUNCATE is held: it has no key to order it by, and only an operator should empty a table.
    pub fn truncate(&mut self, source: Source) {
        let reason = format!(
            "the source table {} was emptied by a TRUNCATE, which keylane doesn't repeat. In the target, delete the \
             rows from before the TRUNCATE, and then skip this record",
            quote(&source.table)
        );
        self.context.operation = Some(SourceOperation::Truncate);
        self.invalid(0, source, reason);
    }
}

pub(crate) fn primary_key(
    row: Option<&Json<'_>>,
    columns: &[(&str, Option<&Json<'_>>)],
) -> Result<Vec<(String, String)>, Cow<'static, str>> {
    let part = |(name, fallback): &(&str, Option<&Json<'_>>)| {
        let text = match row.and_then(|row| row.field(name)) {
            Some(value) => value.canonical_text(),
            None => fallback.map_or(Err("the row doesn't have it".into()), Json::canonical_text),
        };
        let text = text.map_err(|reason| format!("for the column {}, {reason}", quote(name)))?;
        Ok::<_, String>(((*name).to_owned(), text.into_owned()))
    };
    let mut key = columns.iter().map(part).collect::<Result<Vec<_>, _>>()?;
    key.sort_unstable();
    Ok(key)
}

/// Canal and Maxwell send only the columns that an update has changed. This returns the whole old row.
pub(crate) fn old_row<'a>(
    row: &'a Json<'a>,
    old: &'a Json<'a>,
) -> impl Iterator<Item = (&'a str, &'a Json<'a>)> {
    row.fields().iter().map(|(name, value)| (name.as_ref(), old.field(name).unwrap_or(value)))
}

pub(crate) fn parse(text: &Bytes) -> Result<Json<'_>, String> {
    Json::parse(text).map_err(|error| error.to_string())
}

/// Key columns from a JSON array of their names.
pub(crate) fn names<'a>(list: Option<&'a Json<'a>>) -> Vec<(&'a str, Option<&'a Json<'a>>)> {
    let name =
        |item: &'a Json<'a>| if let Json::String(name) = item { Some((name.as_ref(), None)) } else { None };
    list.map_or(&[][..], Json::items).iter().filter_map(name).collect()
}
