//! `keylane_held`: how its columns are read and written. Each module here is one user of it.

mod operator;
pub(crate) mod snapshot;
mod summary;
mod sweep;
pub(crate) mod write;

use keylane_core::guard::held::{
    HeldColumns, Owner, QueuePosition, Reason, RecordAddress, Request, RowId, State, StoredHeldRow,
};
pub use keylane_core::guard::operator::Order;
use keylane_core::guard::{AppliedChange, AppliedVersion, Receipt};
use keylane_core::record::content::Content;
use keylane_core::record::message::Header;
use keylane_core::sql::{Row, Value};
use keylane_core::{Key, LogId, Offset, Version};
pub use operator::{HeldFilter, HeldRow};
pub use summary::{HeldSummary, KeyState};

use crate::cells::{Cells, damaged};
use crate::error::DbResult;
use crate::guard_rows::indexed;
use crate::statement::Template;
use crate::{Connection, Registration};

const DELIVERY_COLUMNS: &str = "topic, kafka_partition, kafka_offset, record_index, fingerprint";

/// What [`standing_values`] gives. The rest of a mark is the message's own.
const STANDING_COLUMNS: [&str; 9] =
    ["state", "reason", "turn", "due_at", "owner", "request", "receipt", "version", "content"];

const DROP_MESSAGE: &str = "kafka_key = NULL, kafka_value = NULL, kafka_headers = NULL, message_bytes = 0";

/// Each key's part of a statement is planned on its own, and SQLite takes only so many.
const QUEUES_PER_STATEMENT: usize = 128;

/// What [`read_kept`] reads.
fn kept_columns() -> String {
    format!("id, {DELIVERY_COLUMNS}, {}, log_id, kafka_offset, kafka_time", STANDING_COLUMNS.join(", "))
}

fn read_kept(cells: &mut Cells) -> DbResult<StoredHeldRow> {
    let (row, address) = (RowId(cells.integer()?), read_address(cells)?);
    let status = HeldColumns {
        state: cells.named(State::from_name)?,
        reason: cells.named(Reason::from_name)?,
        queue_position: cells.optional(Cells::integer)?.map(QueuePosition::from_column),
        due_at: cells.optional(Cells::integer)?,
        owner: cells.optional(Cells::integer)?.map(Owner),
        request: cells.optional(|cells| cells.named(Request::from_name))?,
        receipt: cells.optional(Cells::array)?.map(Receipt),
        version: read_mark(cells)?,
    };
    Ok(StoredHeldRow { row, address, columns: status })
}

/// Its columns come last in a row.
fn read_mark(cells: &mut Cells) -> DbResult<Option<AppliedVersion>> {
    cells.optional(|cells| {
        Ok(AppliedVersion {
            version: Version::decode(&cells.bytes()?).ok_or_else(|| damaged("version"))?,
            // The guard learns the two flags from the record itself.
            change: AppliedChange::from_columns(cells.optional(Cells::array)?.map(Content), false, false),
            log: LogId(cells.integer()?),
            offset: Offset(cells.integer()?),
            timestamp: cells.optional(Cells::integer)?,
        })
    })
}

fn standing_values(status: &HeldColumns) -> [Value; 9] {
    let mark = status.version.as_ref();
    [
        status.state.name().into(),
        status.reason.name().into(),
        status.queue_position.map(QueuePosition::to_column).into(),
        status.due_at.into(),
        status.owner.map(|owner| owner.0).into(),
        status.request.map(Request::name).into(),
        status.receipt.map(|receipt| Value::Bytes(receipt.0.into())).into(),
        mark.map(|mark| Value::Bytes(mark.version.encode())).into(),
        mark.and_then(|mark| mark.change.content_column())
            .map(|content| Value::Bytes(content.0.into()))
            .into(),
    ]
}

fn read_address(cells: &mut Cells) -> DbResult<RecordAddress> {
    Ok(RecordAddress {
        topic: cells.text()?,
        partition: cells.integer()?,
        offset: Offset(cells.integer()?),
        index: cells.integer()?,
        fingerprint: cells.array()?,
    })
}

/// `columns` of the first rows of each key's queue, so many of each.
async fn queue_fronts(
    connection: &mut Connection,
    pipeline: &Registration,
    columns: &str,
    wanted: &[(&Key, usize)],
) -> DbResult<Vec<Row>> {
    let front = format!(
        "{}(SELECT {columns} FROM keylane_held {} WHERE epoch_id = ? AND guard_key = ? AND turn IS NOT NULL
         ORDER BY turn, id LIMIT ?)",
        connection.dialect().before_subquery(),
        connection.dialect().index("by_turn"),
    );
    let (template, mut rows) = (Template::new("", front, " UNION ALL "), Vec::new());
    for keys in wanted.chunks(QUEUES_PER_STATEMENT) {
        let row =
            |(key, count): &(&Key, usize)| vec![pipeline.epoch_id(), indexed(key), (*count as i64).into()];
        rows.extend(connection.for_rows(&template, keys.iter().map(row).collect()).await?);
    }
    Ok(rows)
}

/// `head`, which ends in `id IN (`, for these rows.
fn by_ids(head: String, rows: impl IntoIterator<Item = RowId>) -> (Template, Vec<Row>) {
    (Template::list(head), rows.into_iter().map(|row| vec![row.0.into()]).collect())
}

/// A JSON array of names and values in hex, since either may be any bytes.
fn encode_headers(headers: &[Header]) -> Vec<u8> {
    let pairs = headers
        .iter()
        .map(|header| vec![Some(hex::encode(&header.name)), header.value.as_ref().map(hex::encode)]);
    pairs.collect::<serde_json::Value>().to_string().into_bytes()
}

fn decode_headers(json: &[u8]) -> DbResult<Vec<Header>> {
    let pairs: Vec<(&str, Option<&str>)> = serde_json::from_slice(json).map_err(|_| damaged("header"))?;
    let bytes = |text| hex::decode(text).map(Into::into).map_err(|_| damaged("header"));
    pairs
        .into_iter()
        .map(|(name, value)| Ok(Header { name: bytes(name)?, value: value.map(bytes).transpose()? }))
        .collect()
}
