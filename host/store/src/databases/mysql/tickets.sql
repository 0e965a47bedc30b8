CREATE TABLE IF NOT EXISTS keylane_tickets (
  epoch_id       BIGINT NOT NULL,
  transaction_id BIGINT NOT NULL,
  open_tickets   BLOB NOT NULL,
  PRIMARY KEY (epoch_id, transaction_id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
