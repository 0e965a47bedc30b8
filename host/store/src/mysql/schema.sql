-- keylane's tables on MySQL and MariaDB. docs/architecture.md explains the columns.

CREATE TABLE IF NOT EXISTS keylane_pipelines (
  name  VARCHAR(100) NOT NULL PRIMARY KEY,
  epoch BINARY(16) NOT NULL,
  terms MEDIUMTEXT NOT NULL
) ENGINE = InnoDB CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS keylane_guard (
  epoch_id     BIGINT NOT NULL,
  guard_key    VARBINARY(128) NOT NULL,
  has_failed   TINYINT NOT NULL,
  version      VARBINARY(40000),
  content      BINARY(16),
  log_id       BIGINT,
  kafka_offset BIGINT,
  kafka_time   BIGINT,
  PRIMARY KEY (epoch_id, guard_key)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS keylane_held (
  id              BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
  pipeline        VARCHAR(100) NOT NULL,
  epoch_id        BIGINT NOT NULL,
  state           VARCHAR(16) NOT NULL,
  reason          VARCHAR(16) NOT NULL,
  error           TEXT NOT NULL,
  held_at         BIGINT NOT NULL,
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
  UNIQUE KEY by_place (pipeline, topic, kafka_partition, kafka_offset, record_index, fingerprint),
  KEY by_key (epoch_id, guard_key, state),
  KEY by_state (pipeline, state, id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS keylane_schema (version INT NOT NULL PRIMARY KEY) ENGINE = InnoDB;
