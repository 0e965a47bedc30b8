//! A schedule: random steps, and then calm, in which everything must come right by itself.

use std::time::Duration;

use keylane_checker::Violation;
use keylane_core::Offset;
use keylane_core::guard::held::{Reason, Request};
use keylane_core::guard::operator::Order;

use crate::group::Tenure;
use crate::plan::pick;
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Produce,
    Rejoin,
    Read,
    Sweep,
    TakeBatch,
    Work,
    StartCall,
    EndCall,
    Commit,
    Wait,
    LandLate,
    // The faults.
    LongWait,
    Crash,
    Freeze,
    Revoke,
    Expel,
    MoveKey,
    Outage,
    Mend,
    Operate,
    Prune,
    Reload,
}

impl Step {
    pub fn is_fault(self) -> bool {
        self >= Self::LongWait
    }
}

/// Each with its weight.
pub const STEPS: &[(Step, usize)] = &[
    (Step::Produce, 12),
    (Step::Rejoin, 8),
    (Step::Read, 16),
    (Step::Sweep, 16),
    (Step::TakeBatch, 24),
    (Step::Work, 72),
    (Step::StartCall, 16),
    (Step::EndCall, 16),
    (Step::Commit, 6),
    (Step::Wait, 12),
    (Step::LandLate, 1),
    (Step::LongWait, 4),
    (Step::Crash, 2),
    (Step::Freeze, 1),
    (Step::Revoke, 2),
    (Step::Expel, 3),
    (Step::MoveKey, 4),
    (Step::Outage, 2),
    (Step::Mend, 1),
    (Step::Operate, 8),
    (Step::Prune, 2),
    (Step::Reload, 2),
];

/// What each instance does in a round of calm.
const ROUND: &[Step] = {
    use Step::*;
    &[Rejoin, Read, Sweep, Sweep, TakeBatch, Work, Work, Work, StartCall, EndCall, Commit]
};
const ROUND_TIME: Duration = Duration::from_millis(400);
const MAX_ROUNDS: usize = 5_000;

impl World {
    /// Takes so many steps. Then it checks the history as it is, and again with the target mended.
    pub fn run(&mut self, steps: usize) -> Result<(), Vec<Violation>> {
        for _ in 0..steps {
            let (step, at) =
                (pick(&mut self.random, &self.plan.deck), self.random.usize(..self.instances.len()));
            self.step(step, at);
        }
        self.trace.note("calm", String::new);
        self.is_calm = true;
        self.target.down.clear();
        self.instances.iter_mut().for_each(|instance| instance.frozen_until = Duration::ZERO);
        self.settle_and_check()?;
        if self.store.open().any(|row| row.columns.reason == Reason::Failed) {
            self.step(Step::Mend, 0);
            self.target.refused.clear();
            self.store.order(Reason::Failed, Order::Ask(Request::Retry));
            self.settle_and_check()?;
        }
        Ok(())
    }

    fn step(&mut self, step: Step, at: usize) {
        let is_frozen = self.now() < self.instances[at].frozen_until;
        match step {
            Step::Produce => self.produce(),
            Step::Wait => self.store.now += self.random.i64(1..400),
            Step::LongWait => self.store.now += self.random.i64(1_000..25_000),
            Step::LandLate => self.land_late(),
            Step::Crash => self.crash(at),
            Step::Expel => self.take_partition(at, Tenure::Lost),
            Step::MoveKey => self.move_key(),
            Step::Outage => self.toggle_outage(),
            Step::Mend if self.is_calm || self.random.u8(..4) == 0 => {
                self.trace.note("target mended", String::new);
                self.target.is_mended = true;
            }
            Step::Mend => {}
            Step::Operate => self.operate(),
            Step::Prune => self.prune(),
            _ if is_frozen => {}
            Step::Rejoin => self.rejoin(at),
            Step::Read => self.read(at),
            Step::Sweep => self.sweep(at),
            Step::TakeBatch => self.take_batch(at),
            Step::Work => self.work(at),
            Step::StartCall => self.start_call(at),
            Step::EndCall => self.end_call(at),
            Step::Commit => self.commit_all(at),
            Step::Freeze => self.freeze(at),
            Step::Revoke => self.take_partition(at, Tenure::Revoked),
            Step::Reload => self.reload(at),
        }
    }

    fn settle_and_check(&mut self) -> Result<(), Vec<Violation>> {
        self.settle();
        let before = self.history();
        ensure(before.check())?;
        ensure(self.history_of_calls().map(|calls| calls.check()).unwrap_or_default())?;

        self.trace.note("replay", String::new);
        self.instances = (0..self.instances.len()).map(|_| self.new_instance()).collect();
        self.topic.partitions.iter_mut().for_each(|partition| partition.committed = Offset(0));
        let calls = self.target.started.len();
        self.settle();
        ensure(before.check_replay(&self.history()))?;
        assert_eq!(self.target.started[calls..], [], "a replay made calls");
        Ok(())
    }

    fn settle(&mut self) {
        for _ in 0..MAX_ROUNDS {
            if self.is_at_rest() {
                return (0..self.target.in_flight.len()).for_each(|_| self.land_late());
            }
            for at in 0..self.instances.len() {
                ROUND.iter().for_each(|step| self.step(*step, at));
            }
            self.store.now += ROUND_TIME.as_millis() as i64;
        }
        panic!("the instances never come to rest");
    }

    fn is_at_rest(&self) -> bool {
        let is_idle = |instance: &crate::instance::Instance| {
            let is_member =
                instance.assignments.values().all(|assignment| assignment.tenure == Tenure::Owned);
            is_member && instance.backlog.bytes() == 0 && instance.backlog.is_idle()
        };
        self.instances.iter().all(is_idle)
            && self.topic.partitions.iter().all(|partition| partition.committed == partition.end)
            && self.store.held.values().all(|row| row.columns.due_at.is_none())
    }
}

fn ensure(violations: Vec<Violation>) -> Result<(), Vec<Violation>> {
    if violations.is_empty() { Ok(()) } else { Err(violations) }
}
