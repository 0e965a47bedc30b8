//! The guard against a store and a target that live in memory.

mod calls;
mod latest;
mod queues;
mod sources;

mod world;
