CREATE TABLE IF NOT EXISTS keylane_controls (
  pipeline       VARCHAR(100) NOT NULL PRIMARY KEY,
  revision       BIGINT NOT NULL DEFAULT 0,
  pause          VARCHAR(16),
  rebuilding     INTEGER NOT NULL DEFAULT 0,
  reset_number   BIGINT NOT NULL DEFAULT 0,
  reset_offsets  MEDIUMTEXT,
  fence_floor    BIGINT NOT NULL DEFAULT 0,
  ended_epoch_id BIGINT
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;
