//! From one message to its records.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use keylane_core::contract::Problem;
use keylane_core::contract::identify::{Decoded, DecodedRecord};
use keylane_core::contract::selector::{Selector, SourceField};
use keylane_core::record::Body;
use keylane_core::record::context::{Context, Types};
use keylane_core::value::json::Json;
use keylane_core::{Contract, Message, Record};

use crate::caution::Cautions;
use crate::cdc::{self, flattened};
use crate::document::{Reader, Unreadable};
use crate::frame::{Frame, Side};
use crate::{Caution, Format, Schema, SchemaRequest, Settings, Tombstones, sniff};

/// Its key, value and headers together. A message is copied several times on its way to the target.
pub(crate) const MAX_MESSAGE_BYTES: usize = 32 << 20;

const ANOTHER_FORMAT: &str = "the value has another format, and no selector names a field of it as it is";

/// What [`Context::key`] is, and the types of its fields.
type DecodedKey = (Option<Result<Bytes, String>>, Types);

pub struct Decoder {
    pub(crate) settings: Settings,
    pub(crate) contract: Contract,
    /// Whether any selector reads the Kafka key, or the source's primary key.
    reads_key: bool,
    pub(crate) reads_primary_key: bool,
    /// Whether any selector reads the value. If none does, nothing else would notice another format.
    reads_value: bool,
    has_registry: bool,
    reader: Reader,
    pub(crate) cautions: Cautions,
}

impl Decoder {
    /// Refuses a contract or a filter that reads what the format can never have.
    pub fn new(settings: Settings, contract: Contract) -> Result<Self, Problem> {
        let filtered = settings.filter.selectors();
        let selectors: Vec<&Selector> =
            contract.identifying().chain(&contract.select).chain(filtered).collect();
        if let Some(message) = selectors.iter().find_map(|selector| objection(settings.format, selector)) {
            return Err(Problem { setting: None, message });
        }
        let reads_primary_key = selectors.contains(&&Selector::Source(SourceField::Key));
        let reads_key =
            reads_primary_key || selectors.iter().any(|selector| matches!(selector, Selector::Key(_)));
        let reads_value = selectors.iter().any(|selector| matches!(selector, Selector::Value(_)));
        Ok(Self {
            settings,
            contract,
            reads_key,
            reads_primary_key,
            reads_value,
            has_registry: false,
            reader: Reader::default(),
            cautions: Cautions::default(),
        })
    }

    /// With a registry, the JSON formats read its frame too.
    pub fn with_registry(self, has_registry: bool) -> Self {
        Self { has_registry, ..self }
    }

    /// Whether this decoder's records have all that the plugin of the `next` one selects.
    pub fn serves(&self, next: &Self) -> bool {
        let of_key =
            |selector: &&Selector| matches!(selector, Selector::Key(_) | Selector::Source(SourceField::Key));
        next.contract.select.iter().filter(of_key).all(|selector| self.contract.select.contains(selector))
    }

    /// Warns of what the contract alone shows to be unsafe.
    pub fn inspect_contract(&self) {
        if self.settings.format == Format::Maxwell && self.contract.has_source_position() {
            self.cautions.raise(Caution::MaxwellNeedsPositions);
        }
        if self.contract.version.iter().any(|part| flattened::is_lsn(&part.selector)) {
            self.cautions.raise(Caution::LsnAsVersion);
        }
    }

    /// Warns of what costs too much to look for in every message.
    pub fn inspect_message(&self, message: &Message) {
        if cdc::placeholders::may_send_null_as_default(self, message) {
            self.cautions.raise(Caution::NullAsDefault);
        }
    }

    /// What it has warned of so far.
    pub fn cautions(&self) -> Vec<Caution> {
        self.cautions.raised()
    }

    /// Takes a registry's answer: the schema, or why there is none.
    pub fn learn(&self, request: SchemaRequest, schema: Result<Schema, String>) {
        self.reader.schemas.learn(request, schema);
    }

