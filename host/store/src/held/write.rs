//! Writes the guard's verdicts on held rows.

use keylane_core::Key;
use keylane_core::guard::held::{
    HeldRowUpdate, NewHeldRow, QueuePosition, Reason, RecordAddress, RowId, State,
};
use keylane_core::guard::{BEHIND, Writes};
use keylane_core::sql::{Row, Value};
use keylane_core::text::clip;

use super::{DELIVERY_COLUMNS, DROP_MESSAGE, STANDING_COLUMNS, by_ids, encode_headers, standing_values};
use crate::error::{DbError, DbResult};
use crate::guard_rows::indexed;
use crate::statement::{Clause, Template};
use crate::{Connection, Registration};

const MAX_ERROR_BYTES: usize = 4_000;

pub(crate) async fn all(
    connection: &mut Connection,
    pipeline: &Registration,
    writes: &Writes,
) -> DbResult<()> {
    relabel(connection, pipeline, &writes.relabelled).await?;
    amend(connection, &writes.amended).await?;
    delete(connection, writes.deleted.clone()).await?;
    let held = hold(connection, pipeline, writes).await;
    held.map_err(|DbError { kind, message }| kind.error(format!("can't hold a record: {message}")))
}

async fn relabel(
    connection: &mut Connection,
    pipeline: &Registration,
    queues: &[(Key, Reason)],
) -> DbResult<()> {
    for (from, to) in [(Reason::Early, Reason::Waiting), (Reason::Waiting, Reason::Early)] {
        let head = format!(
            "UPDATE keylane_held {} SET reason = ?, error = ?
             WHERE epoch_id = ? AND turn > ? AND state = 'open' AND reason = ? AND guard_key IN (",
            connection.dialect().index("by_turn")
        );
        let leading = vec![
            to.name().into(),
            BEHIND.into(),
            pipeline.epoch_id(),
            QueuePosition::Forced.to_column().into(),
            from.name().into(),
        ];
        let keys = queues.iter().filter(|(_, reason)| *reason == to).map(|(key, _)| vec![indexed(key)]);
        connection.for_rows(&Template::list(head).leading(leading), keys.collect()).await?;
    }
    Ok(())
}

/// An invalid record has no guard row to lock, so another instance may have released its row meanwhile.
async fn amend(connection: &mut Connection, amendments: &[HeldRowUpdate]) -> DbResult<()> {
    if amendments.is_empty() {
        return Ok(());
    }
    let (mut template, mut before) = (Template::default(), "UPDATE keylane_held SET".to_owned());
    for (place, column) in (1..).zip(STANDING_COLUMNS.into_iter().chain(["guard_key", "whole_key"])) {
        template = template.section(format!("{before} {column} = CASE id "), when(place), " ");
        // The ELSE is never reached. It gives a type to a CASE of NULLs.
        before = format!(" ELSE {column} END,");
    }
    let template = template
        .section(before + " error = COALESCE(CASE id ", when(STANDING_COLUMNS.len() + 3), " ")
        .section(
            " END, error) WHERE state <> 'released' AND id IN (",
            Clause { sql: "?".into(), places: vec![0] },
            ",",
        )
        .tail(")");
    let row = |HeldRowUpdate { row, key, error, columns: status }: &HeldRowUpdate| -> Row {
        let error = error.as_deref().map(error_value).into();
        [row.0.into()]
            .into_iter()
            .chain(standing_values(status))
            .chain(key_values(key.as_ref()))
            .chain([error])
            .collect()
    };
    connection.for_rows(&template, amendments.iter().map(row).collect()).await?;

    let released = amendments.iter().filter(|change| change.columns.state == State::Released);
    let head = format!("UPDATE keylane_held SET {DROP_MESSAGE} WHERE id IN (");
    let (template, rows) = by_ids(head, released.map(|change| change.row));
    connection.for_rows(&template, rows).await.map(drop)
}

fn when(place: usize) -> Clause {
    Clause { sql: "WHEN ? THEN ?".into(), places: vec![0, place] }
}

/// PostgreSQL's text can't hold a NUL.
fn error_value(error: &str) -> Value {
    Value::Text(clip(error, MAX_ERROR_BYTES).replace('\0', "\\0"))
}

fn key_values(key: Option<&Key>) -> [Value; 2] {
    [key.map(indexed).into(), key.map(Key::as_bytes).into()]
}

pub(super) async fn delete(connection: &mut Connection, rows: Vec<RowId>) -> DbResult<()> {
    let head = connection.dialect().delete_by_primary_key("keylane_held") + " WHERE id IN (";
    let (template, rows) = by_ids(head, rows);
    connection.for_rows(&template, rows).await.map(drop)
}

/// A plain INSERT, so that of two instances that hold one record, one is judged again.
async fn hold(connection: &mut Connection, pipeline: &Registration, writes: &Writes) -> DbResult<()> {
    let row = |NewHeldRow { record, key, error, columns: status }: &NewHeldRow| {
        let (message, address) = (&record.message, RecordAddress::of(record));
        let kept = Some(message).filter(|_| status.state != State::Released);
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
            kept.and_then(|message| message.key.as_deref()).into(),
            kept.and_then(|message| message.value.as_deref()).into(),
            kept.map(|message| Value::Bytes(encode_headers(&message.headers))).into(),
            kept.map_or(0, |message| message.size() as i64).into(),
        ];
        row.extend(key_values(key.as_ref()).into_iter().chain(standing_values(status)));
        row
    };
    let rows: Vec<Row> = writes.holds.iter().map(row).collect();
    let head = format!(
        "INSERT INTO keylane_held (pipeline, epoch_id, {DELIVERY_COLUMNS}, error, held_at, log_id, kafka_time,
         kafka_key, kafka_value, kafka_headers, message_bytes, guard_key, whole_key, {})",
        STANDING_COLUMNS.join(", ")
    );
    connection.for_rows(&Template::values(&head, rows.first().map_or(0, Vec::len)), rows).await.map(drop)
}
