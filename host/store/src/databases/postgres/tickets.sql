CREATE TABLE IF NOT EXISTS keylane_tickets (
  epoch_id       BIGINT NOT NULL,
  transaction_id BIGINT NOT NULL,
  open_tickets   BYTEA NOT NULL,
  PRIMARY KEY (epoch_id, transaction_id)
);
