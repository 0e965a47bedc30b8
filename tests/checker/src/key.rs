//! The checks, each on one key's part of a history.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Event, Fault, History, Promise, Reason, Violation};

#[derive(Default)]
pub(crate) struct KeyHistory<'a> {
    pub sent: Vec<&'a (Event, i32)>,
    pub effects: Vec<&'a Event>,
    pub held: Vec<&'a (Event, Reason)>,
    pub dropped: Vec<&'a Event>,
    pub missed: Vec<&'a Event>,
}

pub(crate) type Findings<'a> = Vec<(&'a Event, Fault)>;

impl Promise {
    /// A number that is the same for all copies of one event.
    fn identity(self, event: &Event) -> u64 {
        if self == Self::EveryId { event.content } else { event.version }
    }
}

impl<'a> KeyHistory<'a> {
    pub fn check(&self, history: &History) -> Vec<Violation> {
        let findings = [
            self.order_and_once(history),
            self.lost(history),
            self.lost_conflicts(history),
            self.stuck(history),
            self.state(history),
            self.untrue_outcomes(history),
            self.lost_fields(history),
        ];
        findings
            .into_iter()
            .flatten()
            .map(|(event, fault)| Violation { event: event.clone(), fault })
            .collect()
    }

    pub fn sent(&self) -> impl Iterator<Item = &'a Event> {
        self.sent.iter().map(|(event, _)| event)
    }

    /// The highest version that took effect in order.
    fn reached(&self, history: &History) -> Option<u64> {
        self.effects
            .iter()
            .filter(|effect| !history.forced.contains(effect))
            .map(|effect| effect.version)
            .max()
    }

    fn order_and_once(&self, history: &History) -> Findings<'a> {
        let sent = self.sent().collect::<BTreeSet<_>>();
        let mut seen = BTreeSet::new();
        let mut findings = Vec::new();
        let dropped: BTreeSet<u64> = self.dropped.iter().map(|event| event.version).collect();
        let mut reached = None;
        for &effect in &self.effects {
            let version = effect.version;
            let is_forced = history.forced.contains(effect);
            // A forced conflict shares its version with what was applied, but not its content.
            let is_new = seen.insert((history.promise.identity(effect), is_forced.then_some(effect.content)));
            let mut passed = reached.map_or(1, |reached| reached + 1)..version;
            let fault = match reached {
                _ if !sent.contains(effect) => Some(Fault::NeverSent),
                _ if !is_new => Some(Fault::Repeated),
                _ if is_forced => continue,
                Some(after) if after > version => Some(Fault::Backward { after }),
                _ if history.promise == Promise::Sequence => {
                    passed.find(|lower| !dropped.contains(lower)).map(|missing| Fault::Premature { missing })
                }
                _ => None,
            };
            findings.extend(fault.map(|fault| (effect, fault)));
            reached = reached.max(Some(version));
        }
        findings
    }

    fn lost(&self, history: &History) -> Findings<'a> {
        let held = self.held.iter().map(|(event, _)| event);
        let accounted = self.effects.iter().chain(&self.dropped).chain(&self.missed).copied().chain(held);
        let mut accounted: BTreeSet<u64> = accounted.map(|event| history.promise.identity(event)).collect();
        let highest = self.effects.iter().map(|effect| effect.version).max();
        let overtaken = highest.filter(|_| history.promise == Promise::Latest);
        let is_lost = |event: &&Event| {
            Some(event.version) > overtaken && accounted.insert(history.promise.identity(event))
        };
        self.sent().filter(is_lost).map(|event| (event, Fault::Lost)).collect()
    }

    /// Finds conflicts at the key's last version that were not held. A conflict at a lower version may have
    /// arrived after its key had advanced, and then counts as a duplicate.
    fn lost_conflicts(&self, history: &History) -> Findings<'a> {
        let passed = self.dropped.iter().map(|event| event.version).max();
        let last = self.reached(history).filter(|last| history.holds_conflicts && Some(*last) >= passed);
        let held = self.held.iter().map(|(event, _)| event);
        let mut accounted: BTreeSet<_> =
            self.effects.iter().chain(&self.dropped).chain(&self.missed).copied().chain(held).collect();
        let is_corrected = |event: &Event| {
            history.correctable.contains(event)
                && self.sent().any(|other| other.version == event.version && other != event)
        };
        let conflicts = self
            .sent()
            .filter(|event| Some(event.version) == last && accounted.insert(event) && !is_corrected(event));
        conflicts.map(|event| (event, Fault::Lost)).collect()
    }

    fn stuck(&self, history: &History) -> Findings<'a> {
        if self.held.is_empty() {
            return Vec::new();
        }
        let promise = history.promise;
        let reached = self.reached(history);
        let mut contents = BTreeMap::<u64, BTreeSet<u64>>::new();
        for event in self.sent() {
            contents.entry(event.version).or_default().insert(event.content);
        }
        let is_missing = |version: &u64| {
            !contents.contains_key(version) || self.missed.iter().any(|missed| missed.version == *version)
        };
        let first_missing = (reached.unwrap_or(0) + 1..).find(is_missing);
        let holds = |wanted| self.held.iter().any(|(_, reason)| *reason == wanted);
        let is_blocked = (promise != Promise::Latest && holds(Reason::Failed))
            || (!history.is_fenced && holds(Reason::Lost));
        let overtakable = self.overtakable();
        let in_order = self.effects.iter().filter(|effect| !history.forced.contains(effect));
        // Nobody knows that a lost event took effect, so it releases no failed one.
        let is_known = |effect: &&&Event| !self.held.contains(&&((**effect).clone(), Reason::Lost));
        let confirmed = in_order.clone().filter(is_known).map(|effect| effect.version).max();
        let applied: BTreeSet<u64> = in_order.map(|effect| promise.identity(effect)).collect();

        let lowest = self.sent().map(|event| event.version).min().unwrap_or_default();
        let may_jump =
            |event: &Event| history.max_jump.is_some_and(|max_jump| event.version > lowest + max_jump);

        let has_conflict =
            |event: &Event| contents.get(&event.version).is_some_and(|contents| contents.len() > 1);
        let is_justified = |event: &Event, reason| match reason {
            Reason::Early => promise == Promise::Sequence && first_missing < Some(event.version),
            Reason::Waiting => is_blocked,
            Reason::Failed if self.may_need_earlier(event, history) => Some(event.version) >= confirmed,
            // An accepted jump that arrived before the failed event goes first.
            Reason::Failed => {
                history.bad.contains(event)
                    && (Some(event.version) >= confirmed
                        || self.effects.iter().any(|effect| may_jump(effect)))
            }
            Reason::Invalid => history.bad.contains(event),
            // Once its receipt is pruned, an applied version can't be told from a late one with other content.
            Reason::Late => {
                let has_other_content = || has_conflict(event) && !self.effects.contains(&event);
                matches!(promise, Promise::Every | Promise::EveryId)
                    && match applied.contains(&promise.identity(event)) {
                        true => promise == Promise::Every && has_other_content(),
                        false => {
                            overtakable.contains(event) || may_jump(event) || self.missed.contains(&event)
                        }
                    }
            }
            Reason::Conflict => {
                has_conflict(event)
                    || (history.is_fenced && self.missed.iter().any(|missed| missed.version > event.version))
            }
            Reason::Jump => may_jump(event),
            Reason::Lost => self.missed.contains(&event),
        };
        // A forced record that fails is still below its key's version, so the rule for `Failed` doesn't apply
        // to it.
        let is_stuck = |(event, reason): &&&(Event, Reason)| {
            let was_forced = *reason == Reason::Failed && history.forced.contains(event);
            !was_forced && !is_justified(event, *reason)
        };
        self.held.iter().filter(is_stuck).map(|(event, reason)| (event, Fault::Stuck(*reason))).collect()
    }

    /// The events that may be read after a higher version, because that version is earlier in their partition
    /// or is in another partition.
    pub fn overtakable(&self) -> BTreeSet<&'a Event> {
        let mut highest = BTreeMap::<i32, u64>::new();
        let mut so_far = BTreeMap::<i32, u64>::new();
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

    fn untrue_outcomes(&self, history: &History) -> Findings<'a> {
        let promise = history.promise;
        let applied: BTreeSet<u64> = self.effects.iter().map(|effect| promise.identity(effect)).collect();
        let highest = self.effects.iter().map(|effect| effect.version).max();
        let fault = |event: &Event| {
            if history.counted_applied.contains(event) && !applied.contains(&promise.identity(event)) {
                return Some(Fault::NotApplied);
            }
            // Under the other promises, `lost` finds an event that was wrongly discarded.
            let is_outdated = promise != Promise::Latest || highest >= Some(event.version);
            (history.counted_outdated.contains(event) && !is_outdated).then_some(Fault::NotOutdated)
        };
        self.sent().filter_map(|event| Some((event, fault(event)?))).collect()
    }

    fn state(&self, history: &History) -> Findings<'a> {
        let Some((state, last)) = history.state.as_ref().zip(self.effects.last()) else { return Vec::new() };
        let found = state.get(&last.key).copied();
        (found != Some(last.version)).then_some((*last, Fault::WrongState { found })).into_iter().collect()
    }
}
