//! Converts between the WIT's types and the types of `keylane_core`.

use std::time::Duration;

use keylane_core::contract::{Declaration, Effect, Grants, Mode, Problem};
use keylane_core::failure::Action;
use keylane_core::guard::{Admitted, Epoch};
use keylane_core::record::{Operation, Payload};
use keylane_core::sql::{Column, ColumnKind, Rows, Table, Value};
use keylane_core::text::clip;
use keylane_core::{Cause, Contract, Failure, Message};

use crate::bindings::{sql, types};
use crate::extensions;
use crate::log::MAX_LINE_BYTES;

pub(crate) fn record(admitted: &Admitted<'_>, contract: &Contract, epoch: Epoch) -> types::Record {
    let record = admitted.record();
    let message = &admitted.record().message;
    let context = record.context.as_deref();
    types::Record {
        key: admitted.key().parts(),
        version: admitted.version().parts(),
        token: admitted.token(epoch),
        operation: admitted.operation().into(),
        value: record.payload().map_or(types::Payload::Absent, payload),
        field_types: context.map(|context| extensions::field_types(context, contract)).unwrap_or_default(),
        before: context.and_then(|context| context.before.as_deref()).map(text),
        selected: record.select(&contract.select).into_iter().map(|found| found.map(Into::into)).collect(),
        kafka_key: message.key.as_deref().map(Vec::from),
        headers: headers(message),
        topic: record.topic().to_owned(),
        partition: message.log.partition,
        offset: message.offset.0,
        timestamp: message.timestamp,
        extensions: context
            .map(|context| extensions::of_record(context, record, contract))
            .unwrap_or_default(),
    }
}

fn text(bytes: &[u8]) -> String {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes).into(), str::to_owned)
}

pub(crate) fn payload(payload: &Payload) -> types::Payload {
    match payload {
        Payload::Json(json) => types::Payload::Json(text(json)),
        Payload::Raw(bytes) => types::Payload::Raw(bytes.to_vec()),
    }
}

pub(crate) fn headers(message: &Message) -> Vec<types::Header> {
    (message.headers.iter())
        .map(|header| types::Header {
            name: text(&header.name),
            value: header.value.as_deref().map(Vec::from),
        })
        .collect()
}

impl From<Operation> for types::Operation {
    fn from(operation: Operation) -> Self {
        match operation {
            Operation::Upsert => Self::Upsert,
            Operation::Delete => Self::Delete,
        }
    }
}

impl From<types::Contract> for Declaration {
    fn from(contract: types::Contract) -> Self {
        let types::Needs { tables, raw_sql, hosts } = contract.needs;
        Self {
            key: contract.key,
            version: contract.version,
            mode: match contract.mode {
                types::Mode::Latest => Mode::Latest,
                types::Mode::Every => Mode::Every,
                types::Mode::Sequence => Mode::Sequence,
            },
            first: contract.first,
            id: contract.id,
            effect: match contract.effect {
                types::Effect::Transactional => Effect::Transactional,
                types::Effect::External => Effect::External,
            },
            needs: Grants {
                tables,
                raw_sql,
                hosts,
                // `Plugin::load` fills this in, once it has read the URLs.
                redis: Vec::new(),
                ddl: extensions::find(&contract.extensions, "ddl") == Some("true"),
            },
            max_batch: contract.max_batch,
            is_fenced: extensions::find(&contract.extensions, "required:fenced") == Some("true"),
            // The contract's check refuses a time that is not a number, as it does one that is too long.
            linger: extensions::find(&contract.extensions, "linger-ms")
                .map(|text| text.parse().map_or(Duration::MAX, Duration::from_millis)),
            select: contract.select,
            soft_deletes: extensions::find(&contract.extensions, "required:soft-delete").is_some(),
            logs_keyless_tables: extensions::find(&contract.extensions, "keyless") == Some("log"),
        }
    }
}

