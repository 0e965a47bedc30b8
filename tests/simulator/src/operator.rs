//! `held retry`, `held skip` and the pruning of receipts, and the losses that each of them permits.

use std::collections::BTreeSet;

use keylane_checker::Event;
use keylane_core::contract::Mode;
use keylane_core::guard::held::{QueuePosition, Reason, Request};
use keylane_core::guard::memory::Row;
use keylane_core::guard::operator::RowChange;

use crate::plan::{Versions, pick};
use crate::world::World;

impl World {
    pub fn event_of(&self, row: &Row) -> &Event {
        self.topic.event_at(row.address.partition, row.address.offset)
    }

    /// Makes a change that the commands allow, to an open row or to all of its key and reason.
    pub fn operate(&mut self) {
        let open: Vec<&Row> = self.store.open().collect();
        let Some(chosen) = self.random.choice(open).cloned().filter(|_| self.is_unlocked()) else { return };
        let reason = chosen.columns.reason;
        let (name, request) = match (reason, self.random.bool()) {
            (Reason::Failed | Reason::Invalid, true) => ("held retry", Some(Request::Retry)),
            (Reason::Late | Reason::Conflict, true) => ("held retry --force", Some(Request::Force)),
            (Reason::Jump, true) => ("jump accepted", Some(Request::Gap)),
            (Reason::Early, true) => ("held skip --gap", Some(Request::Gap)),
            _ => ("held skip", None),
        };
        let is_alone = pick(&mut self.random, &[false, false, true]);
        let is_selected = |row: &Row| {
            row.columns.reason == reason
                && if is_alone { row.address == chosen.address } else { row.key == chosen.key }
        };
        let selected: Vec<Row> = self.store.open().filter(|row| is_selected(row)).cloned().collect();
        if request.is_none() && selected.iter().any(|row| self.may_decide_a_tombstone(self.event_of(row))) {
            return;
        }
        for row in &selected {
            let event = self.event_of(row).clone();
            self.trace.note(name, || format!("{event}, which is {}", reason.name()));
            match request {
                Some(Request::Retry) => {}
                Some(Request::Gap) if reason == Reason::Jump => {}
                Some(Request::Force) => drop(self.forced.insert(event)),
                Some(Request::Gap) => self.excuse_missing(&event.key, event.version),
                None => self.note_skipped(row),
            }
        }
        self.store.change_rows_where(
            reason,
            is_selected,
            request.map_or(RowChange::Skip, RowChange::SetRequest),
        );
    }

    /// `held skip --reason lost`.
    pub fn skip_lost(&mut self) {
        let lost: Vec<Row> =
            self.store.open().filter(|row| row.columns.reason == Reason::Lost).cloned().collect();
        lost.iter().for_each(|row| self.note_skipped(row));
        self.store.change_rows(Reason::Lost, RowChange::Skip);
    }

    fn note_skipped(&mut self, row: &Row) {
        let event = self.event_of(row).clone();
        let is_lost = row.columns.reason == Reason::Lost;
        // The row's call had no definite answer, so its request may have arrived, or may still arrive at any time.
        if is_lost || row.columns.queue_position == Some(QueuePosition::Called) {
            self.forced.insert(event.clone());
        }
        if is_lost {
            self.trace.note("lost record skipped", || event.to_string());
        } else if row.columns.owner.is_some() {
            self.trace.count("claim skipped");
        }
        self.skipped.insert(event);
    }

    /// A tombstone with no version takes its version from earlier records, but not from skipped ones. The checker
    /// fixes the order when events are sent. So an event that may decide a tombstone's version is never skipped.
    fn may_decide_a_tombstone(&self, event: &Event) -> bool {
        let versions = || {
            self.topic.events().filter(|(other, _)| other.key == event.key).map(|(other, _)| other.version)
        };
        let delete = event.version | 1;
        self.plan.versions == Versions::CountedOrNone
            && !self.target.unreadable.contains(event)
            && (versions().all(|version| version <= delete)
                || versions().filter(|version| *version == delete).count()
                    > usize::from(event.version == delete))
    }

    pub fn prune(&mut self) {
        if self.plan.mode != Mode::Every
            || self.plan.versions == Versions::OffsetsWithIds
            || !self.is_unlocked()
        {
            return;
        }
        self.trace.note("receipts pruned", String::new);
        self.store.prune();
        self.has_pruned = true;
        let passed: BTreeSet<Event> = self.target.effects.iter().chain(&self.skipped).cloned().collect();
        passed.iter().for_each(|event| self.excuse_missing(&event.key, event.version));
    }

    /// The key's versions below `below` may be dropped when they arrive, unless they are held already.
    fn excuse_missing(&mut self, key: &str, below: u64) {
        let held = self
            .store
            .open()
            .filter(|row| row.columns.reason != Reason::Waiting || self.plan.mode == Mode::Sequence);
        let held: BTreeSet<u64> = held
            .map(|row| self.event_of(row))
            .filter(|event| event.key == key)
            .map(|event| event.version)
            .collect();
        let missing = (1..below).filter(|version| !held.contains(version));
        self.excused.extend(missing.map(|version| Event { key: key.to_owned(), version, content: 0 }));
    }
}
