//! The settings of a running pipeline that the guard needs.

use std::time::Duration;

use super::held::Owner;
use crate::Contract;
use crate::contract::{Effect, Mode};

/// What to do with a record whose order against the applied version is unknown, or whose content differs from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnConflict {
    #[default]
    Hold,
    /// Count the record as a duplicate.
    Skip,
}

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub mode: Mode,
    /// The version at which a sequence starts.
    pub first: i64,
    /// Whether the contract gives each event an ID.
    pub has_ids: bool,
    pub effect: Effect,
    /// See [`Contract::is_fenced`].
    pub is_fenced: bool,
    /// See [`Contract::soft_deletes`].
    pub soft_deletes: bool,
    pub on_conflict: OnConflict,
    /// `errors.max_version_jump`.
    pub max_version_jump: Option<u64>,
    /// This instance, as the owner of claims.
    pub owner: Owner,
    /// How long other instances must wait before they take over a claim.
    pub lease: Duration,
}

impl Rules {
    pub fn new(contract: &Contract, on_conflict: OnConflict, owner: Owner, lease: Duration) -> Self {
        let Contract { mode, first, effect, is_fenced, soft_deletes, .. } = *contract;
        Self {
            mode,
            first,
            has_ids: contract.id.is_some(),
            effect,
            is_fenced,
            soft_deletes,
            on_conflict,
            max_version_jump: None,
            owner,
            lease,
        }
    }

    /// Whether a key's newest record may go before the records that it supersedes. With a limit on jumps it can't,
    /// since it would seem to jump.
    pub(super) fn overtakes(&self) -> bool {
        self.effect == Effect::External && self.mode == Mode::Latest && self.max_version_jump.is_none()
    }
}
