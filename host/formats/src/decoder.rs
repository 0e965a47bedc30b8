//! From one message to its records.

use std::sync::Arc;

use bytes::Bytes;
use keylane_core::context::{Context, Types};
use keylane_core::contract::Problem;
use keylane_core::identify::{Decoded, Reading};
use keylane_core::json::Json;
use keylane_core::record::Body;
use keylane_core::selector::{Selector, SourceField};
use keylane_core::{Contract, Message, Record};

use crate::document::{Reader, Unreadable};
use crate::schemas::frame;
use crate::{Format, Schema, SchemaId, Settings, Tombstones, cdc, sniff};

/// Its key, value and headers together. A message is copied several times on its way to the target.
pub(crate) const MAX_MESSAGE_BYTES: usize = 32 << 20;

const ANOTHER_FORMAT: &str = "the value has another format, and no selector names a field of it as it is";

pub struct Decoder {
    settings: Settings,
    pub(crate) contract: Contract,
    /// Whether any selector reads the Kafka key, or the source's primary key.
    reads_key: bool,
    pub(crate) reads_primary_key: bool,
    /// Whether any selector reads the value. If none does, nothing else would notice another format.
    reads_value: bool,
    reader: Reader,
}

impl Decoder {
    /// Refuses a contract or a filter that reads what the format can never have.
    pub fn new(settings: Settings, contract: Contract) -> Result<Self, Problem> {
        let filtered = settings.filter.0.iter().map(|condition| &condition.selector);
        let selectors: Vec<&Selector> =
            contract.identifying().chain(&contract.select).chain(filtered).collect();
        if let Some(message) = selectors.iter().find_map(|selector| objection(settings.format, selector)) {
            return Err(Problem { setting: None, message });
        }
        let reads_primary_key = selectors.contains(&&Selector::Source(SourceField::Key));
        let reads_key =
            reads_primary_key || selectors.iter().any(|selector| matches!(selector, Selector::Key(_)));
        let reads_value = selectors.iter().any(|selector| matches!(selector, Selector::Value(_)));
        Ok(Self { settings, contract, reads_key, reads_primary_key, reads_value, reader: Reader::default() })
    }

