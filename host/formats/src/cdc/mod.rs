//! Change data capture: what Debezium, Canal and Maxwell have in common, once each has found its rows.

mod binlog;
mod canal;
mod debezium;
pub(crate) mod flattened;
pub(crate) mod key_update;
mod maxwell;
pub(crate) mod placeholders;
mod unavailable;

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use keylane_core::contract::identify::{Decoded, DecodedRecord};
use keylane_core::contract::selector::{Selector, SourceField};
use keylane_core::record::Body;
use keylane_core::record::context::{Context, Source};
use keylane_core::text::quote;
use keylane_core::value::json::Json;
use keylane_core::{Message, Record};

use crate::document::{Document, Unreadable};
use crate::{Caution, Decoder, Format};

pub(crate) fn records(
    decoder: &Decoder,
    format: Format,
    message: &Arc<Message>,
    document: &Document<'_>,
    context: Context,
) -> Result<Vec<Record>, Unreadable> {
    let mut changes =
        Changes { decoder, message: Arc::clone(message), context, records: Vec::with_capacity(1) };
    match format {
        Format::Canal => canal::read(document, &mut changes)?,
        Format::Maxwell => maxwell::read(document, &mut changes)?,
        _ => debezium::read(document, &mut changes)?,
    }
    if changes.records.is_empty() {
        changes.records.push(Record::bare(changes.message, 0, Body::Ignored));
    }
    Ok(changes.records)
}

/// A row as an object, and its text.
type Image<'a> = (&'a Json<'a>, &'a Bytes);

/// What happened to one row. A delete has no `after`.
#[derive(Clone, Copy)]
struct RowChange<'a> {
    /// Its place among the rows of its message.
    number: u32,
    before: Option<Image<'a>>,
    after: Option<Image<'a>>,
    /// Each with the value to take if the row lacks that column.
    key_columns: &'a [(&'a str, Option<&'a Json<'a>>)],
}

/// Collects a message's records. If it has none, such as DDL or a heartbeat, it is ignored.
struct Changes<'d> {
    decoder: &'d Decoder,
    message: Arc<Message>,
    /// What all of its records share.
    context: Context,
    records: Vec<Record>,
}

impl Changes<'_> {
    /// A row's own record has an even index, and the delete of the key that it has left the odd one
    /// after it, so no index depends on the contract. `source.key` says why there is none, in case
    /// the change has no key columns.
    fn row(&mut self, change: &RowChange<'_>, source: Source) {
        self.row_digested_as(change, source, None);
    }

    /// The same, where the content's digest is of a row with more fields than `change.after` has.
    fn row_digested_as(&mut self, change: &RowChange<'_>, source: Source, whole: Option<&Json<'_>>) {
        let index = 2 * change.number;
        let departure = (self.may_change_key(change))
            .then(|| self.record(index + 1, &RowChange { after: None, ..*change }, source.clone(), None));
        self.context.creates |= departure.is_some();
        let own = self.record(index, change, source, whole);
        self.context.creates = false;
        self.records.extend(departure.filter(|left| left.lane().is_some() && left.lane() != own.lane()));
        self.records.push(own);
    }

    fn may_change_key(&self, change: &RowChange<'_>) -> bool {
        let Some(((before, _), (after, _))) = change.before.zip(change.after) else { return false };
        self.decoder.contract.key.iter().any(|selector| match selector {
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
        if self.decoder.reads_primary_key && !key_columns.is_empty() {
            source.key = primary_key(after.or(before).map(|(row, _)| row), key_columns);
        }
        source.sent = source.sent.filter(|_| self.decoder.contract.has_source_position());
        let value = match (after, whole) {
            (Some((json, text)), Some(whole)) => Decoded::Trimmed { json, text: text.clone(), whole },
            (Some((row, text)), None) => Decoded::Json(row, text.clone()),
            (None, _) => Decoded::Deleted(before.map(|(row, _)| row)),
        };
        let context = Context {
            before: before.map(|(_, text)| text.clone()),
            source: Some(source),
            ..self.context.clone()
        };
        self.decoder.identify(&self.message, DecodedRecord { index, value, context: Some(context) })
    }

    /// Warns of a weakness in the source's positions, if they are the version.
    fn caution_on_positions(&self, applies: bool, caution: Caution) {
        if applies && self.decoder.contract.has_source_position() {
            self.decoder.cautions.raise(caution);
        }
    }

    /// Holds a record that the format can't make sense of, unless the filter drops its table.
    fn refuse(&mut self, number: u32, source: Source, why: String) {
        let context = Some(Context { source: Some(source), ..self.context.clone() });
        let reading = DecodedRecord { index: 2 * number, value: Decoded::Unreadable(why), context };
        self.records.push(self.decoder.identify(&self.message, reading));
    }

    /// It has no key to order it by, and emptying a table is not a thing to do unasked.
    fn truncate(&mut self, source: Source) {
        let why = format!(
            "the source table {} was emptied by a TRUNCATE, which keylane doesn't repeat. Delete the rows from \
             before it in the target, and then skip this record",
            quote(&source.table)
        );
        self.refuse(0, source, why);
    }
}

fn primary_key(
    row: Option<&Json<'_>>,
    columns: &[(&str, Option<&Json<'_>>)],
) -> Result<Vec<(String, String)>, Cow<'static, str>> {
    let part = |(name, otherwise): &(&str, Option<&Json<'_>>)| {
        let text = match row.and_then(|row| row.field(name)) {
            Some(value) => value.canonical_text(),
            None => otherwise.map_or(Err("the row doesn't have it".into()), Json::canonical_text),
        };
        let text = text.map_err(|why| format!("for the column {}, {why}", quote(name)))?;
        Ok::<_, String>(((*name).to_owned(), text.into_owned()))
    };
    let mut key = columns.iter().map(part).collect::<Result<Vec<_>, _>>()?;
    key.sort_unstable();
    Ok(key)
}

/// Canal and Maxwell send only the columns that an update has changed. This is the whole row as it was.
fn as_it_was<'a>(row: &'a Json<'a>, old: &'a Json<'a>) -> impl Iterator<Item = (&'a str, &'a Json<'a>)> {
    row.fields().iter().map(|(name, value)| (name.as_ref(), old.field(name).unwrap_or(value)))
}

fn parse(text: &Bytes) -> Result<Json<'_>, String> {
    Json::parse(text).map_err(|error| error.to_string())
}

/// Column names from a JSON array.
fn names<'a>(list: Option<&'a Json<'a>>) -> Vec<(&'a str, Option<&'a Json<'a>>)> {
    let name =
        |item: &'a Json<'a>| if let Json::String(name) = item { Some((name.as_ref(), None)) } else { None };
    list.map_or(&[][..], Json::items).iter().filter_map(name).collect()
}
