CREATE TABLE IF NOT EXISTS orders (
  id      BIGINT PRIMARY KEY,
  version BIGINT NOT NULL,
  email   VARCHAR(200),
  total   DECIMAL(20, 2),
  region  VARCHAR(20)
);
