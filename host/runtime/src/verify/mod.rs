//! `keylane verify`: compares the target with the topics, and repairs it.
