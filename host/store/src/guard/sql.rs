//! The statements on keylane's own tables that each database writes itself.
//!
//! These tables fill and empty too fast for a database's statistics. So a statement that names an index must use
//! that index, by a hint if the database has hints. `docs/internals/storage.md` explains the columns.

use async_trait::async_trait;
use keylane_core::guard::held::Reason;

use crate::error::DbResult;
use crate::session::{BulkSql, Session};

/// All columns of `keylane_guard`.
pub(crate) const GUARD_COLUMNS: &str = "epoch_id, guard_key, version, details";

/// All columns of `keylane_receipts`.
pub(crate) const RECEIPT_COLUMNS: &str = "epoch_id, guard_key, receipt, written_at, version, details";

/// All columns of `keylane_offsets`.
pub(crate) const OFFSET_COLUMNS: &str = "pipeline, consumer_group, topic, partition_number, topic_id, \
    next_offset, leader_epoch, epoch_id, reset_number";

/// The columns of `keylane_held` that the guard reads.
pub(crate) const STORED_ROW: &str = "id, topic, kafka_partition, kafka_offset, record_index, fingerprint, \
    state, reason, turn, due_at, owner, request, receipt, version, content, log_id, kafka_offset, kafka_time";

/// All columns of `keylane_held` but `id`.
pub(crate) const NEW_ROW: &str = "pipeline, epoch_id, topic, kafka_partition, kafka_offset, record_index, \
    fingerprint, error, held_at, log_id, kafka_time, kafka_key, kafka_value, kafka_headers, message_bytes, \
    guard_key, whole_key, state, reason, turn, due_at, owner, request, receipt, version, content";

/// The columns of `keylane_held` that an operator sees.
pub(crate) const LISTED_ROW: &str = "id, topic, kafka_partition, kafka_offset, record_index, fingerprint, \
    whole_key, reason, error, held_at, epoch_id, request, turn";

/// What the held-row poller reads to choose rows. The third column says whether the rows behind this row are worth
/// reading too. They are not if this row has failed before, since it is likely to fail again.
pub(crate) const DUE_ROW: &str =
    "id, message_bytes, turn IS NOT NULL AND owner IS NULL AND COALESCE(request, '') <> 'retry', guard_key";

/// What the held-row poller reads of the rows that it has chosen.
pub(crate) const DUE_MESSAGE: &str = "id, state, reason, CASE WHEN version IS NOT NULL THEN whole_key END, \
    topic, kafka_partition, kafka_offset, record_index, fingerprint, log_id, kafka_time, kafka_key, kafka_value, \
    kafka_headers";

/// The assignments that delete a held row's message.
pub(crate) const DELETE_MESSAGE: &str =
    "kafka_key = NULL, kafka_value = NULL, kafka_headers = NULL, message_bytes = 0";

/// The assignments that make a held row an orphan: open, in no queue, and unknown to the guard.
pub(crate) const MAKE_ORPHAN: &str = "state = 'open', turn = NULL, due_at = NULL, owner = NULL, request = NULL, receipt = NULL, version = NULL";

/// The most rows that one statement of a reset should change, so that replicas and other pipelines don't wait.
pub(crate) const RESET_ROWS: usize = 10_000;

/// The last 8 bytes of `keylane_pipelines.epoch`, from format 2 on. An instance of format 1 checks only that column
/// in its transactions, so changing the column stops the instance. The whole epoch is in `real_epoch`.
pub(crate) const FORMAT_2_SUFFIX: [u8; 8] = *b"format 2";

/// The reasons that need an operator, as a list of SQL strings.
pub(crate) fn operator_reasons() -> String {
    let reasons = Reason::ALL.iter().filter(|reason| reason.needs_operator());
    reasons.map(|reason| format!("'{}'", reason.name())).collect::<Vec<_>>().join(", ")
}

/// Each comment gives a statement's parameters in order. `[…]` is one of the many rows of a [`BulkSql`], and the
/// other parameters are shared by all rows. The result's columns follow the `→`.
pub(crate) struct GuardSql {
    /// An expression for the store's clock, in milliseconds since 1970.
    pub now: &'static str,
    /// Taken by each batch.
    pub shared_lock: PipelineLock,
    /// Taken by an operator's command. New batches must wait behind a command that waits for this lock.
    pub exclusive_lock: PipelineLock,

