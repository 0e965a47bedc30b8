CREATE TABLE IF NOT EXISTS keylane_rules (
  pipeline TEXT NOT NULL,
  rule_id  INTEGER NOT NULL,
  rule     TEXT NOT NULL,
  PRIMARY KEY (pipeline, rule_id)
);
