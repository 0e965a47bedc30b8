CREATE TABLE IF NOT EXISTS sensor_stats (
  sensor   BIGINT PRIMARY KEY,
  readings BIGINT NOT NULL,
  total    BIGINT NOT NULL,
  highest  BIGINT NOT NULL
);
