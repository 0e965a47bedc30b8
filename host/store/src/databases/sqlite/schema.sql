-- keylane's tables on SQLite. docs/internals/storage.md explains the columns.

CREATE TABLE IF NOT EXISTS keylane_pipelines (
  name              TEXT NOT NULL PRIMARY KEY,
  epoch             BLOB NOT NULL,
  terms             TEXT NOT NULL,
  real_epoch        BLOB,
  min_writer        INTEGER NOT NULL DEFAULT 2,
  created_in_format INTEGER NOT NULL DEFAULT 1,
  binding           TEXT,
  rules_revision    INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE IF NOT EXISTS keylane_resets (
  name      TEXT NOT NULL PRIMARY KEY,
  inherited BLOB
);

CREATE TABLE IF NOT EXISTS keylane_seeds (
  name     TEXT NOT NULL PRIMARY KEY,
  source   TEXT NOT NULL,
  last_row TEXT NOT NULL
);

CREATE TABLE IF NOT EXISTS keylane_guard (
  epoch_id   INTEGER NOT NULL,
  guard_key  BLOB NOT NULL,
  version    BLOB,
  details    BLOB NOT NULL,
  PRIMARY KEY (epoch_id, guard_key)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS keylane_receipts (
  epoch_id   INTEGER NOT NULL,
  guard_key  BLOB NOT NULL,
  receipt    BLOB NOT NULL,
  written_at INTEGER,
  version    BLOB,
  details    BLOB NOT NULL,
  PRIMARY KEY (epoch_id, guard_key, receipt)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS keylane_by_age ON keylane_receipts (epoch_id, written_at);

CREATE TABLE IF NOT EXISTS keylane_held (
  id              INTEGER PRIMARY KEY AUTOINCREMENT,
  pipeline        TEXT NOT NULL,
  epoch_id        INTEGER NOT NULL,
  state           TEXT NOT NULL,
  reason          TEXT NOT NULL,
  error           TEXT NOT NULL,
  held_at         INTEGER NOT NULL,
  turn            INTEGER,
  due_at          INTEGER,
  owner           INTEGER,
  request         TEXT,
  receipt         BLOB,
  guard_key       BLOB,
  whole_key       BLOB,
  version         BLOB,
  content         BLOB,
  log_id          INTEGER NOT NULL,
  topic           TEXT NOT NULL,
  kafka_partition INTEGER NOT NULL,
  kafka_offset    INTEGER NOT NULL,
  record_index    INTEGER NOT NULL,
  fingerprint     BLOB NOT NULL,
  kafka_time      INTEGER,
  kafka_key       BLOB,
  kafka_value     BLOB,
  kafka_headers   BLOB,
  message_bytes   INTEGER NOT NULL
);
CREATE UNIQUE INDEX IF NOT EXISTS keylane_by_place
  ON keylane_held (pipeline, topic, kafka_partition, kafka_offset, record_index, fingerprint);
CREATE INDEX IF NOT EXISTS keylane_by_turn ON keylane_held (epoch_id, guard_key, turn, id);
CREATE INDEX IF NOT EXISTS keylane_by_due ON keylane_held (epoch_id, due_at, id);
CREATE INDEX IF NOT EXISTS keylane_by_receipt ON keylane_held (epoch_id, receipt);
CREATE INDEX IF NOT EXISTS keylane_by_state ON keylane_held (pipeline, state, reason, id);

CREATE TABLE IF NOT EXISTS keylane_schema (version INTEGER NOT NULL PRIMARY KEY);
