-- It has no unique index: only keylane keeps an entry from being added twice.
CREATE TABLE IF NOT EXISTS ledger (
  account VARCHAR(40) NOT NULL,
  seq     BIGINT NOT NULL,
  cents   BIGINT NOT NULL
);
