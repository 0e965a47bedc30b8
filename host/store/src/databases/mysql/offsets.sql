CREATE TABLE IF NOT EXISTS keylane_offsets (
  pipeline         VARCHAR(100) NOT NULL,
  consumer_group   VARBINARY(1024) NOT NULL,
  topic            VARCHAR(255) NOT NULL,
  partition_number INT NOT NULL,
  topic_id         BINARY(16) NOT NULL,
  next_offset      BIGINT NOT NULL,
  leader_epoch     INT,
  epoch_id         BIGINT NOT NULL,
  reset_number     BIGINT NOT NULL DEFAULT 0,
  PRIMARY KEY (pipeline, consumer_group, topic, partition_number)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_bin;
