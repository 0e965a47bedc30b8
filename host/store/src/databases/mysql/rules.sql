CREATE TABLE IF NOT EXISTS keylane_rules (
  pipeline VARCHAR(100) NOT NULL,
  rule_id  BIGINT NOT NULL,
  rule     LONGTEXT NOT NULL,
  PRIMARY KEY (pipeline, rule_id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;
