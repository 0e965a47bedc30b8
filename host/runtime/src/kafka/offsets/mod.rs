//! Where a consumer group continues in each partition.
//!
//! Three things have a say: the group's commit in Kafka, the store's copy of it, and an operator's reset. `stored` reads
//! the last two, `history` decides between all three, and `group` shows and moves the result from outside the group.
//! `positions` gives the result to the guard.

mod group;
mod history;
mod positions;
mod stored;

pub use self::group::{Destination, Move, Progress};
pub(super) use self::history::{History, Resume};
pub(super) use self::stored::Saved;
pub use self::stored::StoredOffsets;
