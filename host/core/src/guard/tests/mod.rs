//! Tests of the guard, with an in-memory store and target.

mod calls;
mod every;
mod latest;
mod orders;
mod queues;
mod sources;

mod world;