impl From<types::Problem> for Problem {
    fn from(types::Problem { setting, message }: types::Problem) -> Self {
        Self { setting, message: clip(&message, MAX_LINE_BYTES) }
    }
}

impl From<types::Failure> for Failure {
    fn from(failure: types::Failure) -> Self {
        let (cause, message) = match failure {
            types::Failure::Retry(types::Retry { message, after_ms, all }) => {
                let after = after_ms.map(Duration::from_millis);
                match all {
                    true => (Cause::PluginAskedToWait { after }, message),
                    false => (Cause::PluginAskedToRetry { after }, message),
                }
            }
            types::Failure::Reject(message) => (Cause::PluginRejectedRecord, message),
            types::Failure::Fatal(message) => (Cause::PluginAskedToStop, message),
        };
        Self::new(cause, clip(&message, MAX_LINE_BYTES))
    }
}

/// A failure of the host, as the plugin sees it. A plugin that passes it on asks for the same action.
impl From<Failure> for types::Failure {
    fn from(failure: Failure) -> Self {
        let retry = |after: Option<Duration>, all| {
            let after_ms = after.map(|after| after.as_millis().try_into().unwrap_or(u64::MAX));
            Self::Retry(types::Retry { message: failure.to_string(), after_ms, all })
        };
        match failure.action() {
            Action::Wait { after } => retry(after, true),
            Action::RetryKey { after } => retry(after, false),
            Action::RunAgain => retry(None, false),
            Action::RetryThenHold | Action::Hold => Self::Reject(failure.to_string()),
            Action::Stop => Self::Fatal(failure.to_string()),
        }
    }
}

/// Converts in both directions between the two `Value` types, which have the same variants.
macro_rules! same_values {
    ($($case:ident)*) => {
        same_values!(@from types::Value => Value: $($case)*);
        same_values!(@from Value => types::Value: $($case)*);
    };
    (@from $from:ty => $to:ty: $($case:ident)*) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                type Source = $from;
                match value {
                    Source::Null => Self::Null,
                    $(Source::$case(inner) => Self::$case(inner),)*
                }
            }
        }
    };
}

same_values!(Boolean Integer Float Decimal Text Bytes Json Date Time Timestamp);

impl From<Rows> for sql::Rows {
    fn from(Rows { columns, rows }: Rows) -> Self {
        Self {
            columns,
            rows: rows.into_iter().map(|row| row.into_iter().map(Into::into).collect()).collect(),
        }
    }
}

impl From<&Table> for sql::Table {
    fn from(table: &Table) -> Self {
        let columns = table.columns.iter().cloned().map(Into::into).collect();
        let extensions = table.references.iter().map(|name| ("references".into(), name.clone())).collect();
        Self { columns, unique: table.unique.clone(), extensions }
    }
}

impl From<Column> for sql::Column {
    fn from(
        Column { name, kind, sql_type, nullable, required, generated, folding_collation, .. }: Column,
    ) -> Self {
        let kind = match kind {
            ColumnKind::Boolean => sql::ColumnKind::Boolean,
            ColumnKind::Integer => sql::ColumnKind::Integer,
            ColumnKind::Decimal { .. } => sql::ColumnKind::Decimal,
            ColumnKind::Float => sql::ColumnKind::Float,
            ColumnKind::Text => sql::ColumnKind::Text,
            ColumnKind::Bytes => sql::ColumnKind::Bytes,
            ColumnKind::Json => sql::ColumnKind::Json,
            ColumnKind::Date => sql::ColumnKind::Date,
            ColumnKind::Time => sql::ColumnKind::Time,
            ColumnKind::Timestamp { .. } => sql::ColumnKind::Timestamp,
            ColumnKind::Other => sql::ColumnKind::Other,
        };
        Self {
            name,
            kind,
            sql_type,
            nullable,
            required,
            generated,
            folding_collation,
            extensions: Vec::new(),
        }
    }
}
