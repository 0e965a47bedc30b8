//! Saves the guard's writes in `keylane_held`.

use std::sync::LazyLock;

use keylane_core::Key;
use keylane_core::guard::held::{
    HeldRowUpdate, NewHeldRow, QueuePosition, Reason, RecordAddress, RowId, State,
};
use keylane_core::guard::{BEHIND, Writes};
use keylane_core::sql::{Row, Value};
use keylane_core::text::clip;

use super::guard_rows::{guard_key, key_rows};
use super::held_columns::{STATUS_COLUMNS, encode_headers, id_rows, status_values};
use super::{GuardStore, Registration};
use crate::error::DbResult;
use crate::session::{BulkSql, Clause, Template};

const MAX_ERROR_BYTES: usize = 4_000;

/// `[id, STATUS_COLUMNS, guard_key, whole_key, error]`. A NULL error leaves the stored error as it is.
///
/// Released rows are left alone. An invalid record has no guard row to lock, so another instance may have released
/// its row since it was read.
static UPDATE: LazyLock<BulkSql> = LazyLock::new(|| {
    let when_id = |index| Clause { sql: "WHEN ? THEN ?".into(), indexes: vec![0, index] };
    let columns = [&STATUS_COLUMNS[..], &["guard_key", "whole_key"]].concat();
    let mut template = Template::on_own_table("UPDATE keylane_held SET");
    for (index, column) in (1..).zip(&columns) {
        // The ELSE is never reached. It gives the CASE a type when all of its results are NULL.
        template = template
            .then(&format!(" {column} = CASE id "))
            .each_row(when_id(index), " ")
            .then(&format!(" ELSE {column} END,"));
    }
    template
        .then(" error = COALESCE(CASE id ")
        .each_row(when_id(columns.len() + 1), " ")
        .then(" END, error) WHERE state <> 'released' AND id IN (")
        .each_row(Clause { sql: "?".into(), indexes: vec![0] }, ",")
        .then(")")
        .into()
});

pub(super) async fn write(
    store: &mut GuardStore<'_>,
    pipeline: &Registration,
    writes: &Writes,
) -> DbResult<()> {
    relabel(store, pipeline, &writes.relabelled).await?;
    update(store, &writes.held_updates).await?;
    delete(store, writes.held_deletes.clone()).await?;
    let inserted = insert(store, pipeline, writes).await;
    inserted.map_err(|error| error.kind.error(format!("can't hold a record: {}", error.message)))
}

/// Changes the rows of each queue from `early` to `waiting`, or back.
async fn relabel(
    store: &mut GuardStore<'_>,
    pipeline: &Registration,
    queues: &[(Key, Reason)],
) -> DbResult<()> {
    if queues.is_empty() {
        return Ok(());
    }
    for (from, to) in [(Reason::Early, Reason::Waiting), (Reason::Waiting, Reason::Early)] {
        let after = QueuePosition::Forced.to_column();
        let shared = [to.name().into(), BEHIND.into(), pipeline.epoch_id(), after.into(), from.name().into()];
        let keys = key_rows(queues.iter().filter(|(_, reason)| *reason == to).map(|(key, _)| key));
        store.session.for_rows(&store.sql.relabel_queues, &shared, keys).await?;
    }
    Ok(())
}

async fn update(store: &mut GuardStore<'_>, updates: &[HeldRowUpdate]) -> DbResult<()> {
    let values = |update: &HeldRowUpdate| {
        let mut row: Row = vec![update.row.0.into()];
        row.extend(status_values(&update.columns));
        row.extend(key_values(update.key.as_ref()));
        row.push(update.error.as_deref().map(error_value).into());
        row
    };
    store.session.for_rows(&UPDATE, &[], updates.iter().map(values).collect()).await?;

    let released = updates.iter().filter(|update| update.columns.state == State::Released);
    let ids = id_rows(released.map(|update| update.row));
    store.session.for_rows(&store.sql.delete_messages, &[], ids).await.map(drop)
}

pub(super) async fn delete(store: &mut GuardStore<'_>, ids: Vec<RowId>) -> DbResult<()> {
    store.session.for_rows(&store.sql.delete_held, &[], id_rows(ids)).await.map(drop)
}

/// If two instances hold the same record, this plain INSERT fails for one of them, and its batch is judged again.
async fn insert(store: &mut GuardStore<'_>, pipeline: &Registration, writes: &Writes) -> DbResult<()> {
    let values = |NewHeldRow { record, key, error, columns }: &NewHeldRow| {
        let message = &record.message;
        let address = RecordAddress::of(record);
        let stored_message = Some(message).filter(|_| columns.state != State::Released);
        let mut row: Row = vec![
            pipeline.name.as_str().into(),
            pipeline.epoch_id(),
            Value::Text(address.topic),
            i64::from(address.partition).into(),
            address.offset.0.into(),
            i64::from(address.index).into(),
            address.fingerprint.as_slice().into(),
            error_value(error),
            writes.now.into(),
            message.log.id.0.into(),
            message.timestamp.into(),
            stored_message.and_then(|message| message.key.as_deref()).into(),
            stored_message.and_then(|message| message.value.as_deref()).into(),
            stored_message.map(|message| Value::Bytes(encode_headers(&message.headers))).into(),
            stored_message.map_or(0, |message| message.size() as i64).into(),
        ];
        row.extend(key_values(key.as_ref()));
        row.extend(status_values(columns));
        row
    };
    let rows = writes.held_inserts.iter().map(values).collect();
    store.session.for_rows(&store.sql.insert_held, &[], rows).await.map(drop)
}

/// Some databases can't store a NUL in text.
fn error_value(error: &str) -> Value {
    Value::Text(clip(error, MAX_ERROR_BYTES).replace('\0', "\\0"))
}

/// The values of `guard_key` and `whole_key`.
fn key_values(key: Option<&Key>) -> [Value; 2] {
    [key.map(guard_key).into(), key.map(Key::as_bytes).into()]
}
