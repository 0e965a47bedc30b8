//! Rows that a database refuses, keeps out or has locked. They cost few transactions, and delay no other key.
