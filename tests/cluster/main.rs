//! keylane on a cluster of three brokers.