    /// `epoch_id, [guard_key]` → `guard_key, version, details`. Locks the rows, in the given order.
    pub lock_guard_rows: BulkSql,
    /// Like `lock_guard_rows`, with no locks.
    pub read_guard_rows: BulkSql,
    /// `[GUARD_COLUMNS]`. Must fail with a duplicate-key error if a row exists.
    pub insert_guard_rows: BulkSql,
    /// `[GUARD_COLUMNS]`. Overwrites rows that exist.
    pub replace_guard_rows: BulkSql,
    /// → whether one statement may read all of `keylane_guard`. Give it only if that is much faster than reading by key.
    pub is_guard_small: Option<&'static str>,

    /// `[epoch_id, guard_key, receipt]` → `guard_key, receipt, version, details`.
    pub find_receipts: BulkSql,
    /// `[RECEIPT_COLUMNS]`. Inserts or overwrites.
    pub replace_receipts: BulkSql,
    /// `epoch_id, age, limit` → `guard_key, receipt, version, details`, oldest first. Index `by_age`.
    pub expired_receipts: String,
    /// `[epoch_id, guard_key, receipt]`. Must not wait for the locks of other rows.
    pub delete_receipts: BulkSql,

    /// `epoch_id, limit, [pipeline, topic, partition, first offset, last offset]` → whether the row has that
    /// `epoch_id`, and `STORED_ROW`. The limit may apply to each range or to all together. Index `by_place`.
    pub held_in_offset_ranges: BulkSql,
    /// `epoch_id, [receipt]` → `guard_key, STORED_ROW`. Index `by_receipt`.
    pub held_by_receipt: BulkSql,
    /// `epoch_id, [guard_key]` → `guard_key, STORED_ROW` of the open `failed` and `lost` rows in no queue.
    /// Index `by_turn`.
    pub unqueued_failed: BulkSql,
    /// → `guard_key, STORED_ROW`.
    pub queue_fronts: QueueFrontsSql,
    /// `[NEW_ROW]`. Must fail with a duplicate-key error if a record is already held.
    pub insert_held: BulkSql,
    /// `new reason, error, epoch_id, position, old reason, [guard_key]`. Changes the reason and the error of the open
    /// rows that have the old reason and are after that queue position. Index `by_turn`.
    pub relabel_queues: BulkSql,
    /// `[id]`. Assigns `DELETE_MESSAGE`.
    pub delete_messages: BulkSql,
    /// `[id]`. Must not wait for the locks of other rows.
    pub delete_held: BulkSql,

    /// `epoch_id, limit` → `DUE_ROW` of the rows whose `due_at` has come, by `due_at` and `id`. Index `by_due`.
    pub due_rows: String,
    /// → `id, message_bytes`.
    pub queue_front_sizes: QueueFrontsSql,
    /// `[id]` → `DUE_MESSAGE` of the rows that are not released.
    pub due_messages: BulkSql,
    /// `epoch_id, last id` → one row, if any row up to that id has a `due_at`. Index `by_due`.
    pub any_pending: &'static str,
    /// `epoch_id, owner`. Makes the owner's unexpired claims due now. Index `by_due`.
    pub release_claims: String,

    /// `pipeline, reason, previous id, guard_key, guard_key, limit` → `LISTED_ROW` and the store's clock, for open
    /// rows by `id`. A NULL key matches every row. Index `by_state`.
    pub list_open: String,
    /// `pipeline` → the number of open rows that have one of the [`operator_reasons`] and no request. Index `by_state`.
    pub count_needing_operator: String,
    /// `pipeline` → `reason, count, lowest id` of the open rows. Index `by_state`.
    pub count_by_reason: &'static str,
    /// `epoch_id, guard_key` → `state, count`. Index `by_turn`.
    pub count_by_state: &'static str,
    /// `[epoch_id, guard_key, first position, end position, first position, previous id, limit]` → `guard_key, STORED_ROW`, by
    /// `turn` and `id`. At the first position, only rows after the previous id. The end is exclusive. Index `by_turn`.
    pub queue_ranges: BulkSql,
    /// `state, request, due_at, epoch_id, [id]`. Assigns those four columns.
    pub change_rows: BulkSql,

