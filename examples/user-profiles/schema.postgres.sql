CREATE TABLE IF NOT EXISTS user_profile (
  user_id    BIGINT PRIMARY KEY,
  version    BIGINT NOT NULL,
  name       VARCHAR(100) NOT NULL,
  city       VARCHAR(100),
  updated_at TIMESTAMPTZ
);
