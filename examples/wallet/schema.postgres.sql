CREATE TABLE IF NOT EXISTS wallet (
  id      VARCHAR(40) PRIMARY KEY,
  balance DECIMAL(30, 2) NOT NULL,
  CONSTRAINT no_overdraft CHECK (balance >= 0)
);
