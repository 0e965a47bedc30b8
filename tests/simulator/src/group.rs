//! The consumer group: which instance reads each partition, and how far the partition is committed.

use keylane_core::Offset;
use keylane_core::guard::AssignmentId;

use crate::instance::Instance;
use crate::producer::decode;
use crate::topic::Partition;
use crate::world::World;

/// A reader that is more offsets than this behind reports high lag.
const HIGH_LAG: i64 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ownership {
    Owned,
    /// Reading has stopped, and running work has a moment to finish.
    Revoked,
    /// The group has given the partition to another instance, and this instance doesn't know that yet.
    Lost,
}

pub struct Assignment {
    pub id: AssignmentId,
    /// The next offset to read.
    position: Offset,
    pub ownership: Ownership,
}

impl World {
    /// Ends an assignment that the instance no longer owns. If there is none, gives it a partition that nobody owns.
    pub fn rejoin(&mut self, at: usize) {
        let assignments = &self.instances[at].assignments;
        let ended = assignments.iter().find(|(_, assignment)| assignment.ownership != Ownership::Owned);
        if let Some((&partition, &Assignment { id, .. })) = ended {
            self.commit(at, partition);
            self.instances[at].assignments.remove(&partition);
            self.instances[at].engine.revoke(&[id]);
            return self.trace.note("partition left", || format!("{partition} by #{at}"));
        }
        let is_free = |partition: &usize| {
            let mut assignments =
                self.instances.iter().filter_map(|instance| instance.assignments.get(partition));
            assignments.all(|assignment| assignment.ownership == Ownership::Lost)
        };
        let Some(partition) = (0..self.topic.partitions.len()).find(is_free) else { return };
        // The look-up of a start fails if there has been a reset.
        if self.resets.last.overrules(self.instances[at].reset_number) {
            return self.poll_control(at);
        }
        let position = self.start_of(partition);
        let Instance { engine, assignments, .. } = &mut self.instances[at];
        assignments.insert(
            partition,
            Assignment { id: engine.assign(position), position, ownership: Ownership::Owned },
        );
        self.trace.note("partition assigned", || format!("{partition}@{} to #{at}", position.0));
    }

    /// Takes one of the instance's partitions from it.
    pub fn take_partition(&mut self, at: usize, ownership: Ownership) {
        let Instance { engine, assignments, .. } = &mut self.instances[at];
        let Some((partition, assignment)) = self.random.choice(assignments.iter_mut()) else { return };
        if assignment.ownership != Ownership::Owned {
            return;
        }
        assignment.ownership = ownership;
        if ownership == Ownership::Revoked {
            engine.drop_queued(&[assignment.id]);
        }
        let what = if ownership == Ownership::Lost { "zombie" } else { "rebalance" };
        self.trace.note(what, || format!("{partition} from #{at}"));
    }

    pub fn read(&mut self, at: usize) {
        let now = self.now();
        let Instance { engine, assignments, reset_number, .. } = &mut self.instances[at];
        for (index, Assignment { id, position, ownership }) in assignments {
            let partition = &self.topic.partitions[*index];
            for _ in 0..self.random.u8(..4) + u8::from(self.is_calm) {
                if *ownership == Ownership::Revoked || engine.is_stopping() || !engine.backlog().has_room() {
                    break;
                }
                let Some((message, _)) = partition.next_from(partition.start.max(*position)) else {
                    *position = partition.end;
                    engine.skip_to(*id, partition.end);
                    break;
                };
                engine.push(*id, message.offset, decode(&self.decoder, message.clone()));
                *position = message.offset.next();
            }
            self.resets.note_read(*index, *reset_number, *position);
            if partition.end.0 - position.0 > HIGH_LAG {
                engine.note_high_lag(now);
            }
        }
    }

    pub fn commit_all(&mut self, at: usize) {
        (0..self.topic.partitions.len()).for_each(|partition| self.commit(at, partition));
    }

    /// Kafka would refuse a zombie's commit. Here that commit succeeds, since no promise may depend on Kafka's refusal.
    fn commit(&mut self, at: usize, partition: usize) {
        let Instance { engine, assignments, reset_number, .. } = &self.instances[at];
        let offset =
            assignments.get(&partition).and_then(|assignment| engine.backlog().committable(assignment.id));
        let Partition { committed, committed_under, .. } = &mut self.topic.partitions[partition];
        if let Some(offset) = offset.filter(|offset| offset != committed || reset_number != committed_under) {
            *committed = offset;
            *committed_under = *reset_number;
            self.trace.note("offset committed", || format!("{partition}@{} by #{at}", offset.0));
        }
    }
}
