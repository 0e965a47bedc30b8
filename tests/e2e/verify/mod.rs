//! `keylane verify`.
