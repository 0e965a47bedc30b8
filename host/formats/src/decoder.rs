//! Decodes one message into its records.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use keylane_core::contract::identify::{Decoded, DecodedRecord};
use keylane_core::contract::selector::{Selector, SourceField};
use keylane_core::contract::{Problem, StoredContract};
use keylane_core::record::Body;
use keylane_core::record::context::{Context, Types};
use keylane_core::transform::{Plan, StepProblem, Transform};
use keylane_core::value::json::Json;
use keylane_core::{Contract, Message, Record};

use crate::advice;
use crate::changes::{Changes, flattened, key_update, placeholders};
use crate::document::Document;
use crate::formats::Format;
use crate::reader::{Codec, DecodedKey, ReadError, Reader, Schema, SchemaRequest, SourceWarning};
use crate::settings::{Settings, Tombstones};
use crate::spec::Records;

/// The limit on a message's key, value and headers together. A message is copied several times on its way to the target.
pub(crate) const MAX_MESSAGE_BYTES: usize = 32 << 20;

const ANOTHER_FORMAT: &str = "the value has another format, and no selector reads one of its fields";

const REWRITE_NEEDS_POSITION: &str = "with `source.deletes: rewrite`, a delete has the version of the row that it \
    deletes, and would count as a duplicate; use `version: [source.position]` or `version: [offset]`";

pub struct Decoder {
    format: Format,
    tombstones: Tombstones,
    /// Whether any selector reads the Kafka key, or the source's primary key.
    reads_key: bool,
    /// Whether any selector reads the value. If none does, a value in another format would go unnoticed.
    reads_value: bool,
    reader: Reader,
}

impl Decoder {
    /// Refuses a contract or a filter with a selector that can never find anything in the format.
    pub fn new(settings: Settings, contract: Contract) -> Result<Self, Problem> {
        let plan = Plan::without_steps(&contract);
        Self::with_plan(settings, contract, plan)
    }

    /// Like [`Self::new`], for a pipeline that has steps. `plan` is from [`Self::plan`].
    pub fn with_plan(settings: Settings, contract: Contract, plan: Plan) -> Result<Self, Problem> {
        let Settings {
            format,
            key_format,
            tombstones,
            rewrites_deletes,
            keeps_delete_flag,
            keeps_envelopes,
            key_field,
            filter,
        } = settings;
        if rewrites_deletes && contract.has_version_in_row() {
            return Err(Problem { setting: None, message: REWRITE_NEEDS_POSITION.into() });
        }
        let is_envelope = |selector: &&Selector| matches!(selector, Selector::Envelope(_));
        if let Some(selector) = contract.identifying().chain(&contract.select).find(is_envelope) {
            let message = format!(
                "only steps and the filter can read `{selector}`; copy it to a field with a `set` step"
            );
            return Err(Problem { setting: None, message });
        }
        let codec = |format: Format| Codec::new(format.name(), &format.spec().encoding);
        let mut reader = Reader::new(contract, filter, plan, codec(format), key_format.map(codec));
        reader.rewrites_deletes = rewrites_deletes;
        reader.keeps_delete_flag = keeps_delete_flag;
        reader.keeps_envelopes = keeps_envelopes;
        reader.key_field = key_field;
        for selector in reader.selectors() {
            check_selector(format, selector).map_err(|message| Problem { setting: None, message })?;
        }
        let reads_key = reader.selectors().any(needs_kafka_key);
        let reads_value = reader.selectors().any(|selector| matches!(selector, Selector::Value(_)));
        Ok(Self { format, tombstones, reads_key, reads_value, reader })
    }

    /// Checks the steps against the format and the contract.
    pub fn plan(format: Format, contract: &Contract, transform: Transform) -> Result<Plan, StepProblem> {
        if let Some(step) = transform.first_to_need_fields().filter(|_| !format.is_decoded()) {
            return Err(step.problem(format!("a value in the format `{}` has no fields", format.name())));
        }
        for step in &transform.steps {
            step.selectors()
                .try_for_each(|selector| check_selector(format, selector))
                .map_err(|reason| step.problem(reason))?;
        }
        Plan::new(transform, contract)
    }

    /// The contract as a store saves it, with the steps that feed it.
    pub fn stored_contract(&self) -> StoredContract {
        StoredContract { transform: self.reader.plan.stored().to_vec(), ..self.reader.contract.to_stored() }
    }

    /// With a registry, the JSON formats also accept Confluent's wire format.
    pub fn with_registry(mut self, has_registry: bool) -> Self {
        self.reader.has_registry = has_registry;
        self
    }

