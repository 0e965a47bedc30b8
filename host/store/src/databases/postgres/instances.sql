CREATE TABLE IF NOT EXISTS keylane_instances (
  pipeline    TEXT NOT NULL,
  instance_id BIGINT NOT NULL,
  seen_at     BIGINT NOT NULL,
  report      TEXT NOT NULL,
  PRIMARY KEY (pipeline, instance_id)
);
