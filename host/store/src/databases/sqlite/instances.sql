CREATE TABLE IF NOT EXISTS keylane_instances (
  pipeline    TEXT NOT NULL,
  instance_id INTEGER NOT NULL,
  seen_at     INTEGER NOT NULL,
  report      TEXT NOT NULL,
  PRIMARY KEY (pipeline, instance_id)
);
