//! Reads and writes `keylane_held`.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use keylane_core::held::{Failed, HeldId, Hold, Reason};
use keylane_core::sql::{Row, Value};
use keylane_core::text::clip;
use keylane_core::{Failure, Key, Message, Offset};

use crate::cells::{Cells, damaged};
use crate::error::{DbError, DbResult};
use crate::guard_rows::{MARK_COLUMNS, by_key, indexed, read_mark};
use crate::statement::Template;
use crate::{Connection, Registration};

const ID_COLUMNS: &str = "topic, kafka_partition, kafka_offset, record_index, fingerprint";
const MAX_ERROR_BYTES: usize = 4_000;
const PAGE_ROWS: usize = 500;

/// An open held record, without its message.
#[derive(Clone, Debug)]
pub struct HeldRow {
    /// Rises in the order that records were held.
    pub serial: i64,
    pub id: HeldId,
    pub key: Option<Key>,
    pub reason: Reason,
    pub error: String,
    pub held_at: Timestamp,
}

/// Which open records an operator means. The default is all.
#[derive(Clone, Debug, Default)]
pub struct HeldFilter {
    pub key: Option<Key>,
    pub reason: Option<Reason>,
}

impl Connection {
    /// The next page of a pipeline's open records, after the one whose serial is `after`.
    pub async fn held(
        &mut self,
        pipeline: &str,
        filter: &HeldFilter,
        after: i64,
    ) -> Result<Vec<HeldRow>, Failure> {
        if !self.has_tables().await? {
            return Ok(Vec::new());
        }
        let mut sql = format!(
            "SELECT id, {ID_COLUMNS}, whole_key, reason, error, held_at FROM keylane_held
             WHERE pipeline = ? AND state = 'open' AND id > ?"
        );
        let mut parameters = vec![pipeline.into(), after.into()];
        for (column, wanted) in [
            ("guard_key", filter.key.as_ref().map(indexed)),
            ("reason", filter.reason.map(|reason| reason.name().into())),
        ] {
            if let Some(wanted) = wanted {
                sql += &format!(" AND {column} = ?");
                parameters.push(wanted);
            }
        }
        let read = |mut cells: Cells| -> DbResult<HeldRow> {
            Ok(HeldRow {
                serial: cells.integer()?,
                id: read_id(&mut cells)?,
                key: cells.optional(Cells::bytes)?.map(|bytes| Key::from_bytes(&bytes)),
                reason: Reason::from_name(&cells.text()?).ok_or_else(|| damaged("reason"))?,
                error: cells.text()?,
                held_at: Timestamp::from_millisecond(cells.integer()?).map_err(|_| damaged("time"))?,
            })
        };
        let rows = self.query(&format!("{sql} ORDER BY id LIMIT {PAGE_ROWS}"), parameters).await?;
        Ok(rows.into_iter().map(Cells::new).map(read).collect::<DbResult<_>>()?)
    }

    /// How many of a pipeline's records await an operator.
    pub async fn count_held(&mut self, pipeline: &str) -> Result<u64, Failure> {
        self.connect().await?;
        let sql = "SELECT COUNT(*) FROM keylane_held WHERE pipeline = ? AND state = 'open'";
        let row = self.query(sql, vec![pipeline.into()]).await?.pop().unwrap_or_default();
        Ok(Cells::new(row).integer()?)
    }
}

/// The records held among the offsets of `messages`, each with whether that was in this epoch.
pub(crate) async fn among(
    connection: &mut Connection,
    pipeline: &Registration,
    messages: &[&Message],
) -> DbResult<Vec<(HeldId, bool)>> {
    let mut spans: BTreeMap<(&str, i32), (Offset, Offset)> = BTreeMap::new();
    for Message { log, offset, .. } in messages {
        let span = spans.entry((&log.topic, log.partition)).or_insert((*offset, *offset));
        *span = (span.0.min(*offset), span.1.max(*offset));
    }
    let span = |((topic, partition), (low, high)): ((&str, i32), (Offset, Offset))| {
        vec![
            pipeline.name.as_str().into(),
            topic.into(),
            i64::from(partition).into(),
            low.0.into(),
            high.0.into(),
        ]
    };
    let head = format!("SELECT epoch_id = ?, {ID_COLUMNS} FROM keylane_held {} WHERE ", by_place(connection));
    let row = "(pipeline = ? AND topic = ? AND kafka_partition = ? AND kafka_offset BETWEEN ? AND ?)";
    let template = Template::new(head, row, " OR ").leading(vec![pipeline.epoch_id()]);
    let rows = connection.for_rows(&template, spans.into_iter().map(span).collect()).await?;
    let read = |mut cells: Cells| {
        let current = cells.integer::<i64>()? != 0;
        Ok((read_id(&mut cells)?, current))
    };
    rows.into_iter().map(Cells::new).map(read).collect()
}