    /// Takes how long the registry was waited for, which doesn't age its earlier answers.
    pub fn count_wait(&self, wait: Duration) {
        self.reader.schemas.count_wait(wait);
    }

    /// Where there is no registry to ask.
    pub fn decode(&self, message: Message) -> Vec<Record> {
        let message = Arc::new(message);
        self.try_decode(&message).unwrap_or_else(|SchemaRequest { id, .. }| {
            let why = format!("the message is in Confluent's wire format, with the schema {id}; set `source.schema_registry`");
            vec![self.identify(&message, Decoded::Unreadable(why).into())]
        })
    }

    /// A message that can't be read gives an invalid record, so that it is held and not lost. The error
    /// is a schema that the decoder must [`learn`](Self::learn) first.
    pub fn try_decode(&self, message: &Arc<Message>) -> Result<Vec<Record>, SchemaRequest> {
        let format = self.settings.format;
        let unreadable = |why: String| vec![self.identify(message, Decoded::Unreadable(why).into())];
        let mut records = match &message.value {
            _ if message.size() > MAX_MESSAGE_BYTES => {
                let (size, limit) = (message.size(), MAX_MESSAGE_BYTES >> 20);
                return Ok(unreadable(format!("the message has {size} bytes, and the limit is {limit} MiB")));
            }
            _ if cdc::key_update::keeps_contract_key(self, message)? => return Ok(ignored(message)),
            None => return self.tombstone(message),
            Some(bytes) => match self.read_value(message, bytes) {
                Ok(records) => records,
                Err(Unreadable::Bad(why)) => unreadable(format!("the value is {why}")),
                Err(Unreadable::Wants(request)) => return Err(request),
            },
        };
        if let [Record { body: Body::Invalid { error, .. }, .. }] = &mut records[..]
            && let Some(bytes) = &message.value
            && let Some(advice) = sniff::advice(format, self.reads_frames(format), bytes)
            && !error.contains(&advice)
        {
            *error = format!("{error}. {advice}");
        }
        Ok(records)
    }

    fn read_value(&self, message: &Arc<Message>, bytes: &Bytes) -> Result<Vec<Record>, Unreadable> {
        let format = self.settings.format;
        let (key, key_types) = if self.reads_key {
            self.read_key(message).map_err(Unreadable::Wants)?
        } else {
            Default::default()
        };
        if format == Format::Raw {
            let context = key.is_some().then(|| Context { key, key_types, ..Context::default() });
            return Ok(vec![
                self.identify(message, DecodedRecord { index: 0, value: Decoded::Raw, context }),
            ]);
        }
        let mut rewritten = Bytes::new();
        let frame = self.frame(format, message, Side::Value, bytes);
        let document = self.reader.read(format, bytes, frame.as_ref(), &mut rewritten)?;
        // Older versions of Kafka Connect wrap a tombstone too.
        if document.json == Json::Null
            && matches!(format, Format::ConnectJson | Format::Debezium)
            && bytes.starts_with(b"{")
        {
            return self.tombstone(message).map_err(Unreadable::Wants);
        }
        let added_bytes =
            if bytes.as_ptr_range().contains(&document.text.as_ptr()) { 0 } else { document.text.len() };
        let mut context =
            Context { key, key_types, types: document.typing.own.clone(), added_bytes, ..Context::default() };
        if format.captures_changes() {
            return cdc::records(self, format, message, &document, context);
        }
        let trimmed = flattened::read(self, message, &document, &mut context)?;
        let has_context = context.key.is_some()
            || context.types != Types::Plain
            || context.has_delete_flag
            || context.is_partial;
        let value = match &trimmed {
            _ if !self.reads_value && sniff::advice_on(format, &document.json).is_some() => {
                Decoded::Unreadable(ANOTHER_FORMAT.into())
            }
            Some(row) => Decoded::Trimmed { json: &row.json, text: row.text.clone(), whole: &document.json },
            None => Decoded::Json(&document.json, document.text.clone()),
        };
        let mut record = self
            .identify(message, DecodedRecord { index: 0, value, context: has_context.then_some(context) });
        if let Body::Invalid { error, .. } = &mut record.body
            && let Some(advice) = sniff::advice_on(format, &document.json)
        {
            *error = format!("{error}. {advice}");
        }
        Ok(vec![record])
    }