    /// What the operator should know before the first record.
    pub fn caution(&self) -> Option<&'static str> {
        (self.settings.format == Format::Maxwell && self.contract.has_source_position()).then_some(
            "Maxwell has no position unless it runs with output_binlog_position=true and output_xoffset=true, and a \
             record without one is held. Otherwise use `version: [offset]`",
        )
    }

    /// Takes a registry's answer: the schema, or why there is none.
    pub fn learn(&self, id: SchemaId, schema: Result<Schema, String>) {
        self.reader.schemas.learn(id, schema);
    }

    /// Where there is no registry to ask.
    pub fn decode(&self, message: Message) -> Vec<Record> {
        let message = Arc::new(message);
        self.try_decode(&message).unwrap_or_else(|id| {
            let why = format!("the message is in Confluent's wire format, with the schema {id}; set `source.schema_registry`");
            vec![self.identify(&message, Decoded::Unreadable(why).into())]
        })
    }

    /// A message that can't be read gives an invalid record, so that it is held and not lost. The error
    /// is a schema that the decoder must [`learn`](Self::learn) first.
    pub fn try_decode(&self, message: &Arc<Message>) -> Result<Vec<Record>, SchemaId> {
        let format = self.settings.format;
        let unreadable = |why: String| vec![self.identify(message, Decoded::Unreadable(why).into())];
        let mut records = match &message.value {
            _ if message.size() > MAX_MESSAGE_BYTES => {
                let (size, limit) = (message.size(), MAX_MESSAGE_BYTES >> 20);
                return Ok(unreadable(format!("the message has {size} bytes, and the limit is {limit} MiB")));
            }
            None => return self.tombstone(message),
            Some(bytes) => match self.read_value(message, bytes) {
                Ok(records) => records,
                Err(Unreadable::Bad(why)) => unreadable(format!("the value is {why}")),
                Err(Unreadable::Wants(id)) => return Err(id),
            },
        };
        if let [Record { body: Body::Invalid { error, .. }, .. }] = &mut records[..]
            && let Some(advice) = message.value.as_ref().and_then(|bytes| sniff::advice(format, bytes))
            && !error.contains(&advice)
        {
            *error = format!("{error}. {advice}");
        }
        Ok(records)
    }

    fn read_value(&self, message: &Arc<Message>, bytes: &Bytes) -> Result<Vec<Record>, Unreadable> {
        let format = self.settings.format;
        let key = if self.reads_key { self.read_key(message).map_err(Unreadable::Wants)?.0 } else { None };
        if format == Format::Raw {
            let context = key.is_some().then(|| Context { key, ..Context::default() });
            return Ok(vec![self.identify(message, Reading { index: 0, value: Decoded::Raw, context })]);
        }
        let mut rewritten = Bytes::new();
        let document = self.reader.read(format, bytes, &mut rewritten)?;
        // Older versions of Kafka Connect wrap a tombstone too.
        if document.json == Json::Null
            && matches!(format, Format::ConnectJson | Format::Debezium)
            && bytes.starts_with(b"{")
        {
            return self.tombstone(message).map_err(Unreadable::Wants);
        }
        let added_bytes =
            if bytes.as_ptr_range().contains(&document.text.as_ptr()) { 0 } else { document.text.len() };
        let context = Context { key, types: document.typing.own.clone(), added_bytes, ..Context::default() };
        if format.captures_changes() {
            return cdc::records(self, format, message, &document, context);
        }
        let context = (context.key.is_some() || context.types != Types::Plain).then_some(context);
        let value = match self.reads_value || sniff::advice_on(format, &document.json).is_none() {
            true => Decoded::Json(&document.json, document.text.clone()),
            false => Decoded::Unreadable(ANOTHER_FORMAT.into()),
        };
        let mut record = self.identify(message, Reading { index: 0, value, context });
        if let Body::Invalid { error, .. } = &mut record.body
            && let Some(advice) = sniff::advice_on(format, &document.json)
        {
            *error = format!("{error}. {advice}");
        }
        Ok(vec![record])
    }

    /// A change stream's tombstone only follows its delete, for compaction. It has no position, so out
    /// of order it could delete a row that was made anew.
    fn tombstone(&self, message: &Arc<Message>) -> Result<Vec<Record>, SchemaId> {
        if self.settings.tombstones == Tombstones::Ignore || self.settings.format.captures_changes() {
            return Ok(vec![Record::bare(Arc::clone(message), 0, Body::Ignored)]);
        }
        let (key, types) = self.read_key(message)?;
        let context = key.is_some().then(|| Context { key, types, ..Context::default() });
        Ok(vec![self.identify(message, Reading { index: 0, value: Decoded::Deleted(None), context })])
    }

    /// What [`Context::key`] is, and the types of its fields.
    pub(crate) fn read_key(
        &self,
        message: &Message,
    ) -> Result<(Option<Result<Bytes, String>>, Types), SchemaId> {
        let Some(bytes) = &message.key else { return Ok(Default::default()) };
        let format = match (self.settings.key_format, self.settings.format) {
            (Some(Format::Json | Format::Raw), _) => return Ok(Default::default()),
            (Some(format), _) => format,
            (None, format @ (Format::Avro | Format::Protobuf | Format::Debezium))
                if frame(bytes).is_some() =>
            {
                format
            }
            (None, format @ (Format::ConnectJson | Format::Debezium)) if bytes.starts_with(b"{") => format,
            (None, _) => return Ok(Default::default()),
        };
        match self.reader.read(format, bytes, &mut Bytes::new()) {
            Ok(document) => Ok((Some(Ok(document.text)), document.typing.own)),
            Err(Unreadable::Bad(why)) => Ok((Some(Err(why)), Types::Plain)),
            Err(Unreadable::Wants(id)) => Err(id),
        }
    }

    pub(crate) fn identify(&self, message: &Arc<Message>, reading: Reading<'_>) -> Record {
        Record::identify(&self.contract, &self.settings.filter, message, reading)
    }
}

fn objection(format: Format, selector: &Selector) -> Option<String> {
    let name = format.name();
    match selector {
        Selector::Value(path) if format == Format::Raw && !path.is_empty() => {
            Some(format!("`{selector}` reads a field, and values in the format `raw` have none"))
        }
        Selector::Source(_) if !format.captures_changes() => Some(format!(
            "`{selector}` needs the format `debezium`, `canal` or `maxwell`, and `source.format` is `{name}`"
        )),
        Selector::Source(SourceField::Position) if format == Format::Canal => Some(format!(
            "Canal's messages have no position in the binary log, so use `offset` in place of `{selector}`"
        )),
        _ => None,
    }
}
