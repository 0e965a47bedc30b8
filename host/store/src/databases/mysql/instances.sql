CREATE TABLE IF NOT EXISTS keylane_instances (
  pipeline    VARCHAR(100) NOT NULL,
  instance_id BIGINT NOT NULL,
  seen_at     BIGINT NOT NULL,
  report      MEDIUMTEXT NOT NULL,
  PRIMARY KEY (pipeline, instance_id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;
