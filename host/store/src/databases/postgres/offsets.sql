CREATE TABLE IF NOT EXISTS keylane_offsets (
  pipeline         TEXT NOT NULL,
  consumer_group   TEXT NOT NULL,
  topic            TEXT NOT NULL,
  partition_number INT NOT NULL,
  topic_id         BYTEA NOT NULL,
  next_offset      BIGINT NOT NULL,
  leader_epoch     INT,
  epoch_id         BIGINT NOT NULL,
  reset_number     BIGINT NOT NULL DEFAULT 0,
  PRIMARY KEY (pipeline, consumer_group, topic, partition_number)
);
