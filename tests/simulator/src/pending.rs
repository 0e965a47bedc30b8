//! Pending records: the faults after which one can't come again, and the checks of each transaction that ends one.

use keylane_checker::Event;
use keylane_core::guard::held::{NewHeldRow, Reason};
use keylane_core::guard::{Disposition, OnConflict, PendingRecord, Positions, Snapshot, Writes};
use keylane_core::{Key, Offset, Outcome};

use crate::world::World;

impl World {
    pub fn pending_records(&self) -> impl Iterator<Item = &PendingRecord> {
        self.store.rows.values().filter_map(|row| row.pending.as_deref())
    }

    pub fn event_of_pending(&self, pending: &PendingRecord) -> &Event {
        self.topic.event_at(pending.log.partition, pending.version.offset)
    }

    pub fn save_offsets(&mut self) {
        for partition in 0..self.topic.partitions.len() {
            self.topic.partitions[partition].saved = self.start_of(partition);
        }
    }

    /// The least that a driver must give the guard: the saved or own offsets of the abandoned records' partitions.
    pub fn positions(&self, at: usize, snapshot: &Snapshot) -> Positions {
        let instance = &self.instances[at];
        let position = |pending: &PendingRecord| {
            let partition = self.topic.partition_of(pending.log.id);
            let assignment = instance.assignments.get(&partition);
            let own = assignment.and_then(|assignment| instance.engine.backlog().committable(assignment.id));
            (pending.log.id, self.topic.partitions[partition].saved.max(own.unwrap_or(Offset(0))))
        };
        snapshot.abandoned(&instance.rules).map(position).collect()
    }

    /// Retention removes a pending record's message, and the messages before it.
    pub fn remove_messages(&mut self) {
        let Some((partition, offset)) = self.pass_a_pending_record() else { return };
        let start = &mut self.topic.partitions[partition].start;
        *start = offset.max(*start);
        self.trace.note("retention", || format!("below {partition}@{}", offset.0));
    }

    /// An operator moves a partition's offset past a pending record.
    pub fn skip_ahead(&mut self) {
        let Some((partition, offset)) = self.pass_a_pending_record() else { return };
        self.trace.count("offsets moved forward");
        self.move_offset(partition, offset);
    }

    /// Chooses a pending record, often kills its owner, and notes what is missed if its partition goes on after it.
    fn pass_a_pending_record(&mut self) -> Option<(usize, Offset)> {
        let mut pending: Vec<_> = self.pending_records().cloned().collect();
        pending.sort_by_key(|pending| (pending.log.partition, pending.version.offset));
        let pending = self.random.choice(pending).filter(|_| self.is_unlocked())?;
        let owner = self.instances.iter().position(|instance| instance.rules.owner == pending.owner);
        if let Some(at) = owner.filter(|_| self.random.u8(..4) > 0) {
            self.crash(at);
        }
        let partition = self.topic.partition_of(pending.log.id);
        let offset = pending.version.offset.next();
        let passed = self.topic.partitions[partition].events_between(self.start_of(partition), offset);
        self.missed.extend(passed.cloned());
        Some((partition, offset))
    }

    /// The sweep that follows a skip of records: the guard looks at each key that has a pending record.
    pub fn sweep(&mut self, at: usize) {
        let mut keys: Vec<Key> = self.store.rows.keys().cloned().collect();
        keys.sort();
        for key in keys {
            let Some(probe) = self.store.rows[&key].pending.as_ref().map(|pending| [pending.probe(&key)])
            else {
                continue;
            };
            if self.lock(&probe).is_some() {
                let writes = self.judge(at, &probe).writes;
                if !writes.held_inserts.is_empty() {
                    self.trace.count("lost, found by a sweep");
                }
                self.check_writes(&writes, &[]);
                self.store.write(writes);
            }
        }
    }

    /// Checks a transaction that is about to commit. `judged` has each entry's event and disposition.
    pub fn check_writes(&mut self, writes: &Writes, judged: &[(Event, Disposition)]) {
        if self.plan.is_quiet && !writes.held_inserts.is_empty() {
            self.violate("a held row is written, although nothing has gone wrong".to_owned());
        }
        let lost = writes.held_inserts.iter().filter(|row| row.columns.reason == Reason::Lost);
        let lost: Vec<Event> = lost.map(|row| self.topic.event_of(&row.record.message).clone()).collect();
        lost.iter().for_each(|event| self.note_lost(event));
        for (key, row) in &writes.guard_updates {
            let stored = &self.store.rows[key];
            if row.fence < stored.fence {
                return self.violate(format!("{key}: its fence is lowered"));
            }
            let Some(before) = stored.pending.clone().filter(|_| stored.pending != row.pending) else {
                continue;
            };
            let event = self.event_of_pending(&before).clone();
            let is_judged = |(other, disposition): &(Event, Disposition)| {
                *other == event && *disposition != Disposition::Deferred
            };
            let is_saved = |row: &NewHeldRow| *self.topic.event_of(&row.record.message) == event;
            if !writes.held_inserts.iter().any(is_saved) && !judged.iter().any(is_judged) {
                return self.violate(format!("{event} is no longer pending, and has no outcome and no row"));
            }
            let Some(after) = row.pending.as_ref().filter(|after| *self.event_of_pending(after) == event)
            else {
                continue;
            };
            let what = match after {
                _ if row.fence > stored.fence => "fence raised",
                after if after.version != before.version => "copy sent in its place",
                after if after.owner == before.owner => "pending record renewed",
                _ if before.lease_end > writes.now => "takeover during a lease",
                _ => "takeover after a lease",
            };
            self.trace.note(what, || event.to_string());
        }
        for (event, disposition) in judged {
            match disposition {
                Disposition::Done(Outcome::Applied) => self.counted_applied.insert(event.clone()),
                Disposition::Done(Outcome::Stale | Outcome::Superseded) => {
                    self.counted_outdated.insert(event.clone())
                }
                // It waits for an earlier record's values. Like any failed record, it may be corrected meanwhile.
                Disposition::Done(Outcome::Held(Reason::Failed))
                    if self.target.marked_partial.contains(event) =>
                {
                    self.target.ever_refused.insert(event.clone())
                }
                _ => continue,
            };
        }
    }

    fn note_lost(&mut self, event: &Event) {
        self.trace.note(if self.plan.is_fenced { "lost, fenced" } else { "lost" }, || event.to_string());
        // After `guard forget`, a zombie may claim a record that was stale, and whose offset is therefore committed.
        if !self.missed.contains(event) && !self.counted_outdated.contains(event) {
            self.violate(format!("{event} is held as lost, although it can come again"));
        }
        // The lower versions are conflicts now.
        if self.plan.is_fenced && self.plan.on_conflict == OnConflict::Skip {
            self.excused.extend((1..=event.version).map(|version| Event::from((event.key.clone(), version))));
        }
    }
}
