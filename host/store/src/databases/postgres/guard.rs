//! PostgreSQL's statements on keylane's own tables.
//!
//! A statement for many rows takes an array for each column, so it is prepared once however large a batch is.
//! PostgreSQL has no hints. Instead, `schema.sql` gives each query only one suitable index.

use std::sync::LazyLock;

use super::accounts::PostgresAccounts;
use crate::guard::sql::*;
use crate::session::BulkSql;

const NOW: &str = "CAST(EXTRACT(EPOCH FROM statement_timestamp()) * 1000 AS BIGINT)";

pub(super) static SQL: LazyLock<GuardSql> = LazyLock::new(|| {
    GuardSql {
    now: NOW,
    // A shared row lock is granted even while an exclusive lock is waiting, so batches could starve an operator.
    // Advisory locks have a fair queue.
    shared_lock: PipelineLock::Statement(
        "SELECT pg_advisory_xact_lock_shared(hashtextextended($1, 'keylane_pipelines'::regclass::bigint))",
    ),
    exclusive_lock: PipelineLock::Statement(
        "SELECT pg_advisory_xact_lock(hashtextextended($1, 'keylane_pipelines'::regclass::bigint))",
    ),

    lock_guard_rows: for_each(
        "unnest($2::bytea[]) AS key",
        "SELECT guard_key, version, details FROM keylane_guard WHERE epoch_id = $1 AND guard_key = given.key FOR UPDATE",
    ),
    read_guard_rows: for_each(
        "unnest($2::bytea[]) AS key",
        "SELECT guard_key, version, details FROM keylane_guard WHERE epoch_id = $1 AND guard_key = given.key",
    ),
    insert_guard_rows: BulkSql::Arrays(format!(
        "INSERT INTO keylane_guard ({GUARD_COLUMNS})
         SELECT unnest($1::bigint[]), unnest($2::bytea[]), unnest($3::bytea[]), unnest($4::bytea[])"
    )),
    replace_guard_rows: BulkSql::Arrays(format!(
        "INSERT INTO keylane_guard ({GUARD_COLUMNS})
         SELECT unnest($1::bigint[]), unnest($2::bytea[]), unnest($3::bytea[]), unnest($4::bytea[])
         ON CONFLICT (epoch_id, guard_key) DO UPDATE SET version = EXCLUDED.version, details = EXCLUDED.details"
    )),
    is_guard_small: Some("SELECT pg_relation_size('keylane_guard') < 512 * 1024 * 1024"),

    find_receipts: for_each(
        "unnest($1::bigint[]) AS epoch_id, unnest($2::bytea[]) AS key, unnest($3::bytea[]) AS receipt",
        "SELECT guard_key, receipt, version, details FROM keylane_receipts
         WHERE epoch_id = given.epoch_id AND guard_key = given.key AND receipt = given.receipt",
    ),
    replace_receipts: BulkSql::Arrays(format!(
        "INSERT INTO keylane_receipts ({RECEIPT_COLUMNS})
         SELECT unnest($1::bigint[]), unnest($2::bytea[]), unnest($3::bytea[]),
             unnest($4::bigint[]), unnest($5::bytea[]), unnest($6::bytea[])
         ON CONFLICT (epoch_id, guard_key, receipt) DO UPDATE
         SET written_at = EXCLUDED.written_at, version = EXCLUDED.version, details = EXCLUDED.details"
    )),
    expired_receipts: format!(
        "SELECT guard_key, receipt, version, details FROM keylane_receipts
         WHERE epoch_id = $1 AND written_at < {NOW} - $2 ORDER BY written_at LIMIT $3"
    ),
    // For a plain join with the arrays, the planner might scan the table.
    delete_receipts: BulkSql::Arrays(
        "DELETE FROM keylane_receipts WHERE ctid = ANY(ARRAY(
             SELECT found.ctid
             FROM (SELECT unnest($1::bigint[]) AS epoch_id, unnest($2::bytea[]) AS key, unnest($3::bytea[]) AS receipt) AS given,
                 LATERAL (SELECT ctid FROM keylane_receipts
                     WHERE epoch_id = given.epoch_id AND guard_key = given.key AND receipt = given.receipt OFFSET 0) AS found))"
            .into(),
    ),

    held_in_offset_ranges: for_each(
        "unnest($3::text[]) AS pipeline, unnest($4::text[]) AS topic, unnest($5::bigint[]) AS kafka_partition,
         unnest($6::bigint[]) AS first_offset, unnest($7::bigint[]) AS last_offset",
        &format!(
            "SELECT epoch_id = $1, {STORED_ROW} FROM keylane_held
             WHERE pipeline = given.pipeline AND topic = given.topic AND kafka_partition = given.kafka_partition
                 AND kafka_offset BETWEEN given.first_offset AND given.last_offset LIMIT $2"
        ),
    ),
    held_by_receipt: for_each(
        "unnest($2::bytea[]) AS receipt",
        &format!("SELECT guard_key, {STORED_ROW} FROM keylane_held WHERE epoch_id = $1 AND receipt = given.receipt"),
    ),
    unqueued_failed: for_each(
        "unnest($2::bytea[]) AS key",
        &format!(
            "SELECT guard_key, {STORED_ROW} FROM keylane_held
             WHERE epoch_id = $1 AND guard_key = given.key AND turn IS NULL AND state = 'open' AND reason IN ('failed', 'lost')"
        ),
    ),
    queue_fronts: queue_fronts(&format!("guard_key, {STORED_ROW}")),
    insert_held: BulkSql::Arrays(format!(
        "INSERT INTO keylane_held ({NEW_ROW})
         SELECT unnest($1::text[]) AS pipeline, unnest($2::bigint[]) AS epoch_id, unnest($3::text[]) AS topic,
             unnest($4::bigint[]) AS kafka_partition, unnest($5::bigint[]) AS kafka_offset,
             unnest($6::bigint[]) AS record_index, unnest($7::bytea[]) AS fingerprint, unnest($8::text[]) AS error,
             unnest($9::bigint[]) AS held_at, unnest($10::bigint[]) AS log_id, unnest($11::bigint[]) AS kafka_time,
             unnest($12::bytea[]) AS kafka_key, unnest($13::bytea[]) AS kafka_value,
             unnest($14::bytea[]) AS kafka_headers, unnest($15::bigint[]) AS message_bytes,
             unnest($16::bytea[]) AS guard_key, unnest($17::bytea[]) AS whole_key, unnest($18::text[]) AS state,
             unnest($19::text[]) AS reason, unnest($20::bigint[]) AS turn, unnest($21::bigint[]) AS due_at,
             unnest($22::bigint[]) AS owner, unnest($23::text[]) AS request, unnest($24::bytea[]) AS receipt,
             unnest($25::bytea[]) AS version, unnest($26::bytea[]) AS content"
    )),
    relabel_queues: BulkSql::Arrays(
        "UPDATE keylane_held SET reason = $1, error = $2
         WHERE epoch_id = $3 AND turn > $4 AND state = 'open' AND reason = $5 AND guard_key = ANY($6::bytea[])"
            .into(),
    ),
    delete_messages: BulkSql::Arrays(format!("UPDATE keylane_held SET {DELETE_MESSAGE} WHERE id = ANY($1::bigint[])")),
    delete_held: BulkSql::Arrays("DELETE FROM keylane_held WHERE id = ANY($1::bigint[])".into()),

    due_rows: format!(
        "SELECT {DUE_ROW} FROM keylane_held WHERE epoch_id = $1 AND due_at <= {NOW} ORDER BY due_at, id LIMIT $2"
    ),
    queue_front_sizes: queue_fronts("id, message_bytes"),
    due_messages: for_each(
        "unnest($1::bigint[]) AS id",
        &format!("SELECT {DUE_MESSAGE} FROM keylane_held WHERE state <> 'released' AND id = given.id"),
    ),
    any_pending: "SELECT 1 FROM keylane_held WHERE epoch_id = $1 AND due_at IS NOT NULL AND id <= $2 LIMIT 1",
    release_claims: format!(
        "UPDATE keylane_held SET due_at = {NOW}
         WHERE epoch_id = $1 AND due_at > {NOW} AND owner = $2"
    ),

    list_open: format!(
        "SELECT {LISTED_ROW}, {NOW} FROM keylane_held
         WHERE pipeline = $1 AND state = 'open' AND reason = $2 AND id > $3 AND ($4::bytea IS NULL OR guard_key = $5)
         ORDER BY id LIMIT $6"
    ),
    count_needing_operator: format!(
        "SELECT COUNT(*) FROM keylane_held WHERE pipeline = $1 AND state = 'open' AND reason IN ({}) AND request IS NULL",
        operator_reasons()
    ),
    count_by_reason: "SELECT reason, COUNT(*), MIN(id) FROM keylane_held
                      WHERE pipeline = $1 AND state = 'open' GROUP BY reason",
    count_by_state: "SELECT state, COUNT(*) FROM keylane_held WHERE epoch_id = $1 AND guard_key = $2 GROUP BY state",
    queue_ranges: for_each(
        "unnest($1::bigint[]) AS epoch_id, unnest($2::bytea[]) AS key, unnest($3::bigint[]) AS first_position,
         unnest($4::bigint[]) AS end_position, unnest($5::bigint[]) AS previous_position, unnest($6::bigint[]) AS previous_id,
         unnest($7::bigint[]) AS max_rows",
        &format!(
            "SELECT guard_key, {STORED_ROW} FROM keylane_held
             WHERE epoch_id = given.epoch_id AND guard_key = given.key AND turn >= given.first_position
                 AND turn < given.end_position AND (turn, id) > (given.previous_position, given.previous_id)
             ORDER BY turn, id LIMIT given.max_rows"
        ),
    ),
    change_rows: BulkSql::Arrays(
        "UPDATE keylane_held SET state = $1, request = $2, due_at = $3, epoch_id = $4 WHERE id = ANY($5::bigint[])".into(),
    ),

    save_offsets: BulkSql::Arrays(format!(
        "INSERT INTO keylane_offsets ({OFFSET_COLUMNS})
         SELECT unnest($1::text[]), unnest($2::text[]), unnest($3::text[]), unnest($4::bigint[]),
             unnest($5::bytea[]), unnest($6::bigint[]), unnest($7::bigint[]), unnest($8::bigint[]),
             unnest($9::bigint[])
         ON CONFLICT (pipeline, consumer_group, topic, partition_number) DO UPDATE
         SET topic_id = EXCLUDED.topic_id, next_offset = EXCLUDED.next_offset,
             leader_epoch = EXCLUDED.leader_epoch, epoch_id = EXCLUDED.epoch_id,
             reset_number = EXCLUDED.reset_number"
    )),
    save_seed_cursor: "INSERT INTO keylane_seeds (name, source, last_row) VALUES ($1, $2, $3)
                       ON CONFLICT (name) DO UPDATE SET source = EXCLUDED.source, last_row = EXCLUDED.last_row",
    make_queues_due: BulkSql::Arrays(
        "UPDATE keylane_held SET due_at = $1
         WHERE epoch_id = $2 AND turn IS NOT NULL AND due_at IS NULL AND guard_key = ANY($3::bytea[])"
            .into(),
    ),

    table_names: "SELECT tablename::text FROM pg_tables WHERE schemaname = ANY (current_schemas(false))",

    reset: ResetSql {
        record_reset: "INSERT INTO keylane_resets (name) VALUES ($1) ON CONFLICT (name) DO UPDATE SET inherited = NULL",
        delete_closed_rows: format!(
            "DELETE FROM keylane_held WHERE ctid = ANY(ARRAY(SELECT ctid FROM keylane_held
                 WHERE epoch_id = $1 AND state IN ('released', 'skipped') LIMIT {RESET_ROWS}))"
        ),
        orphan_rows: format!(
            "UPDATE keylane_held SET {MAKE_ORPHAN} WHERE ctid = ANY(ARRAY(SELECT ctid FROM keylane_held
                 WHERE epoch_id = $1 AND (version IS NOT NULL OR due_at IS NOT NULL) LIMIT {RESET_ROWS}))"
        ),
        delete_receipts: format!(
            "DELETE FROM keylane_receipts
             WHERE ctid = ANY(ARRAY(SELECT ctid FROM keylane_receipts WHERE epoch_id = $1 LIMIT {RESET_ROWS}))"
        ),
        delete_guard_rows: format!(
            "DELETE FROM keylane_guard
             WHERE ctid = ANY(ARRAY(SELECT ctid FROM keylane_guard WHERE epoch_id = $1 LIMIT {RESET_ROWS}))"
        ),
    },
    migration: MigrationSql {
        column_names: "SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass($1::text) AND attnum > 0",
        create_first_tables: include_str!("schema.sql"),
        add_real_epoch: "ALTER TABLE keylane_pipelines ADD COLUMN IF NOT EXISTS real_epoch BYTEA",
        add_min_writer: "ALTER TABLE keylane_pipelines ADD COLUMN IF NOT EXISTS min_writer INTEGER NOT NULL DEFAULT 2",
        add_created_in_format:
            "ALTER TABLE keylane_pipelines ADD COLUMN IF NOT EXISTS created_in_format INTEGER NOT NULL DEFAULT 1",
        add_binding: "ALTER TABLE keylane_pipelines ADD COLUMN IF NOT EXISTS binding TEXT",
        add_rules_revision: "ALTER TABLE keylane_pipelines ADD COLUMN IF NOT EXISTS rules_revision BIGINT NOT NULL DEFAULT 0",
        create_offsets: include_str!("offsets.sql"),
        add_reset_number: "ALTER TABLE keylane_offsets ADD COLUMN IF NOT EXISTS reset_number BIGINT NOT NULL DEFAULT 0",
        create_rules: include_str!("rules.sql"),
        create_tickets: include_str!("tickets.sql"),
        create_controls: include_str!("controls.sql"),
        add_fence_floor: "ALTER TABLE keylane_controls ADD COLUMN IF NOT EXISTS fence_floor BIGINT NOT NULL DEFAULT 0",
        add_ended_epoch_id: "ALTER TABLE keylane_controls ADD COLUMN IF NOT EXISTS ended_epoch_id BIGINT",
        create_instances: include_str!("instances.sql"),
        stop_format_1: format!(
            "UPDATE keylane_pipelines SET real_epoch = epoch, epoch = substr(epoch, 1, 8) || decode('{}', 'hex')
WHERE real_epoch IS NULL AND name IN (
  SELECT name FROM (
    SELECT name, pg_advisory_xact_lock(hashtextextended(name, tableoid::bigint))
    FROM keylane_pipelines WHERE real_epoch IS NULL ORDER BY name
  ) AS locked
)",
            hex::encode(FORMAT_2_SUFFIX)
        ),
    },
    accounts: &PostgresAccounts,
}
});

/// Runs `query` once for each row of the `arrays`, which it calls `given`. The lookups then use the index and happen in
/// the given order, whatever the statistics say. `OFFSET 0` keeps the planner from turning them into a join.
fn for_each(arrays: &str, query: &str) -> BulkSql {
    BulkSql::Arrays(format!(
        "SELECT found.* FROM (SELECT {arrays}) AS given, LATERAL ({query} OFFSET 0) AS found"
    ))
}

fn queue_fronts(columns: &str) -> QueueFrontsSql {
    let each_queue = for_each(
        "unnest($1::bigint[]) AS epoch_id, unnest($2::bytea[]) AS key, unnest($3::bigint[]) AS max_rows",
        &format!(
            "SELECT {columns} FROM keylane_held
             WHERE epoch_id = given.epoch_id AND guard_key = given.key AND turn IS NOT NULL
             ORDER BY turn, id LIMIT given.max_rows"
        ),
    );
    QueueFrontsSql { each_queue, all_queues: None }
}