    /// Whether the records from this decoder have been through the `next` decoder's steps, and have everything that
    /// its plugin selects.
    pub fn can_feed(&self, next: &Self) -> bool {
        let mut needed = next.reader.contract.select.iter().filter(|selector| needs_kafka_key(selector));
        self.reader.plan.transform() == next.reader.plan.transform()
            && needed.all(|selector| self.reader.contract.select.contains(selector))
            && (self.reader.contract.needs.ddl || !next.reader.contract.needs.ddl)
            && self.reader.contract.soft_deletes == next.reader.contract.soft_deletes
            && self.reader.contract.logs_keyless_tables == next.reader.contract.logs_keyless_tables
    }

    /// Raises the warnings that follow from the contract alone.
    pub fn inspect_contract(&self) {
        let contract = &self.reader.contract;
        let warnings = [(self.format.spec().check_contract)(contract), flattened::check_contract(contract)];
        warnings.into_iter().flatten().for_each(|warning| self.reader.warnings.raise(warning));
    }

    /// Raises the warnings that cost too much to check for in every message.
    pub fn inspect_message(&self, message: &Message) {
        placeholders::warn_of_null_as_default(&self.reader, message);
    }

    /// The warnings raised so far.
    pub fn warnings(&self) -> Vec<SourceWarning> {
        self.reader.warnings.raised()
    }

    /// Stores a registry's answer: the schema, or the reason that there is none.
    pub fn add_schema(&self, request: SchemaRequest, schema: Result<Schema, String>) {
        let with_type = |schema: Schema| match Format::all()
            .filter_map(Format::schema_type)
            .find(|kind| kind.id == schema.kind)
        {
            Some(kind) => Ok((kind, schema)),
            None => Err(advice::for_unknown_schema_type(&schema.kind)),
        };
        self.reader.schemas.insert(request, schema.and_then(with_type));
    }

    /// Records time spent waiting for the registry. That time doesn't count toward the age of its earlier answers.
    pub fn add_registry_wait(&self, wait: Duration) {
        self.reader.schemas.add_wait(wait);
    }

    /// Decodes a message in a pipeline that has no registry.
    pub fn decode(&self, message: Message) -> Vec<Record> {
        let message = Arc::new(message);
        self.try_decode(&message).unwrap_or_else(|SchemaRequest { id, .. }| {
            let reason = format!("the message is in Confluent's wire format, with the schema {id}; set `source.schema_registry`");
            self.unreadable(&message, reason)
        })
    }

    /// A message that can't be read gives an invalid record, so that it is held and not lost. The error is a schema
    /// that the caller must fetch and pass to [`add_schema`](Self::add_schema) before it tries again.
    pub fn try_decode(&self, message: &Arc<Message>) -> Result<Vec<Record>, SchemaRequest> {
        let size = message.size();
        if size > MAX_MESSAGE_BYTES {
            let reason =
                format!("the message has {size} bytes, and the limit is {} MiB", MAX_MESSAGE_BYTES >> 20);
            return Ok(self.unreadable(message, reason));
        }
        if key_update::keeps_contract_key(&self.reader, message)? {
            return Ok(ignored(message));
        }
        let Some(bytes) = &message.value else { return self.tombstone(message) };
        let mut records = match self.read_value(message, bytes) {
            Ok(records) => records,
            Err(ReadError::Invalid(reason)) => self.unreadable(message, format!("the value is {reason}")),
            Err(ReadError::NeedsSchema(request)) => return Err(request),
        };
        if let [Record { body: Body::Invalid { error, .. }, .. }] = &mut records[..]
            && let Some(advice) = advice::for_bytes(self.format, self.reader.reads_framed_values(), bytes)
            && !error.contains(&advice)
        {
            *error = format!("{error}. {advice}");
        }
        Ok(records)
    }

    fn read_value(&self, message: &Arc<Message>, bytes: &Bytes) -> Result<Vec<Record>, ReadError> {
        let spec = self.format.spec();
        let key = if self.reads_key { self.reader.read_key(message)? } else { DecodedKey::default() };
        let mut context = Context { key: key.json, key_types: key.types, ..Context::default() };
        if !self.format.is_decoded() {
            let context = context.key.is_some().then_some(context);
            return Ok(vec![
                self.reader.identify(message, DecodedRecord { index: 0, value: Decoded::Raw, context }),
            ]);
        }
        let mut converted = Bytes::new();
        let document = self.reader.read_value(message, bytes, &mut converted)?;
        // Older versions of Kafka Connect wrap a tombstone in an envelope too.
        if document.json == Json::Null && spec.encoding.has_connect_envelope && bytes.starts_with(b"{") {
            return Ok(self.tombstone(message)?);
        }
        let shares_message_bytes = bytes.as_ptr_range().contains(&document.text.as_ptr());
        context.added_bytes = if shares_message_bytes { 0 } else { document.text.len() };
        context.types = document.types.root.clone();
        let Records::Changes(read_changes) = spec.records else {
            return Ok(vec![self.single_record(message, &document, context)?]);
        };
        let mut changes = Changes::new(&self.reader, message, context);
        read_changes(&document, &mut changes)?;
        Ok(changes.into_records())
    }

