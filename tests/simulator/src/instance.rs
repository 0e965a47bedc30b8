//! One process: its backlog, and what its reader, workers, callers and sweep have in hand.

use std::collections::BTreeMap;
use std::time::Duration;

use keylane_core::Backlog;
use keylane_core::contract::{Effect, Mode};
use keylane_core::engine::backlog::{Answer, Policy};
use keylane_core::guard::held::{DueRow, Owner};
use keylane_core::guard::{Claim, Rules};

use crate::calls::{Call, LEASE};
use crate::group::Assignment;
use crate::plan::{CALL_TIMEOUT, pick};
use crate::worker::Work;
use crate::world::World;

pub struct Instance {
    pub backlog: Backlog,
    pub rules: Rules,
    /// By partition.
    pub assignments: BTreeMap<usize, Assignment>,
    pub work: Vec<Work>,
    /// Each with the time at which its batch was taken.
    pub claims: Vec<(Claim, Duration)>,
    pub calls: Vec<Call>,
    /// Read from the store, and not yet in the backlog.
    pub swept: Vec<DueRow>,
    pub frozen_until: Duration,
}

impl World {
    pub fn new_instance(&mut self) -> Instance {
        let rules =
            Rules::new(&self.plan.contract(), self.plan.on_conflict, Owner(self.random.i64(..)), LEASE);
        let (assignments, work, claims, calls, swept, frozen_until) = Default::default();
        Instance {
            backlog: Backlog::new(self.policy()),
            rules,
            assignments,
            work,
            claims,
            calls,
            swept,
            frozen_until,
        }
    }

    fn policy(&mut self) -> Policy {
        let is_external = self.plan.effect == Effect::External;
        Policy {
            buffer: pick(&mut self.random, &[5_000, 12_000, 1 << 20, 1 << 20]),
            interval: Duration::from_millis(pick(&mut self.random, &[0, 0, 0, 0, 20])),
            calls: is_external.then(|| self.random.usize(1..=4)),
            overtake: is_external && self.plan.mode == Mode::Latest,
        }
    }

    /// Whatever step each of its parts has come to. Its transactions roll back.
    pub fn crash(&mut self, at: usize) {
        self.trace.note("crash", || format!("#{at}"));
        let successor = self.new_instance();
        let dead = std::mem::replace(&mut self.instances[at], successor);
        let unanswered = dead.calls.into_iter().flat_map(|call| call.requests);
        self.target.in_flight.extend(unanswered.filter(|_| self.random.bool()));
    }

    pub fn freeze(&mut self, at: usize) {
        let time = CALL_TIMEOUT.mul_f64(pick(&mut self.random, &[0.1, 1.0, 2.2, 5.0]));
        self.trace.note("freeze", || format!("#{at} for {time:?}"));
        self.instances[at].frozen_until = self.now() + time;
    }

    /// New limits apply, the old workers end at their next wait, and claims that have no call yet go back.
    pub fn reload(&mut self, at: usize) {
        self.trace.note("reload", || format!("#{at}"));
        let (policy, now) = (self.policy(), self.now());
        let Instance { backlog, work, claims, .. } = &mut self.instances[at];
        backlog.set_policy(policy);
        work.iter_mut().for_each(|work| work.is_retired = true);
        claims.drain(..).for_each(|(claim, _)| drop(backlog.answer(claim, Answer::Unsent, now)));
    }

    /// A sweep takes no locks, so what it has read may be out of date by the time that it is judged.
    pub fn sweep(&mut self, at: usize) {
        let Instance { backlog, swept, .. } = &mut self.instances[at];
        if swept.is_empty() {
            *swept = self.store.due_rows(!self.is_calm && self.random.u8(..3) == 0);
            return swept.retain(|swept| !backlog.swept().contains(&swept.row));
        }
        for row in swept.drain(..) {
            if backlog.room_for_swept().1 > 0 {
                backlog.push_swept(row.row, row.into_record(|message| self.decoder.decode(message)));
            }
        }
    }
}
