//! Checks keylane's promises against a [`History`]: what was produced, what the target saw, and what an
//! operator saw and did. The crate has no dependencies, so it can't share a bug with the code that it checks.

mod deletes;
mod key;
mod merges;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use key::KeyHistory;
pub use merges::Merges;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Event {
    pub key: String,
    pub version: u64,
    /// Distinguishes events that have the same version. Under [`Promise::EveryId`] it is the event's id.
    pub content: u64,
}

impl From<(String, u64)> for Event {
    fn from((key, version): (String, u64)) -> Self {
        Self { key, version, content: 0 }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.key, self.version)?;
        if self.content != 0 { write!(f, "/{}", self.content) } else { Ok(()) }
    }
}

/// Which events must take effect. Under every promise, a key's versions only increase.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Promise {
    /// Each key's newest version.
    #[default]
    Latest,
    /// Each version.
    Every,
    /// Each id, at whichever version.
    EveryId,
    /// Each version, counting from 1, and no version before its predecessor.
    Sequence,
}

/// The reason that `keylane held list` shows for a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Early,
    Waiting,
    Failed,
    Invalid,
    Late,
    Conflict,
    Jump,
    Lost,
}

/// A record of one run, taken when the faults have ended and the consumer has nothing left to do.
#[derive(Clone, Debug, Default)]
pub struct History {
    pub promise: Promise,
    /// Each event with its partition. The events of a partition are in the order of their offsets.
    pub sent: Vec<(Event, i32)>,
    /// The effects, in the order that they happened.
    pub effects: Vec<Event>,
    /// Calls that started while another call for the same key was running.
    pub overlapping: Vec<Event>,
    /// Each key's version in the target, if the target can be read.
    pub state: Option<BTreeMap<String, u64>>,
    pub held: Vec<(Event, Reason)>,
    /// Whether a second content of one version must be held, as under `errors.on_conflict: hold`.
    pub holds_conflicts: bool,
    /// Events that were sent in an unreadable form, or that the target refused.
    pub bad: BTreeSet<Event>,
    /// Events that have failed at some time. Another event with the same version may replace one of them.
    pub correctable: BTreeSet<Event>,
    /// A version may be held if it is more than this above the version that its key had reached.
    pub max_jump: Option<u64>,
    /// Events that may have no effect: an operator skipped the event or its gap, or the event arrived after
    /// its key's receipts were pruned.
    pub dropped: BTreeSet<Event>,
    /// Events that an operator forced to be applied out of order.
    pub forced: BTreeSet<Event>,
    /// Events that retention or a reset of the offsets passed before they had an outcome.
    pub missed: BTreeSet<Event>,
    /// Whether the target refuses a request that arrives late. A `lost` record then blocks nothing.
    pub is_fenced: bool,
    /// Events that were counted as `applied`.
    pub counted_applied: BTreeSet<Event>,
    /// Events that were counted as `stale` or `superseded`.
    pub counted_outdated: BTreeSet<Event>,
    /// `None` unless the target merges each event into its key's document.
    pub merges: Option<Merges>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The event took effect after this higher version.
    Backward {
        after: u64,
    },
    /// The event took effect before this lower version of its sequence.
    Premature {
        missing: u64,
    },
    Repeated,
    Overlapping,
    NeverSent,
    /// The event had no effect and is not held, and the promise doesn't allow that.
    Lost,
    /// The event is held, and nothing in the history justifies the reason.
    Stuck(Reason),
    /// The event was its key's last effect, but the target has this version.
    WrongState {
        found: Option<u64>,
    },
    /// A replay applied, held or released the event.
    ChangedByReplay,
    /// The event was counted as applied, and had no effect.
    NotApplied,
    /// The event was counted as stale or superseded, and nothing as new as it took effect.
    NotOutdated,
    /// The key's document has an older value of this field than the event's, or none.
    FieldLost(char),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub event: Event,
    pub fault: Fault,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is {:?}", self.event, self.fault)
    }
}

impl History {
    pub fn check(&self) -> Vec<Violation> {
        let mut keys = BTreeMap::<&str, KeyHistory<'_>>::new();
        self.sent.iter().for_each(|sent| keys.entry(&sent.0.key).or_default().sent.push(sent));
        self.effects.iter().for_each(|effect| keys.entry(&effect.key).or_default().effects.push(effect));
        self.held.iter().for_each(|held| keys.entry(&held.0.key).or_default().held.push(held));
        self.dropped.iter().for_each(|event| keys.entry(&event.key).or_default().dropped.push(event));
        self.missed.iter().for_each(|event| keys.entry(&event.key).or_default().missed.push(event));
        let overlaps =
            self.overlapping.iter().cloned().map(|event| Violation { event, fault: Fault::Overlapping });
        keys.values().flat_map(|key| key.check(self)).chain(overlaps).collect()
    }

    /// `after` is the same history once its topic has been read again from the start.
    pub fn check_replay(&self, after: &Self) -> Vec<Violation> {
        let mut rows = BTreeMap::<_, i64>::new();
        self.held.iter().for_each(|held| *rows.entry(held).or_default() -= 1);
        after.held.iter().for_each(|held| *rows.entry(held).or_default() += 1);
        let rows = rows.into_iter().filter(|(_, change)| *change != 0).map(|((event, _), _)| event);
        let changed = after.effects.iter().skip(self.effects.len()).chain(rows);
        changed.map(|event| Violation { event: event.clone(), fault: Fault::ChangedByReplay }).collect()
    }
}

/// Takes calls with their tokens, in the order that they started. Drops each call that repeats its key's
/// previous call.
pub fn without_repeats(calls: impl IntoIterator<Item = (Event, String)>) -> Vec<Event> {
    let mut last = BTreeMap::new();
    let is_new =
        |call: &(Event, String)| last.insert(call.0.key.clone(), call.clone()).as_ref() != Some(call);
    calls.into_iter().filter(is_new).map(|(event, _)| event).collect()
}
