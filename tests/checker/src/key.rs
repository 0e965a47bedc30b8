//! The checks, each on one key's part of a history.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Event, Fault, History, Promise, Reason, Violation};

#[derive(Default)]
pub(crate) struct KeyHistory<'a> {
    pub sent: Vec<&'a (Event, i32)>,
    pub effects: Vec<&'a Event>,
    pub held: Vec<&'a (Event, Reason)>,
    pub dropped: Vec<&'a Event>,
}

type Findings<'a> = Vec<(&'a Event, Fault)>;

impl Promise {
    /// Copies of one event have the same.
    fn identity(self, event: &Event) -> u64 {
        if self == Self::EveryId { event.content } else { event.version }
    }
}

impl<'a> KeyHistory<'a> {
    pub fn check(&self, whole: &History) -> Vec<Violation> {
        let findings = [
            self.order_and_once(whole),
            self.lost(whole),
            self.lost_rivals(whole),
            self.stuck(whole),
            self.state(whole),
        ];
        findings
            .into_iter()
            .flatten()
            .map(|(event, fault)| Violation { event: event.clone(), fault })
            .collect()
    }

    fn sent(&self) -> impl Iterator<Item = &'a Event> {
        self.sent.iter().map(|(event, _)| event)
    }

    /// The highest version that took effect in order.
    fn reached(&self, whole: &History) -> Option<u64> {
        self.effects.iter().filter(|effect| !whole.forced.contains(effect)).map(|effect| effect.version).max()
    }

    fn order_and_once(&self, whole: &History) -> Findings<'a> {
        let (sent, mut seen, mut findings) =
            (self.sent().collect::<BTreeSet<_>>(), BTreeSet::new(), Vec::new());
        let dropped: BTreeSet<u64> = self.dropped.iter().map(|event| event.version).collect();
        let mut reached = None;
        for &effect in &self.effects {
            let (version, is_forced) = (effect.version, whole.forced.contains(effect));
            // A forced conflict shares its version with what was applied, but not its content.
            let is_new = seen.insert((whole.promise.identity(effect), is_forced.then_some(effect.content)));
            let mut passed = reached.map_or(1, |reached| reached + 1)..version;
            let fault = match reached {
                _ if !sent.contains(effect) => Some(Fault::NeverSent),
                _ if !is_new => Some(Fault::Repeated),
                _ if is_forced => continue,
                Some(after) if after > version => Some(Fault::Backward { after }),
                _ if whole.promise == Promise::Sequence => {
                    passed.find(|lower| !dropped.contains(lower)).map(|missing| Fault::Premature { missing })
                }
                _ => None,
            };
            findings.extend(fault.map(|fault| (effect, fault)));
            reached = reached.max(Some(version));
        }
        findings
    }

    fn lost(&self, whole: &History) -> Findings<'a> {
        let held = self.held.iter().map(|(event, _)| event);
        let accounted = self.effects.iter().chain(&self.dropped).copied().chain(held);
        let mut accounted: BTreeSet<u64> = accounted.map(|event| whole.promise.identity(event)).collect();
        let highest = self.effects.iter().map(|effect| effect.version).max();
        let overtaken = highest.filter(|_| whole.promise == Promise::Latest);
        let is_lost = |event: &&Event| {
            Some(event.version) > overtaken && accounted.insert(whole.promise.identity(event))
        };
        self.sent().filter(is_lost).map(|event| (event, Fault::Lost)).collect()
    }

    /// A rival of a lower version may have come when its key had moved on, and is then a duplicate.
    fn lost_rivals(&self, whole: &History) -> Findings<'a> {
        let passed = self.dropped.iter().map(|event| event.version).max();
        let last = self.reached(whole).filter(|last| whole.holds_conflicts && Some(*last) >= passed);
        let held = self.held.iter().map(|(event, _)| event);
        let mut accounted: BTreeSet<_> =
            self.effects.iter().chain(&self.dropped).copied().chain(held).collect();
        let rivals = self.sent().filter(|event| Some(event.version) == last && accounted.insert(event));
        rivals.map(|event| (event, Fault::Lost)).collect()
    }

    fn stuck(&self, whole: &History) -> Findings<'a> {
        if self.held.is_empty() {
            return Vec::new();
        }
        let (promise, reached) = (whole.promise, self.reached(whole));
        let mut contents = BTreeMap::<u64, BTreeSet<u64>>::new();
        for event in self.sent() {
            contents.entry(event.version).or_default().insert(event.content);
        }
        let first_missing = (reached.unwrap_or(0) + 1..).find(|version| !contents.contains_key(version));
        let has_failed = self.held.iter().any(|(_, reason)| *reason == Reason::Failed);
        let overtakable = self.overtakable();
        let in_order = self.effects.iter().filter(|effect| !whole.forced.contains(effect));
        let applied: BTreeSet<u64> = in_order.map(|effect| promise.identity(effect)).collect();

        let is_borne_out = |event: &Event, reason| match reason {
            Reason::Early => promise == Promise::Sequence && first_missing < Some(event.version),
            Reason::Waiting => promise != Promise::Latest && has_failed,
            Reason::Failed => whole.bad.contains(event) && Some(event.version) >= reached,
            Reason::Invalid => whole.bad.contains(event),
            Reason::Late => {
                matches!(promise, Promise::Every | Promise::EveryId)
                    && overtakable.contains(event)
                    && !applied.contains(&promise.identity(event))
            }
            Reason::Conflict => contents.get(&event.version).is_some_and(|contents| contents.len() > 1),
        };
        // A forced record that fails is still behind its key, and has said so before.
        let is_stuck = |(event, reason): &&&(Event, Reason)| {
            let was_forced = *reason == Reason::Failed && whole.forced.contains(event);
            !was_forced && !is_borne_out(event, *reason)
        };
        self.held.iter().filter(is_stuck).map(|(event, reason)| (event, Fault::Stuck(*reason))).collect()
    }

    /// The events that a higher version may be read before: it is earlier in their partition, or in another.
    fn overtakable(&self) -> BTreeSet<&'a Event> {
        let (mut highest, mut so_far) = (BTreeMap::<i32, u64>::new(), BTreeMap::<i32, u64>::new());
        let raise = |highest: &mut BTreeMap<i32, u64>, (event, partition): &(Event, i32)| {
            let version = highest.entry(*partition).or_default();
            *version = event.version.max(*version);
            *version
        };
        for sent in &self.sent {
            raise(&mut highest, sent);
        }
        let is_overtakable = |sent @ (event, partition): &&&(Event, i32)| {
            raise(&mut so_far, sent) > event.version
                || highest.iter().any(|(other, version)| other != partition && *version > event.version)
        };
        self.sent.iter().filter(is_overtakable).map(|(event, _)| event).collect()
    }

    fn state(&self, whole: &History) -> Findings<'a> {
        let Some((state, last)) = whole.state.as_ref().zip(self.effects.last()) else { return Vec::new() };
        let found = state.get(&last.key).copied();
        (found != Some(last.version)).then_some((*last, Fault::WrongState { found })).into_iter().collect()
    }
}
