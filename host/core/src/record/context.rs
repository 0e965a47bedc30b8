//! What a format knows about a record in addition to its value.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use keylane_syntax::selector::Selector;

use crate::Message;
use crate::record::position::SourcePosition;
use crate::value::types::Type;
pub use crate::value::types::Types;

/// With Debezium's `delete.tombstone.handling.mode=rewrite`, a delete is the old row with this field.
pub const DELETE_FLAG: &str = "__deleted";

/// A shared context's `added_bytes` is rounded up to a multiple of this, so that records of similar sizes have equal ones.
const ADDED_BYTES_STEP: usize = 256;

thread_local! {
    /// The context that [`Context::into_shared`] gives to the next record, if that record has an equal one.
    static LAST_SHARED: RefCell<Arc<Context>> = RefCell::default();
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Context {
    /// The Kafka key as JSON, or the error from decoding it. `None` means that the key is used as raw bytes.
    pub key: Option<Result<Bytes, String>>,
    /// The types of the Kafka key's fields.
    pub key_types: Types,
    pub types: Types,
    /// The columns of the source's primary key, in the source's order. Empty unless the plugin creates tables.
    pub key_columns: Vec<String>,
    /// The row before the change, as JSON.
    pub before: Option<Bytes>,
    /// The columns of `before`, or of a flagged delete's row, that the connector may have filled with default values.
    pub placeholders: Placeholders,
    pub source: Option<Source>,
    /// `None` unless a selector reads it.
    pub envelope: Option<Arc<Envelope>>,
    pub weakness: Option<Weakness>,
    /// What happened to the row, if the format says.
    pub operation: Option<SourceOperation>,
    /// When the source made the change, in milliseconds since 1970.
    pub changed_at: Option<i64>,
    /// The source table has no primary key, so the record adds an entry to a log of that table's changes.
    pub is_change_log: bool,
    /// The source has deleted the row, and the plugin only marks it as deleted. The record may still be an upsert.
    pub is_soft_delete: bool,
    /// The change may follow a soft delete that is held, and have a version that has started over with a new row.
    pub may_restart_version: bool,
    /// Whether the change gives its key a row: an insert, or an update that moves a row there.
    pub creates: bool,
    /// The filter may have dropped the change before this one.
    pub may_follow_filtered: bool,
    /// The row is from a flattened change stream, and has a `__deleted` field.
    pub has_delete_flag: bool,
    /// The `__deleted` field is true.
    pub flagged_deleted: bool,
    /// The filter can't tell whether this flagged row is wanted, and a target might store it. So the row is applied
    /// only if the guard already knows its key.
    pub ignore_if_key_is_new: bool,
    /// The connector has left out values that an earlier change of the row has, such as unchanged TOASTed values.
    pub is_partial: bool,
    /// Why the record must not be applied. The guard holds it as `invalid`, unless it is stale or a duplicate.
    pub invalid_reason: Option<Box<str>>,
    /// The memory that decoding has used in addition to the message itself, in bytes.
    pub added_bytes: usize,
    /// `None` if the pipeline has no steps. Otherwise the fields above describe the record after the steps.
    pub transformed: Option<Box<Transformed>>,
}

/// The whole of a Debezium event.
#[derive(Debug, PartialEq)]
pub struct Envelope {
    pub json: Bytes,
    pub types: Types,
}

/// What the steps have made of a record, and what must be remembered from before them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transformed {
    /// Why a step has failed. The guard holds the record as `failed`, as if its plugin had rejected it.
    pub failure: Option<Box<str>>,
    /// The topic, if a step has routed it.
    pub topic: Option<Arc<str>>,
    pub sent_types: Types,
    /// Digests are taken before the steps, so only this before-image can be compared with one.
    pub sent_before: Option<Bytes>,
    /// For a delete, the Kafka key's fields after the steps, as JSON.
    pub key_fields: Option<Bytes>,
    /// The columns and values of `source.key` for the plugin, if a step has changed one.
    pub primary_key: Option<Vec<(String, String)>>,
    /// The row's `__deleted` has another name now, so it is a column like any other.
    pub renames_delete_flag: bool,
    /// The nulls that `flatten` has left whole, because no schema says whether they stand for objects. Each is the
    /// field's name, and the start of the names that its own fields would have.
    pub null_objects: Vec<(String, String)>,
}

/// The values of the selector `source.operation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum SourceOperation {
    Create,
    Update,
    Snapshot,
    /// One of the three above, in a format that doesn't say which.
    Upsert,
    Delete,
    Truncate,
}

