//! `keylane verify`: the row that a key should have, and how a stored row differs from it.
