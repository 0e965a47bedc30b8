//! `keylane verify`: works out which records of a key have made its row in the target.