    /// A change stream's tombstone only follows its delete, for compaction. It has no position, so out
    /// of order it could delete a row that was made anew.
    fn tombstone(&self, message: &Arc<Message>) -> Result<Vec<Record>, SchemaRequest> {
        if self.settings.tombstones == Tombstones::Ignore || self.settings.format.captures_changes() {
            return Ok(ignored(message));
        }
        let (key, key_types) = self.read_key(message)?;
        // A plugin matches a plain JSON key to rows more loosely. So a tombstone must count as typed, as the format's
        // other records do, even if its key is bare text.
        let types = match (&key_types, self.settings.format) {
            (_, Format::Json | Format::Raw) | (Types::Logical(..) | Types::Schemaless(_), _) => {
                key_types.clone()
            }
            (Types::Plain, _) => Types::logical([]),
        };
        let has_context = key.is_some() || types != Types::Plain;
        let context = has_context.then(|| Context { key, key_types, types, ..Context::default() });
        Ok(vec![self.identify(message, DecodedRecord { index: 0, value: Decoded::Deleted(None), context })])
    }

    pub(crate) fn read_key(&self, message: &Message) -> Result<DecodedKey, SchemaRequest> {
        let Some(bytes) = &message.key else { return Ok(Default::default()) };
        let format = self.settings.key_format.unwrap_or(self.settings.format);
        let frame = self.frame(format, message, Side::Key, bytes);
        let is_encoded = match (self.settings.key_format, format) {
            _ if frame.is_some() => true,
            (Some(_), format) => !matches!(format, Format::Json | Format::Raw),
            (None, format) => {
                matches!(format, Format::ConnectJson | Format::Debezium) && bytes.starts_with(b"{")
            }
        };
        if !is_encoded {
            return Ok(Default::default());
        }
        match self.reader.read(format, bytes, frame.as_ref(), &mut Bytes::new()) {
            Ok(document) => Ok((Some(Ok(document.text)), document.typing.own)),
            Err(Unreadable::Bad(why)) => Ok((Some(Err(why)), Types::Plain)),
            Err(Unreadable::Wants(request)) => Err(request),
        }
    }

    /// The Kafka key as text, which is JSON if it has fields. `None` if there is no key that can be decoded.
    pub(crate) fn key_text(&self, message: &Message) -> Result<Option<Bytes>, SchemaRequest> {
        Ok(self.read_key(message)?.0.map_or_else(|| message.key.clone(), Result::ok))
    }

    /// A text that has the value's schema: the registry's, or else the value itself.
    pub(crate) fn schema_text(&self, message: &Message) -> Option<Bytes> {
        let bytes = message.value.as_ref()?;
        match self.frame(self.settings.format, message, Side::Value, bytes) {
            Some(frame) => self.reader.schemas.text(&frame.request),
            None => Some(bytes.clone()),
        }
    }

    fn reads_frames(&self, format: Format) -> bool {
        match format {
            Format::Avro | Format::Protobuf | Format::Debezium => true,
            Format::Json | Format::ConnectJson => self.has_registry,
            Format::Canal | Format::Maxwell | Format::Raw => false,
        }
    }

    fn frame<'a>(&self, format: Format, message: &Message, side: Side, bytes: &'a [u8]) -> Option<Frame<'a>> {
        self.reads_frames(format).then(|| Frame::of(message, side, bytes))?
    }

    pub(crate) fn identify(&self, message: &Arc<Message>, reading: DecodedRecord<'_>) -> Record {
        Record::identify(&self.contract, &self.settings.filter, message, reading)
    }
}

fn ignored(message: &Arc<Message>) -> Vec<Record> {
    vec![Record::bare(Arc::clone(message), 0, Body::Ignored)]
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