    /// `[OFFSET_COLUMNS]`. Inserts or overwrites.
    pub save_offsets: BulkSql,
    /// `name, source, last_row`. Inserts or overwrites a row of `keylane_seeds`.
    pub save_seed_cursor: &'static str,
    /// `due_at, epoch_id, [guard_key]`. Sets `due_at` on the queued rows that have none. Index `by_turn`.
    pub make_queues_due: BulkSql,

    /// → the names of the tables that a statement finds without a schema's name.
    pub table_names: &'static str,

    pub reset: ResetSql,
    pub migration: MigrationSql,
    pub accounts: &'static dyn Accounts,
}

/// How a transaction locks its pipeline.
#[derive(Clone, Copy)]
pub(crate) enum PipelineLock {
    /// A locking clause on the SELECT that reads the pipeline's row.
    Clause(&'static str),
    /// A statement that runs before the row is read. Its parameter is the pipeline's name.
    Statement(&'static str),
    /// Beginning the transaction has locked the whole database.
    Implicit,
}

/// Reads the first rows of many keys' queues, ordered by `turn` and `id`. Index `by_turn`.
pub(crate) struct QueueFrontsSql {
    /// `[epoch_id, guard_key, limit]`, with a limit for each key.
    pub each_queue: BulkSql,
    /// `epoch_id, limit, [guard_key]`, with one limit for all keys. It is tried first, so give it only if it is much
    /// cheaper than `each_queue` when queues are short. The first column of its result must be `guard_key`.
    pub all_queues: Option<BulkSql>,
}

/// The statements of `guard reset`. All but the first take an `epoch_id`, and are repeated until they match no row.
pub(crate) struct ResetSql {
    /// `name`. Inserts or overwrites a row of `keylane_resets`, with a NULL in `inherited`.
    pub record_reset: &'static str,
    /// Deletes the held rows that are released or skipped.
    pub delete_closed_rows: String,
    /// Assigns `MAKE_ORPHAN` to the held rows that have a `version` or a `due_at`.
    pub orphan_rows: String,
    pub delete_receipts: String,
    pub delete_guard_rows: String,
}

/// The statement of each migration step. `keylane migrate --print` shows them to an administrator.
pub(crate) struct MigrationSql {
    /// `table` → the names of its columns. No rows if the table is missing.
    pub column_names: &'static str,
    /// Creates the tables that format 1 has too, with all their columns.
    pub create_first_tables: &'static str,
    pub add_real_epoch: &'static str,
    pub add_min_writer: &'static str,
    pub add_created_in_format: &'static str,
    pub add_binding: &'static str,
    pub add_rules_revision: &'static str,
    pub create_offsets: &'static str,
    pub add_reset_number: &'static str,
    pub create_rules: &'static str,
    pub create_tickets: &'static str,
    pub create_controls: &'static str,
    pub add_fence_floor: &'static str,
    pub add_ended_epoch_id: &'static str,
    pub create_instances: &'static str,
    /// For each pipeline with no `real_epoch`: takes the exclusive lock, copies `epoch` to `real_epoch`, and ends
    /// `epoch` with `FORMAT_2_SUFFIX`.
    pub stop_format_1: String,
}

/// What keylane needs to know about a database's users, in order to write statements for an administrator.
#[async_trait]
pub(crate) trait Accounts: Send + Sync {
    /// The session's user, as GRANT names it.
    async fn grantee(&self, session: &mut Session) -> DbResult<String>;

    /// What the user lacks in order to add a column to `table`, if anything. It changes nothing.
    async fn missing_to_alter(&self, session: &mut Session, table: &str) -> DbResult<Option<String>>;

    /// A statement after which an administrator's session finds keylane's tables by their bare names.
    async fn select_namespace(&self, session: &mut Session) -> DbResult<Option<String>>;

    /// Whether a table that an administrator creates always needs a GRANT before the store's user can use it.
    fn new_tables_need_grants(&self) -> bool;
}
