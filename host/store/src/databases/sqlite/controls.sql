CREATE TABLE IF NOT EXISTS keylane_controls (
  pipeline       TEXT NOT NULL PRIMARY KEY,
  revision       INTEGER NOT NULL DEFAULT 0,
  pause          TEXT,
  rebuilding     INTEGER NOT NULL DEFAULT 0,
  reset_number   INTEGER NOT NULL DEFAULT 0,
  reset_offsets  TEXT,
  fence_floor    INTEGER NOT NULL DEFAULT 0,
  ended_epoch_id INTEGER
);
