//! Converts between the columns of `keylane_held` and the guard's types.

use keylane_core::guard::held::{
    HeldColumns, Owner, QueuePosition, Reason, RecordAddress, Request, RowId, State, StoredHeldRow,
};
use keylane_core::guard::{AppliedChange, AppliedVersion, Receipt};
use keylane_core::record::content::Content;
use keylane_core::record::message::Header;
use keylane_core::sql::{Row, Value};
use keylane_core::{LogId, Offset, Version};

use crate::error::DbResult;
use crate::session::{Cells, damaged};

/// The columns for which [`status_values`] gives values.
pub(super) const STATUS_COLUMNS: [&str; 9] =
    ["state", "reason", "turn", "due_at", "owner", "request", "receipt", "version", "content"];

/// The applied version's log, offset and timestamp are those of the message, so they are not among these values.
pub(super) fn status_values(columns: &HeldColumns) -> [Value; 9] {
    let version = columns.version.as_ref();
    let content = version.and_then(|version| version.change.content_column());
    [
        columns.state.name().into(),
        columns.reason.name().into(),
        columns.queue_position.map(QueuePosition::to_column).into(),
        columns.due_at.into(),
        columns.owner.map(|owner| owner.0).into(),
        columns.request.map(Request::name).into(),
        columns.receipt.map(|receipt| Value::Bytes(receipt.0.into())).into(),
        version.map(|version| Value::Bytes(version.version.encode())).into(),
        content.map(|content| Value::Bytes(content.0.into())).into(),
    ]
}

/// Reads the columns `sql::STORED_ROW`, which must be the last columns of the result.
pub(super) fn read_stored_row(cells: &mut Cells) -> DbResult<StoredHeldRow> {
    Ok(StoredHeldRow {
        row: RowId(cells.integer()?),
        address: read_address(cells)?,
        columns: HeldColumns {
            state: cells.named(State::from_name)?,
            reason: cells.named(Reason::from_name)?,
            queue_position: cells.optional(Cells::integer)?.map(QueuePosition::from_column),
            due_at: cells.optional(Cells::integer)?,
            owner: cells.optional(Cells::integer)?.map(Owner),
            request: cells.optional(|cells| cells.named(Request::from_name))?,
            receipt: cells.optional(Cells::array)?.map(Receipt),
            version: cells.optional(read_version)?,
        },
    })
}

fn read_version(cells: &mut Cells) -> DbResult<AppliedVersion> {
    Ok(AppliedVersion {
        version: Version::decode(&cells.bytes()?).ok_or_else(|| damaged("version"))?,
        // A held row doesn't store the kind of a delete. The guard learns it from the record itself.
        change: AppliedChange::from_columns(cells.optional(Cells::array)?.map(Content), false, false),
        log: LogId(cells.integer()?),
        offset: Offset(cells.integer()?),
        timestamp: cells.optional(Cells::integer)?,
    })
}

/// Reads `topic, kafka_partition, kafka_offset, record_index, fingerprint`.
pub(super) fn read_address(cells: &mut Cells) -> DbResult<RecordAddress> {
    Ok(RecordAddress {
        topic: cells.text()?,
        partition: cells.integer()?,
        offset: Offset(cells.integer()?),
        index: cells.integer()?,
        fingerprint: cells.array()?,
    })
}

/// One row of parameters for each id.
pub(super) fn id_rows(ids: impl IntoIterator<Item = RowId>) -> Vec<Row> {
    ids.into_iter().map(|id| vec![id.0.into()]).collect()
}

/// A JSON array of `[name, value]` pairs. Both are in hex, because they may be any bytes.
pub(super) fn encode_headers(headers: &[Header]) -> Vec<u8> {
    let pairs = headers
        .iter()
        .map(|header| vec![Some(hex::encode(&header.name)), header.value.as_ref().map(hex::encode)]);
    pairs.collect::<serde_json::Value>().to_string().into_bytes()
}

pub(super) fn decode_headers(json: &[u8]) -> DbResult<Vec<Header>> {
    let pairs: Vec<(&str, Option<&str>)> = serde_json::from_slice(json).map_err(|_| damaged("header"))?;
    let bytes = |text| hex::decode(text).map(Into::into).map_err(|_| damaged("header"));
    pairs
        .into_iter()
        .map(|(name, value)| Ok(Header { name: bytes(name)?, value: value.map(bytes).transpose()? }))
        .collect()
}
