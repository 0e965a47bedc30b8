//! The guard decides whether each record is applied, discarded or held. It is a pure function.
//!
//! # One transaction
//!
//! 1. The store locks the [`GuardRow`] of each key in a batch, and reads a [`Snapshot`].
//! 2. [`judge`] compares each record with its key's guard row and held rows, and returns a [`Judgement`].
//! 3. The store saves the [`Writes`] and commits.
//!
//! A transactional plugin gets the [`Admitted`] records before that commit, so its effects and the guard
//! rows commit together. An external plugin can't join the transaction. For it, the guard makes a [`Claim`],
//! which is usually a [`PendingRecord`] in the guard row. The call is made after the commit, and a second transaction
//! judges the record again with the answer. If the target is fenced, the record is sent with a [`Fence`].
//!
//! # One record
//!
//! A record from Kafka, a held record that is due and a call's answer all take the same path, in `key/`:
//!
//! | question | where | if not |
//! | --- | --- | --- |
//! | Is it new, or is its held row ready? | `key/mod.rs` | It is a duplicate, or stays held. |
//! | Does its version allow it? | `key/decide.rs`, `key/too_high.rs`, `mode/` | It is discarded, held, or queued at a gap. |
//! | Is nothing before it in its key's queue, but a failed record that it corrects? | `key/mod.rs`, `key/corrections.rs` | It joins the queue. |
//! | Has no attempt at it failed? | `key/attempt.rs` | It is held as `failed`, or to be retried later. |
//!
//! `key/outcomes.rs` carries out the last column. A record that passes all four is admitted or claimed. After a key's
//! last record, `key/finish.rs` makes the head of the key's queue due if it can be applied. The held-row poller then
//! brings that row to the guard.
//!
//! # From verdict to outcome
//!
//! 1. A `Verdict` is what a record's version and content allow: apply, early, discard or hold. It stays in the guard.
//! 2. The key's queue and the record's last attempt turn the verdict into a [`Disposition`], which tells the engine
//!    what to do with the entry. For example, `Verdict::Apply` may end as applied, claimed, or held as `waiting`.
//! 3. An [`Outcome`](crate::Outcome) is what users see in metrics. Only `Disposition::Done` has one.
//!
//! A [`Judgement`] has the dispositions of a whole batch, with the writes that make them true.
//!
//! The guard "discards" a stale, duplicate or ignored record. An operator "skips" a held record, or a gap.
//!
//! # The other files
//!
//! - `mode/` has all that differs between `latest`, `every` and `sequence`, in one file for each mode.
//! - `deletes.rs` and `source_order.rs` order records for which comparing versions is not enough.
//! - `key/claim.rs` makes claims, and `key/pending.rs` handles a pending record whose owner may be gone.
//! - `obsolete.rs` lets a store put off reading a key's `failed` rows.
//! - `receipt.rs` recognises an event that was applied or held before.
//! - [`held`] has the states of a held record, and their stored columns.
//! - [`operator`] has the rules of `held retry` and `held skip`. [`seed`], [`forget`] and [`replay`] have those of
//!   the commands with these names, and [`history`] has those of `verify`.
//! - `memory.rs` is a store for tests, and `script.rs` makes random scripts that compare it with the SQL stores.
//!
//! # Adding a held reason
//!
//! These steps are for a reason that needs an operator, because `Verdict::Hold` always saves a row outside the
//! key's queue, and only an operator makes such a row due. A reason that keylane resolves itself, as it does
//! `early` and `waiting`, also needs rules for the queue in `key/`, and must be excluded in `ops/alerts.yml`.
//!
//! 1. Add it to [`Reason`](held::Reason) in `held/mod.rs`, and to `Reason::needs_operator` there. Its name may have
//!    at most 16 characters.
//! 2. Return `Verdict::Hold` with it, from a file in `mode/` or from `key/decide.rs`.
//! 3. Decide whether it is one of the reasons that a tombstone doesn't count, in `mode/exceptions.rs`.
//! 4. Say what `held retry` does with it in `operator.rs`, and what the operator is advised in
//!    `host/runtime/src/operator/advice.rs`. The compiler asks for both.
//! 5. Add it to the help text of `--reason` in `host/keylane/src/cli/held.rs`.
//! 6. Teach it to `tests/checker`, and describe it in the docs.
//!
//! The stores need no change, because they save the reason's name as text. Metrics, `--reason` and the web
//! page list `Reason::ALL`.

mod admitted;
mod case;
mod deletes;
mod entry;
mod fence;
pub mod forget;
pub mod held;
pub mod history;
mod judge;
mod kept_out;
mod key;
#[cfg(any(test, feature = "testing"))]
pub mod memory;
mod mode;
mod obsolete;
pub mod operator;
pub mod outcome;
mod pending;
mod receipt;
mod replay;
mod row;
mod rules;
#[cfg(any(test, feature = "testing"))]
pub mod script;
mod seed;
mod source_order;
#[cfg(test)]
mod tests;
mod transaction;
mod verdict;

pub use admitted::{Admission, Admitted, CLAIM_FRESH_FOR, Claim, Epoch, LEASE_MARGIN};
pub use entry::{AssignmentId, Entry};
pub(crate) use entry::{ENTRY_OVERHEAD, Handling, LaneId, LastAttempt, Origin};
pub use fence::Fence;
pub use judge::judge;
pub use obsolete::{ObsoleteRows, needs_failed_rows};
pub use pending::{ClaimedRow, PendingRecord, Positions, Ticket};
pub use receipt::{IssuedReceipt, Receipt};
pub use replay::replay;
pub use row::{AppliedChange, AppliedVersion, GuardRow};
pub use rules::{OnConflict, Rules};
pub use seed::seed;
pub use transaction::{BEHIND, Disposition, HeldNotice, Judgement, Snapshot, Writes};
