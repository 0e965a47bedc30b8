//! Tests of the guard, with an in-memory store and target.

mod busy_keys;
mod calls;
mod corrections;
mod every;
mod fences;
mod latest;
mod pending;
mod queues;
mod row_changes;
mod sources;

mod too_high;
mod world;
