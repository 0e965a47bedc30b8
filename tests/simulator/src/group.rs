//! The consumer group: who reads what, and how far it is committed.

use keylane_core::Offset;
use keylane_core::guard::AssignmentId;

use crate::instance::Instance;
use crate::world::World;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tenure {
    Owned,
    /// Reading has stopped, and running work has a moment to finish.
    Revoked,
    /// The group has given the partition away, and this instance doesn't know yet.
    Lost,
}

pub struct Assignment {
    assignment_id: AssignmentId,
    position: Offset,
    pub tenure: Tenure,
}

impl World {
    fn any_assignment(&mut self, at: usize) -> Option<usize> {
        self.random.choice(self.instances[at].assignments.keys().copied())
    }

    /// Ends what the instance no longer owns, or else gives it a partition that nobody does.
    pub fn rejoin(&mut self, at: usize) {
        let ended =
            self.instances[at].assignments.iter().find(|(_, assignment)| assignment.tenure != Tenure::Owned);
        if let Some((&partition, &Assignment { assignment_id, .. })) = ended {
            self.commit(at, partition);
            self.instances[at].assignments.remove(&partition);
            self.instances[at].backlog.revoke(&[assignment_id]);
            return self.trace.note("partition left", || format!("{partition} by #{at}"));
        }
        let is_free = |partition: &usize| {
            let mut holders =
                self.instances.iter().filter_map(|instance| instance.assignments.get(partition));
            holders.all(|assignment| assignment.tenure == Tenure::Lost)
        };
        let Some(partition) = (0..self.topic.partitions.len()).find(is_free) else { return };
        let (Instance { backlog, assignments, .. }, position) =
            (&mut self.instances[at], self.topic.partitions[partition].committed);
        let assignment_id = backlog.assign();
        backlog.skip_to(assignment_id, position);
        assignments.insert(partition, Assignment { assignment_id, position, tenure: Tenure::Owned });
        self.trace.note("partition assigned", || format!("{partition}@{} to #{at}", position.0));
    }

    pub fn take_partition(&mut self, at: usize, tenure: Tenure) {
        let Some(partition) = self.any_assignment(at) else { return };
        let Instance { backlog, assignments, .. } = &mut self.instances[at];
        let Some(assignment) = assignments.get_mut(&partition).filter(|held| held.tenure == Tenure::Owned)
        else {
            return;
        };
        assignment.tenure = tenure;
        if tenure == Tenure::Revoked {
            backlog.drop_queued(&[assignment.assignment_id]);
        }
        self.trace.note(if tenure == Tenure::Lost { "zombie" } else { "rebalance" }, || {
            format!("{partition} from #{at}")
        });
    }

    pub fn read(&mut self, at: usize) {
        let Instance { backlog, assignments, .. } = &mut self.instances[at];
        for (partition, Assignment { assignment_id, position, tenure }) in assignments {
            let partition = &self.topic.partitions[*partition];
            for _ in 0..self.random.u8(..4) + u8::from(self.is_calm) {
                if *tenure == Tenure::Revoked || backlog.bytes() >= backlog.capacity() {
                    break;
                }
                let Some((message, _)) = partition.next_from(*position) else {
                    *position = partition.end;
                    backlog.skip_to(*assignment_id, partition.end);
                    break;
                };
                backlog.push(*assignment_id, message.offset, self.decoder.decode(message.clone()));
                *position = message.offset.next();
            }
        }
    }

    pub fn commit_all(&mut self, at: usize) {
        (0..self.topic.partitions.len()).for_each(|partition| self.commit(at, partition));
    }

    /// Kafka would refuse a zombie's commit. Here it goes through, since nothing may depend on that.
    fn commit(&mut self, at: usize, partition: usize) {
        let Instance { backlog, assignments, .. } = &self.instances[at];
        let offset =
            assignments.get(&partition).and_then(|assignment| backlog.committable(assignment.assignment_id));
        let committed = &mut self.topic.partitions[partition].committed;
        if let Some(offset) = offset.filter(|offset| offset != committed) {
            *committed = offset;
            self.trace.note("offset committed", || format!("{partition}@{} by #{at}", offset.0));
        }
    }
}
