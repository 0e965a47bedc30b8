//! A database's refusal of one record holds that record.