impl SourceOperation {
    pub const NAMES: &[&str] = <Self as strum::VariantNames>::VARIANTS;

    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Context {
    /// A context with no key and no source usually has only types, and so equals the previous record's. Sharing it
    /// saves a cache miss at each later stage of the record's path.
    pub(crate) fn into_shared(mut self) -> Arc<Self> {
        if self.key.is_some() || self.source.is_some() {
            return Arc::new(self);
        }
        self.added_bytes = self.added_bytes.next_multiple_of(ADDED_BYTES_STEP);
        LAST_SHARED.with_borrow_mut(|last| {
            if **last != self {
                *last = Arc::new(self);
            }
            Arc::clone(last)
        })
    }

    /// The types that the format gave. A step may add types to a value that has no schema.
    pub fn sent_types(&self) -> &Types {
        self.transformed.as_ref().map_or(&self.types, |transformed| &transformed.sent_types)
    }

    /// See [`Transformed::null_objects`].
    pub fn null_objects(&self) -> &[(String, String)] {
        self.transformed.as_ref().map_or(&[], |transformed| &transformed.null_objects)
    }

    pub(crate) fn sent_before(&self) -> Option<&Bytes> {
        self.transformed.as_ref().map_or(&self.before, |transformed| &transformed.sent_before).as_ref()
    }

    /// The message's topic, or the name that a step has routed it to.
    pub fn topic<'a>(context: Option<&'a Self>, message: &'a Message) -> &'a str {
        context
            .and_then(|context| context.transformed.as_ref()?.topic.as_deref())
            .unwrap_or(&message.log.topic)
    }

    /// When the source made the change or, if the format doesn't say, the message's timestamp.
    pub fn time_of_change(&self, message: &Message) -> Option<Timestamp> {
        Timestamp::from_millisecond(self.changed_at.or(message.timestamp)?).ok()
    }

    /// The type of what `selector` reads. If the Kafka key has no schema, each of its fields has the type of the value's
    /// field of the same name.
    pub fn type_of(&self, selector: &Selector) -> Option<Type> {
        match (selector, &self.key_types) {
            (Selector::Key(path), types @ Types::Logical(..)) => types.type_at(path),
            (Selector::Key(path), _) if path.is_empty() => None,
            (Selector::Key(path), _) => self.sent_types().type_at(path),
            (Selector::Value(path), _) => self.types.type_at(path),
            (Selector::Envelope(path), _) => self.envelope.as_ref()?.types.type_at(path),
            _ => None,
        }
    }
}

/// Under its default replica identity, PostgreSQL logs only the primary key of a row's old state. Debezium fills
/// the other columns with null, zero or their defaults, and doesn't say that it has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placeholders {
    /// The columns outside the primary key that have such a value.
    pub columns: Vec<String>,
    /// Whether all columns outside the primary key have such a value. If not, the source logs more than the key.
    pub fill_the_row: bool,
}

/// The table that a row was captured from. An error in a field says how to make the producer send it.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub database: Option<String>,
    pub schema: Option<String>,
    pub table: String,
    /// The primary key's columns sorted by name, each with its canonical text.
    pub key: Result<Vec<(String, String)>, Cow<'static, str>>,
    pub position: Result<SourcePosition, &'static str>,
    /// When the connector sent the change, in milliseconds since 1970. Unlike Kafka's timestamp, this stays
    /// the same when a topic is copied.
    pub sent: Option<i64>,
}

/// A way in which a connector's positions can give the wrong order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weakness {
    /// Rows are numbered from zero in each event, and all events of a compressed transaction share one byte position.
    RowNumbersRestart,
    /// A position does not identify its server, so after a failover the new server's log looks like the old log.
    ServerUnknown,
}

impl Source {
    /// The text of `source.key`, such as `shop.orders:7` or `shop.lines:["7","2"]`. It includes the table, so that
    /// rows of two tables never have the same key.
    pub(crate) fn name_row(&self, key: &[(String, String)]) -> String {
        let mut text = String::with_capacity(64);
        for name in [&self.database, &self.schema].into_iter().flatten().chain([&self.table]) {
            match name.contains(['.', ':', '"']) {
                true => text += &serde_json::Value::from(name.as_str()).to_string(),
                false => text += name,
            }
            text.push('.');
        }
        text.pop();
        text.push(':');
        match key {
            [(_, only)] => text + only,
            parts => {
                text + &parts.iter().map(|(_, part)| part.as_str()).collect::<serde_json::Value>().to_string()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_of_rows_never_change_and_never_collide() {
        let name = |database: &str, table: &str, key: &[&str]| {
            let database = Some(database.to_owned());
            let table = table.to_owned();
            let source =
                Source { database, schema: None, table, key: Ok(vec![]), position: Err(""), sent: None };
            source.name_row(&key.iter().map(|part| (String::new(), part.to_string())).collect::<Vec<_>>())
        };
        assert_eq!(name("shop", "orders", &["7"]), "shop.orders:7");
        assert_eq!(name("shop", "lines", &["7", "a\""]), r#"shop.lines:["7","a\""]"#);
        assert_eq!(name("shop", "a:b", &["c"]), r#"shop."a:b":c"#);
        assert_ne!(name("a.b", "c", &["1"]), name("a", "b.c", &["1"]));
    }
}
