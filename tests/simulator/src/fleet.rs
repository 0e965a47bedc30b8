//! An operator's pause of the whole fleet and rewind of the offsets, and the checks of what those promise.

use std::collections::BTreeMap;

use keylane_core::Offset;
use keylane_core::control::{ResetNumber, offsets_were_reset};

use crate::world::World;

#[derive(Default)]
pub struct Resets {
    pub last: ResetNumber,
    by_partition: BTreeMap<usize, Reset>,
}

struct Reset {
    number: ResetNumber,
    offset: Offset,
    /// Everything from `offset` up to here has been read since the reset.
    read_up_to: Offset,
}

impl Resets {
    /// An instance that started under `number` has read the partition up to `position`.
    pub fn note_read(&mut self, partition: usize, number: ResetNumber, position: Offset) {
        if let Some(reset) =
            self.by_partition.get_mut(&partition).filter(|reset| !reset.number.overrules(number))
        {
            reset.read_up_to = reset.read_up_to.max(position);
        }
    }
}

impl World {
    /// A change waits for the open transactions. The instances learn of it later, in [`World::poll_control`].
    pub fn set_fleet_paused(&mut self, paused: bool) {
        if self.store.is_paused != paused && self.is_unlocked() {
            self.trace.note(if paused { "fleet paused" } else { "fleet resumed" }, String::new);
            self.store.is_paused = paused;
        }
    }

    /// Moves one partition back.
    pub fn reset_offsets(&mut self) {
        if !self.store.is_paused || !self.is_unlocked() {
            return;
        }
        let partition = self.random.usize(..self.topic.partitions.len());
        let offset = Offset(self.random.i64(0..=self.start_of(partition).0));
        self.move_offset(partition, offset);
    }

    pub fn move_offset(&mut self, partition: usize, offset: Offset) {
        self.topic.partitions[partition].saved = offset;
        self.resets.last.0 += 1;
        let reset = Reset { number: self.resets.last, offset, read_up_to: offset };
        self.resets.by_partition.insert(partition, reset);
        self.trace.note("offsets reset", || format!("{partition}@{}", offset.0));
    }

    /// Moves every partition to its start. No instance may have a partition.
    pub fn rewind(&mut self) {
        for partition in &mut self.topic.partitions {
            partition.committed = Offset(0);
            partition.committed_under = self.resets.last;
            partition.saved = Offset(0);
        }
    }

    pub fn poll_control(&mut self, at: usize) {
        let instance = &mut self.instances[at];
        instance.knows_fleet_is_paused = self.store.is_paused;
        instance.engine.set_paused(instance.is_paused || instance.knows_fleet_is_paused);
        if self.resets.last.overrules(instance.reset_number) {
            instance.engine.fail(offsets_were_reset());
        }
    }

    /// Where the partition's next owner starts.
    pub fn start_of(&self, partition: usize) -> Offset {
        let commit = &self.topic.partitions[partition];
        let Some(reset) = self.resets.by_partition.get(&partition) else { return commit.committed };
        let start =
            if reset.number.overrules(commit.committed_under) { reset.offset } else { commit.committed };
        assert!(start <= reset.read_up_to, "a late commit has undone the reset of partition {partition}");
        start
    }

    /// A worker's step, which in a pause must apply no record and start no lease.
    pub fn step_worker_checking_pause(&mut self, at: usize) -> Result<(), String> {
        if !self.store.is_paused {
            self.step_worker(at);
            return Ok(());
        }
        let leases = |world: &Self| -> Vec<_> {
            let claims = world.store.held.iter().filter(|(_, row)| row.columns.owner.is_some());
            let running = claims.filter(|(_, row)| row.columns.due_at > Some(world.store.now));
            let in_rows = running.map(|(_, row)| (world.event_of(row).clone(), row.columns.due_at));
            let pending = world.pending_records().filter(|pending| pending.lease_end > world.store.now);
            in_rows
                .chain(
                    pending.map(|pending| (world.event_of_pending(pending).clone(), Some(pending.lease_end))),
                )
                .collect()
        };
        let effects_before = self.target.effects.len();
        let leases_before = leases(self);
        self.step_worker(at);
        if self.target.effects.len() > effects_before {
            return Err(format!("instance #{at} has applied a record in a pause"));
        }
        if leases(self).iter().any(|lease| !leases_before.contains(lease)) {
            return Err(format!("instance #{at} has admitted a call in a pause"));
        }
        Ok(())
    }
}
