CREATE TABLE wallet (id TEXT PRIMARY KEY, balance DECIMAL NOT NULL CHECK (balance >= 0));
