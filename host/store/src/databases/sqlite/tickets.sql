CREATE TABLE IF NOT EXISTS keylane_tickets (
  epoch_id       INTEGER NOT NULL,
  transaction_id INTEGER NOT NULL,
  open_tickets   BLOB NOT NULL,
  PRIMARY KEY (epoch_id, transaction_id)
);
