-- keylane's tables on MySQL and MariaDB. docs/internals/storage.md explains the columns.

CREATE TABLE IF NOT EXISTS keylane_pipelines (
  name              VARCHAR(100) NOT NULL PRIMARY KEY,
  epoch             BINARY(16) NOT NULL,
  terms             MEDIUMTEXT NOT NULL,
  real_epoch        BINARY(16),
  min_writer        INTEGER NOT NULL DEFAULT 2,
  created_in_format INTEGER NOT NULL DEFAULT 1,
  binding           MEDIUMTEXT,
  rules_revision    BIGINT NOT NULL DEFAULT 0
) ENGINE = InnoDB CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS keylane_resets (
  name      VARCHAR(100) NOT NULL PRIMARY KEY,
  inherited BLOB
) ENGINE = InnoDB CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS keylane_seeds (
  name     VARCHAR(100) NOT NULL PRIMARY KEY,
  source   MEDIUMTEXT NOT NULL,
  last_row MEDIUMTEXT NOT NULL
) ENGINE = InnoDB CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS keylane_guard (
  epoch_id   BIGINT NOT NULL,
  guard_key  VARBINARY(128) NOT NULL,
  version    BLOB,
  details    VARBINARY(41) NOT NULL,
  PRIMARY KEY (epoch_id, guard_key)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS keylane_receipts (
  epoch_id   BIGINT NOT NULL,
  guard_key  VARBINARY(128) NOT NULL,
  receipt    BINARY(16) NOT NULL,
  written_at BIGINT,
  version    BLOB,
  details    VARBINARY(41) NOT NULL,
  PRIMARY KEY (epoch_id, guard_key, receipt),
  KEY by_age (epoch_id, written_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS keylane_held (
  id              BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
  pipeline        VARCHAR(100) NOT NULL,
  epoch_id        BIGINT NOT NULL,
  state           VARCHAR(16) NOT NULL,
  reason          VARCHAR(16) NOT NULL,
  error           TEXT NOT NULL,
  held_at         BIGINT NOT NULL,
  turn            BIGINT,
  due_at          BIGINT,
  owner           BIGINT,
  request         VARCHAR(16),
  receipt         BINARY(16),
  guard_key       VARBINARY(128),
  whole_key       LONGBLOB,
  version         BLOB,
  content         BINARY(16),
  log_id          BIGINT NOT NULL,
  topic           VARCHAR(255) NOT NULL,
  kafka_partition INT NOT NULL,
  kafka_offset    BIGINT NOT NULL,
  record_index    INT NOT NULL,
  fingerprint     BINARY(16) NOT NULL,
  kafka_time      BIGINT,
  kafka_key       LONGBLOB,
  kafka_value     LONGBLOB,
  kafka_headers   LONGBLOB,
  message_bytes   BIGINT NOT NULL,
  UNIQUE KEY by_place (pipeline, topic, kafka_partition, kafka_offset, record_index, fingerprint),
  KEY by_turn (epoch_id, guard_key, turn, id),
  KEY by_due (epoch_id, due_at, id),
  KEY by_receipt (epoch_id, receipt),
  KEY by_state (pipeline, state, reason, id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS keylane_schema (version INT NOT NULL PRIMARY KEY) ENGINE = InnoDB;
