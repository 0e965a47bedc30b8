//! Held records: records that cannot be applied now, and are saved in the store with a reason.
//!
//! The rows that have a [`QueuePosition`] form their key's queue. Only the head of a queue may be
//! applied, and a record from Kafka may be applied only if it would be the head.
//!
//! The guard works with a [`HeldStatus`], which can only be a valid state. Stores work with the flat
//! [`HeldColumns`]. `columns.rs` converts between the two.

mod columns;
mod rows;
mod status;

pub use columns::{HeldColumns, State};
pub use rows::{DueRow, HeldRowUpdate, NewHeldRow, RecordAddress, RowId, StoredHeldRow};
pub(super) use status::{ClaimStage, HeldRecord, HeldStatus, PendingRequest, QueueSlot};
pub use status::{Owner, QueuePosition, Request};
use strum::{EnumString, IntoStaticStr, VariantArray};

/// Why a record is held. The names are stored, and appear in JSON output and metric labels.
///
/// A name has at most 16 characters, which is the width of the column in MySQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Reason {
    /// One of these:
    /// - The plugin or the database rejected the record, at once or after retries (`key/attempt.rs`).
    /// - A transform step failed, and the record still has its key and version (`key/attempt.rs`).
    /// - The record is a partial change, and needs values from an earlier `failed` record (`key/decide.rs`).
    Failed,
    /// One of these:
    /// - The record can't be decoded, or has no key or no version (`judge.rs`).
    /// - It has a key and a version, but decoding gave it an `invalid_reason` (`key/decide.rs`).
    /// - It was held already, and no longer decodes to the key of its row (`key/mod.rs`).
    Invalid,
    /// A newer version of the key was applied before the record arrived.
    Late,
    /// The same version was applied with different content, or the order of two records is unknown.
    Conflict,
    /// The version is higher than the applied one by more than `errors.max_version_jump`.
    Jump,
    /// The record's external call has no answer, and its message can't be read again (`key/pending.rs`). The row has
    /// no message.
    Lost,
    /// An earlier version in the key's sequence has not arrived.
    Early,
    /// One of these:
    /// - The record is behind another record in its key's queue (`key/mod.rs`).
    /// - It was `early`, and the head of its queue has now failed (`key/finish.rs`).
    /// - It is being retried, and was moved to the store so that its offset can be committed (`key/attempt.rs`).
    /// - It has been claimed for an external call (`key/claim.rs`). Operators see it once a call has failed.
    Waiting,
}

impl Reason {
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn from_name(name: &str) -> Option<Self> {
        name.parse().ok()
    }

    /// Whether the record stays held until an operator acts. keylane releases the other records itself.
    pub fn needs_operator(self) -> bool {
        match self {
            Self::Failed | Self::Invalid | Self::Late | Self::Conflict | Self::Jump | Self::Lost => true,
            Self::Early | Self::Waiting => false,
        }
    }
}
