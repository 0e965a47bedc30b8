//! MySQL's statements on keylane's own tables.
//!
//! Statements that lock have FORCE INDEX even for the primary key. On a small table MySQL would otherwise scan, and
//! so wait for the locks on other keys' rows.

use std::sync::LazyLock;

use super::accounts::MysqlAccounts;
use crate::guard::sql::*;
use crate::session::BulkSql;

const NOW: &str = "CAST(UNIX_TIMESTAMP(NOW(3)) * 1000 AS SIGNED)";

const ONE_RECEIPT: &str = "(epoch_id = ? AND guard_key = ? AND receipt = ?)";

pub(super) static SQL: LazyLock<GuardSql> = LazyLock::new(|| {
    GuardSql {
    now: NOW,
    shared_lock: PipelineLock::Clause("LOCK IN SHARE MODE"),
    exclusive_lock: PipelineLock::Clause("FOR UPDATE"),

    lock_guard_rows: BulkSql::list(
        "SELECT guard_key, version, details FROM keylane_guard FORCE INDEX (PRIMARY) WHERE epoch_id = ? AND guard_key IN",
        "FOR UPDATE",
    ),
    read_guard_rows: BulkSql::list(
        "SELECT guard_key, version, details FROM keylane_guard FORCE INDEX (PRIMARY) WHERE epoch_id = ? AND guard_key IN",
        "",
    ),
    insert_guard_rows: BulkSql::values("INSERT INTO keylane_guard", GUARD_COLUMNS),
    replace_guard_rows: BulkSql::values("REPLACE INTO keylane_guard", GUARD_COLUMNS),
    is_guard_small: None,

    find_receipts: BulkSql::any_of(
        "SELECT guard_key, receipt, version, details FROM keylane_receipts FORCE INDEX (PRIMARY) WHERE",
        ONE_RECEIPT,
        "",
    ),
    replace_receipts: BulkSql::values("REPLACE INTO keylane_receipts", RECEIPT_COLUMNS),
    expired_receipts: format!(
        "SELECT guard_key, receipt, version, details FROM keylane_receipts FORCE INDEX (by_age)
         WHERE epoch_id = ? AND written_at < {NOW} - ? ORDER BY written_at LIMIT ?"
    ),
    delete_receipts: BulkSql::any_of(
        "DELETE keylane_receipts FROM keylane_receipts FORCE INDEX (PRIMARY) WHERE",
        ONE_RECEIPT,
        "",
    ),

    held_in_offset_ranges: BulkSql::any_of(
        format!("SELECT epoch_id = ?, {STORED_ROW} FROM keylane_held FORCE INDEX (by_place) WHERE"),
        "(pipeline = ? AND topic = ? AND kafka_partition = ? AND kafka_offset BETWEEN ? AND ?)",
        "LIMIT ?",
    ),
    held_by_receipt: BulkSql::list(
        format!(
            "SELECT guard_key, {STORED_ROW} FROM keylane_held FORCE INDEX (by_receipt)
             WHERE epoch_id = ? AND receipt IN"
        ),
        "",
    ),
    unqueued_failed: BulkSql::list(
        format!(
            "SELECT guard_key, {STORED_ROW} FROM keylane_held FORCE INDEX (by_turn)
             WHERE epoch_id = ? AND turn IS NULL AND state = 'open' AND reason IN ('failed', 'lost') AND guard_key IN"
        ),
        "",
    ),
    queue_fronts: QueueFrontsSql {
        each_queue: each_queue_front(&format!("guard_key, {STORED_ROW}")),
        all_queues: Some(BulkSql::list(
            format!(
                "SELECT guard_key, {STORED_ROW} FROM keylane_held FORCE INDEX (by_turn)
                 WHERE epoch_id = ? AND turn IS NOT NULL AND guard_key IN"
            ),
            "ORDER BY guard_key, turn, id LIMIT ?",
        )),
    },
    insert_held: BulkSql::values("INSERT INTO keylane_held", NEW_ROW),
    relabel_queues: BulkSql::list(
        "UPDATE keylane_held FORCE INDEX (by_turn) SET reason = ?, error = ?
         WHERE epoch_id = ? AND turn > ? AND state = 'open' AND reason = ? AND guard_key IN",
        "",
    ),
    delete_messages: BulkSql::list(format!("UPDATE keylane_held SET {DELETE_MESSAGE} WHERE id IN"), ""),
    delete_held: BulkSql::list("DELETE keylane_held FROM keylane_held FORCE INDEX (PRIMARY) WHERE id IN", ""),

    due_rows: format!(
        "SELECT {DUE_ROW} FROM keylane_held FORCE INDEX (by_due)
         WHERE epoch_id = ? AND due_at <= {NOW} ORDER BY due_at, id LIMIT ?"
    ),
    queue_front_sizes: QueueFrontsSql { each_queue: each_queue_front("id, message_bytes"), all_queues: None },
    due_messages: BulkSql::list(
        format!("SELECT {DUE_MESSAGE} FROM keylane_held WHERE state <> 'released' AND id IN"),
        "",
    ),
    any_pending: "SELECT 1 FROM keylane_held FORCE INDEX (by_due)
                  WHERE epoch_id = ? AND due_at IS NOT NULL AND id <= ? LIMIT 1",
    release_claims: format!(
        "UPDATE keylane_held FORCE INDEX (by_due) SET due_at = {NOW}
         WHERE epoch_id = ? AND due_at > {NOW} AND owner = ?"
    ),

    list_open: format!(
        "SELECT {LISTED_ROW}, {NOW} FROM keylane_held FORCE INDEX (by_state)
         WHERE pipeline = ? AND state = 'open' AND reason = ? AND id > ? AND (? IS NULL OR guard_key = ?)
         ORDER BY id LIMIT ?"
    ),
    count_needing_operator: format!(
        "SELECT COUNT(*) FROM keylane_held FORCE INDEX (by_state)
         WHERE pipeline = ? AND state = 'open' AND reason IN ({}) AND request IS NULL",
        operator_reasons()
    ),
    count_by_reason: "SELECT reason, COUNT(*), MIN(id) FROM keylane_held FORCE INDEX (by_state)
                      WHERE pipeline = ? AND state = 'open' GROUP BY reason",
    count_by_state: "SELECT state, COUNT(*) FROM keylane_held FORCE INDEX (by_turn)
                     WHERE epoch_id = ? AND guard_key = ? GROUP BY state",
    queue_ranges: BulkSql::union_all(format!(
        "(SELECT guard_key, {STORED_ROW} FROM keylane_held FORCE INDEX (by_turn)
          WHERE epoch_id = ? AND guard_key = ? AND turn >= ? AND turn < ? AND (turn > ? OR id > ?)
          ORDER BY turn, id LIMIT ?)"
    )),
    change_rows: BulkSql::list(
        "UPDATE keylane_held FORCE INDEX (PRIMARY) SET state = ?, request = ?, due_at = ?, epoch_id = ? WHERE id IN",
        "",
    ),

    save_offsets: BulkSql::values("REPLACE INTO keylane_offsets", OFFSET_COLUMNS),
    save_seed_cursor: "REPLACE INTO keylane_seeds (name, source, last_row) VALUES (?, ?, ?)",
    make_queues_due: BulkSql::list(
        "UPDATE keylane_held FORCE INDEX (by_turn) SET due_at = ?
         WHERE epoch_id = ? AND turn IS NOT NULL AND due_at IS NULL AND guard_key IN",
        "",
    ),

    table_names: "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE()",

    reset: ResetSql {
        record_reset: "REPLACE INTO keylane_resets (name, inherited) VALUES (?, NULL)",
        delete_closed_rows: format!(
            "DELETE FROM keylane_held WHERE epoch_id = ? AND state IN ('released', 'skipped') LIMIT {RESET_ROWS}"
        ),
        orphan_rows: format!(
            "UPDATE keylane_held SET {MAKE_ORPHAN}
             WHERE epoch_id = ? AND (version IS NOT NULL OR due_at IS NOT NULL) LIMIT {RESET_ROWS}"
        ),
        delete_receipts: format!("DELETE FROM keylane_receipts WHERE epoch_id = ? LIMIT {RESET_ROWS}"),
        delete_guard_rows: format!("DELETE FROM keylane_guard WHERE epoch_id = ? LIMIT {RESET_ROWS}"),
    },
    migration: MigrationSql {
        column_names: "SELECT column_name FROM information_schema.columns
                       WHERE table_schema = DATABASE() AND table_name = ?",
        create_first_tables: include_str!("schema.sql"),
        add_real_epoch: "ALTER TABLE keylane_pipelines ADD COLUMN real_epoch BINARY(16)",
        add_min_writer: "ALTER TABLE keylane_pipelines ADD COLUMN min_writer INTEGER NOT NULL DEFAULT 2",
        add_created_in_format: "ALTER TABLE keylane_pipelines ADD COLUMN created_in_format INTEGER NOT NULL DEFAULT 1",
        add_binding: "ALTER TABLE keylane_pipelines ADD COLUMN binding MEDIUMTEXT",
        add_rules_revision: "ALTER TABLE keylane_pipelines ADD COLUMN rules_revision BIGINT NOT NULL DEFAULT 0",
        create_offsets: include_str!("offsets.sql"),
        add_reset_number: "ALTER TABLE keylane_offsets ADD COLUMN reset_number BIGINT NOT NULL DEFAULT 0",
        create_rules: include_str!("rules.sql"),
        create_tickets: include_str!("tickets.sql"),
        create_controls: include_str!("controls.sql"),
        add_fence_floor: "ALTER TABLE keylane_controls ADD COLUMN fence_floor BIGINT NOT NULL DEFAULT 0",
        add_ended_epoch_id: "ALTER TABLE keylane_controls ADD COLUMN ended_epoch_id BIGINT",
        create_instances: include_str!("instances.sql"),
        stop_format_1: format!(
            "UPDATE keylane_pipelines SET real_epoch = epoch, epoch = CONCAT(LEFT(epoch, 8), X'{}')\n\
             WHERE real_epoch IS NULL",
            hex::encode(FORMAT_2_SUFFIX)
        ),
    },
    accounts: &MysqlAccounts,
}
});

fn each_queue_front(columns: &str) -> BulkSql {
    BulkSql::union_all(format!(
        "(SELECT {columns} FROM keylane_held FORCE INDEX (by_turn)
          WHERE epoch_id = ? AND guard_key = ? AND turn IS NOT NULL ORDER BY turn, id LIMIT ?)"
    ))
}