/// The open `failed` records of `keys`.
pub(crate) async fn failed(
    connection: &mut Connection,
    pipeline: &Registration,
    keys: &[&Key],
) -> DbResult<HashMap<Key, Vec<Failed>>> {
    let head = format!(
        "SELECT guard_key, {ID_COLUMNS}, {MARK_COLUMNS} FROM keylane_held
         WHERE epoch_id = ? AND state = 'open' AND reason = 'failed' AND guard_key IN ("
    );
    let template = Template::new(head, "?", ",").tail(") ORDER BY id").leading(vec![pipeline.epoch_id()]);
    let mut failed: HashMap<Key, Vec<Failed>> = HashMap::new();
    for (key, mut cells) in by_key(connection, &template, keys).await? {
        let id = read_id(&mut cells)?;
        let mark = read_mark(&mut cells)?.ok_or_else(|| damaged("version"))?;
        failed.entry(key).or_default().push(Failed { id, mark });
    }
    Ok(failed)
}

/// A plain INSERT, so that of two instances that hold one record, one is judged again.
pub(crate) async fn hold(
    connection: &mut Connection,
    pipeline: &Registration,
    holds: &[Hold],
) -> DbResult<()> {
    let head = format!(
        "INSERT INTO keylane_held (pipeline, {ID_COLUMNS}, epoch_id, state, reason, error, held_at, guard_key,
         whole_key, version, content, log_id, kafka_time, kafka_key, kafka_value, kafka_headers)"
    );
    let now = Timestamp::now().as_millisecond();
    let row = |Hold { record, key, reason, error, mark }: &Hold| {
        let message = &record.message;
        let mut row = id_row(pipeline, &HeldId::of(record));
        row.extend([
            pipeline.epoch_id(),
            "open".into(),
            reason.name().into(),
            Value::Text(clip(error, MAX_ERROR_BYTES)),
            now.into(),
            key.as_ref().map(indexed).into(),
            key.as_ref().map(Key::as_bytes).into(),
            mark.as_ref().map(|mark| Value::Bytes(mark.version.encode())).into(),
            mark.as_ref().and_then(|mark| mark.content).map(|content| Value::Bytes(content.0.into())).into(),
            message.log.id.0.into(),
            message.timestamp.into(),
            message.key.as_deref().into(),
            message.value.as_deref().into(),
            Value::Bytes(encode_headers(message)),
        ]);
        row
    };
    let result = connection.for_rows(&Template::values(&head, 20), holds.iter().map(row).collect()).await;
    result
        .map(drop)
        .map_err(|DbError { kind, message }| kind.error(format!("can't hold a record: {message}")))
}

/// Closes rows and drops their messages. The rows stay, so that a replay doesn't hold them again.
pub(crate) async fn release(
    connection: &mut Connection,
    pipeline: &Registration,
    ids: &[HeldId],
) -> DbResult<()> {
    let head = format!(
        "UPDATE keylane_held {} SET state = 'released', kafka_key = NULL, kafka_value = NULL, kafka_headers = NULL",
        by_place(connection)
    );
    for_ids(connection, pipeline, &head, ids).await
}

pub(crate) async fn remove(
    connection: &mut Connection,
    pipeline: &Registration,
    ids: &[HeldId],
) -> DbResult<()> {
    for_ids(connection, pipeline, "DELETE FROM keylane_held", ids).await
}

async fn for_ids(
    connection: &mut Connection,
    pipeline: &Registration,
    head: &str,
    ids: &[HeldId],
) -> DbResult<()> {
    let row = "(pipeline = ? AND topic = ? AND kafka_partition = ? AND kafka_offset = ? AND record_index = ? AND fingerprint = ?)";
    let template = Template::new(format!("{head} WHERE "), row, " OR ");
    connection.for_rows(&template, ids.iter().map(|id| id_row(pipeline, id)).collect()).await.map(drop)
}

fn by_place(connection: &Connection) -> &'static str {
    connection.dialect().mysql_only("FORCE INDEX (by_place)")
}

/// The pipeline, then [`ID_COLUMNS`].
fn id_row(pipeline: &Registration, id: &HeldId) -> Row {
    vec![
        pipeline.name.as_str().into(),
        id.topic.as_str().into(),
        i64::from(id.partition).into(),
        id.offset.0.into(),
        i64::from(id.index).into(),
        id.fingerprint.as_slice().into(),
    ]
}

fn read_id(cells: &mut Cells) -> DbResult<HeldId> {
    Ok(HeldId {
        topic: cells.text()?,
        partition: cells.integer()?,
        offset: Offset(cells.integer()?),
        index: cells.integer()?,
        fingerprint: cells.array()?,
    })
}

/// A JSON array of names and values in hex, since either may be any bytes.
fn encode_headers(message: &Message) -> Vec<u8> {
    let pairs = message
        .headers
        .iter()
        .map(|header| vec![Some(hex::encode(&header.name)), header.value.as_ref().map(hex::encode)]);
    pairs.collect::<serde_json::Value>().to_string().into_bytes()
}
