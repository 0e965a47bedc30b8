CREATE TABLE IF NOT EXISTS keylane_offsets (
  pipeline         TEXT NOT NULL,
  consumer_group   TEXT NOT NULL,
  topic            TEXT NOT NULL,
  partition_number INTEGER NOT NULL,
  topic_id         BLOB NOT NULL,
  next_offset      INTEGER NOT NULL,
  leader_epoch     INTEGER,
  epoch_id         INTEGER NOT NULL,
  reset_number     INTEGER NOT NULL DEFAULT 0,
  PRIMARY KEY (pipeline, consumer_group, topic, partition_number)
) WITHOUT ROWID;
