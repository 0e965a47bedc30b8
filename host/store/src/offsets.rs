//! How far each consumer group has come in each partition.

pub struct SavedOffset;