    fn single_record(
        &self,
        message: &Arc<Message>,
        document: &Document<'_>,
        mut context: Context,
    ) -> Result<Record, ReadError> {
        let trimmed = flattened::read(&self.reader, message, document, &mut context)?;
        let has_context = context.key.is_some()
            || context.types != Types::Plain
            || context.has_delete_flag
            || context.is_partial;
        let is_meant = self.reads_value || self.reader.keeps_envelopes;
        let value = match &trimmed {
            _ if !is_meant && advice::for_document(self.format, &document.json).is_some() => {
                Decoded::Unreadable(ANOTHER_FORMAT.into())
            }
            Some(row) => Decoded::Trimmed { json: &row.json, text: row.text.clone(), whole: &document.json },
            None => Decoded::Json(&document.json, document.text.clone()),
        };
        let context = has_context.then_some(context);
        let mut record = self.reader.identify(message, DecodedRecord { index: 0, value, context });
        if let Body::Invalid { error, .. } = &mut record.body
            && let Some(advice) = advice::for_document(self.format, &document.json)
        {
            *error = format!("{error}. {advice}");
        }
        Ok(record)
    }

    /// In a change stream, a tombstone only follows a delete event, for compaction. It has no position, so if it
    /// arrived out of order it could delete a row that was created again. It is therefore ignored.
    fn tombstone(&self, message: &Arc<Message>) -> Result<Vec<Record>, SchemaRequest> {
        if self.tombstones == Tombstones::Ignore || self.format.captures_changes() {
            return Ok(ignored(message));
        }
        let DecodedKey { json: key, types: key_types } = self.reader.read_key(message)?;
        // A plugin matches an untyped key to rows more loosely. So a tombstone must count as typed if the format's
        // other records do, even if its key is bare text.
        let has_fields = message.key.as_ref().is_some_and(|key| key.starts_with(b"{"));
        let types = match &key_types {
            // Kafka Connect writes bytes as base64, in a key's fields as in a value's.
            Types::Plain if has_fields && self.format.spec().encoding.has_connect_envelope => {
                Types::Schemaless(self.format.name())
            }
            Types::Plain if !self.format.spec().encoding.is_untyped => Types::logical([]),
            types => types.clone(),
        };
        let key_text = key.as_ref().and_then(|key| key.as_deref().ok());
        let source = self.format.spec().tombstone_source.map(|source| source(key_text));
        // As in a change stream, the types of `source.key` are read from the types of the row.
        let types = if source.is_some() && matches!(key_types, Types::Logical(..)) {
            key_types.clone()
        } else {
            types
        };
        let has_context = key.is_some() || source.is_some() || types != Types::Plain;
        let context = has_context.then(|| Context { key, key_types, types, source, ..Context::default() });
        Ok(vec![
            self.reader.identify(message, DecodedRecord { index: 0, value: Decoded::Deleted(None), context }),
        ])
    }

    fn unreadable(&self, message: &Arc<Message>, reason: String) -> Vec<Record> {
        vec![self.reader.identify(message, Decoded::Unreadable(reason).into())]
    }
}

fn ignored(message: &Arc<Message>) -> Vec<Record> {
    vec![Record::bare(Arc::clone(message), 0, Body::Ignored)]
}

fn needs_kafka_key(selector: &Selector) -> bool {
    matches!(selector, Selector::Key(_) | Selector::Source(SourceField::Key))
}

fn check_selector(format: Format, selector: &Selector) -> Result<(), String> {
    if matches!(selector, Selector::Envelope(_)) && format != Format::Debezium {
        return Err(format!(
            "`{selector}` needs the format `debezium`, and `source.format` is `{}`",
            format.name()
        ));
    }
    if matches!(selector, Selector::Source(field) if *field != SourceField::Operation)
        && !matches!(format.spec().records, Records::Changes(_))
    {
        let formats = advice::names(Format::captures_changes);
        return Err(format!(
            "`{selector}` needs the format {formats}, and `source.format` is `{}`",
            format.name()
        ));
    }
    (format.spec().check_selector)(selector)
}
