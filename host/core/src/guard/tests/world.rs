//! Two instances that share a store and a target, driven step by step as a worker drives them.
//!
//! The event `a2` is key `a` at version 2. Any further characters are part of its content. The target
//! rejects an event that contains `!`, until `is_fixed` is set. An event that contains `~` is partial. If the
//! contract is fenced, so is the target.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use crate::contract::{Declaration, Effect, Mode};
use crate::engine::backlog::{Answer, Backlog, BatchLimits, CallPolicy, Policy};
use crate::failure::EntryFailure;
use crate::fixtures::{identify, message};
use crate::guard::held::Owner;
use crate::guard::memory::{Row, Store};
use crate::guard::{Admitted, AssignmentId, Claim, Epoch, Fence, Judgement, OnConflict, Rules, judge};
use crate::{Cause, Contract, Failure, Key, Offset, OutcomeCounts, Record};

pub const LEASE: Duration = Duration::from_secs(40);

pub struct Instance {
    pub backlog: Backlog,
    pub claims: Vec<Claim>,
    assignment_id: AssignmentId,
    rules: Rules,
}

pub struct World {
    contract: Contract,
    policy: Policy,
    pub store: Store,
    /// Each instance reads the partition that has its index.
    pub instances: Vec<Instance>,
    pub partitions: [Vec<String>; 2],
    /// The events that the target has accepted, each with its token.
    pub effects: Vec<(String, String)>,
    /// The highest fence that the target has accepted for each key.
    pub fences: HashMap<Key, Fence>,
    pub is_fixed: bool,
    /// The keys for which the target is unavailable.
    pub unavailable: HashSet<char>,
    max_version_jump: Option<u64>,
    owners: i64,
}

impl World {
    pub fn new(mode: Mode, effect: Effect) -> Self {
        Self::with(Declaration { mode, effect, ..Declaration::new(&["value.k"], &["value.v"]) }, usize::MAX)
    }

    pub fn with(declared: Declaration, buffer: usize) -> Self {
        let is_external = declared.effect == Effect::External;
        let calls = is_external.then_some(CallPolicy {
            max_claims: 4,
            newest_first: declared.mode == Mode::Latest,
            max_attempts: 5,
        });
        let mut world = Self {
            contract: Contract::new(declared).unwrap(),
            policy: Policy { buffer, calls, ..Policy::default() },
            store: Store::default(),
            instances: Vec::new(),
            partitions: Default::default(),
            effects: Vec::new(),
            fences: HashMap::new(),
            is_fixed: false,
            unavailable: HashSet::new(),
            max_version_jump: None,
            owners: 0,
        };
        world.instances = vec![world.start(), world.start()];
        world
    }

    pub fn with_max_jump(mut self, limit: u64) -> Self {
        self.max_version_jump = Some(limit);
        self.instances = vec![self.start(), self.start()];
        self
    }

    fn start(&mut self) -> Instance {
        self.owners += 1;
        let mut backlog = Backlog::new(self.policy);
        let rules = Rules::new(&self.contract, OnConflict::Hold, Owner(self.owners), LEASE);
        let rules = Rules { max_version_jump: self.max_version_jump, ..rules };
        Instance { assignment_id: backlog.assign(), backlog, claims: Vec::new(), rules }
    }

    fn now(&self) -> Duration {
        Duration::from_millis(self.store.now as u64)
    }

    pub fn wait(&mut self, time: Duration) {
        self.store.now += time.as_millis() as i64;
    }

    pub fn send(&mut self, at: usize, events: &str) -> &mut Self {
        for event in events.split(' ') {
            self.partitions[at].push(event.to_owned());
            self.read(at, self.partitions[at].len() - 1);
        }
        self
    }

    pub fn record(&self, at: usize, offset: usize) -> Record {
        let event = &self.partitions[at][offset];
        let version: String = event[1..].chars().take_while(char::is_ascii_digit).collect();
        let value = format!(r#"{{"k":"{}","v":"{version}","e":"{event}"}}"#, &event[..1]);
        let mut record =
            identify(&self.contract, message(at as i32, offset as i64, offset as i64, Some(&value)));
        Self::mark_if_partial(&mut record);
        record
    }

    fn mark_if_partial(record: &mut Record) {
        if record.message.value.as_ref().is_some_and(|value| value.contains(&b'~')) {
            Arc::make_mut(record.context.get_or_insert_default()).is_partial = true;
        }
    }

    fn read(&mut self, at: usize, offset: usize) {
        let record = self.record(at, offset);
        let Instance { backlog, assignment_id, .. } = &mut self.instances[at];
        backlog.push(*assignment_id, Offset(offset as i64), vec![record]);
    }

    pub fn committable(&self, at: usize) -> usize {
        let Instance { backlog, assignment_id, .. } = &self.instances[at];
        backlog.committable(*assignment_id).map_or(0, |offset| offset.0 as usize)
    }

    /// Kills an instance. Its successor reads from `offset`.
    pub fn restart(&mut self, at: usize, offset: usize) -> &mut Self {
        self.instances[at] = self.start();
        let Instance { backlog, assignment_id, .. } = &mut self.instances[at];
        backlog.skip_to(*assignment_id, Offset(offset as i64));
        (offset..self.partitions[at].len()).for_each(|offset| self.read(at, offset));
        self
    }

    /// Takes an instance's partition away and gives it back.
    pub fn rebalance(&mut self, at: usize) {
        let offset = self.committable(at);
        let Instance { backlog, assignment_id, .. } = &mut self.instances[at];
        backlog.revoke(&[*assignment_id]);
        *assignment_id = backlog.assign();
        backlog.skip_to(*assignment_id, Offset(offset as i64));
        (offset..self.partitions[at].len()).for_each(|offset| self.read(at, offset));
    }

    pub fn poll(&mut self, at: usize, with_queued: bool) {
        for due in self.store.due_rows(with_queued) {
            let row = due.row;
            let mut record = due.into_record(|message| vec![identify(&self.contract, message)]);
            Self::mark_if_partial(&mut record);
            self.instances[at].backlog.push_due_row(row, record);
        }
    }

    fn target(&self, admitted: &Admitted<'_>) -> Result<(String, String), Failure> {
        let value: serde_json::Value =
            serde_json::from_slice(admitted.record().message.value.as_ref().unwrap()).unwrap();
        match value["e"].as_str().unwrap() {
            _ if let Some(found) =
                self.fences.get(admitted.key()).filter(|found| Some(**found) > admitted.fence()) =>
            {
                Err(Failure::new(Cause::FenceRefused { found: found.0 }, "refused"))
            }
            event if event.contains(|key| self.unavailable.contains(&key)) => {
                Err(Failure::new(Cause::PluginAskedToRetry { after: None }, "down"))
            }
            event if event.contains('!') && !self.is_fixed => {
                Err(Failure::new(Cause::PluginRejectedRecord, "bad"))
            }
            event => Ok((event.to_owned(), admitted.token(Epoch([0; 16])))),
        }
    }

    /// Runs one batch of up to `bytes`. Returns whether there was one.
    pub fn batch(&mut self, at: usize, bytes: usize) -> bool {
        let now = self.now();
        let Some(mut batch) = self.instances[at].backlog.take(now, BatchLimits { lanes: 8, bytes }) else {
            return false;
        };
        let position = |at| (message(at as i32, 0, 0, None).log.id, Offset(self.committable(at) as i64));
        self.store.positions = (0..self.instances.len()).map(position).collect();
        while let Some(entries) = batch.next_transaction() {
            let judgement =
                judge(entries, self.store.snapshot(entries, self.contract.mode), &self.instances[at].rules);
            let apply = |admitted| {
                self.target(admitted)
                    .map_err(|failure| EntryFailure { entry: Some(admitted.entry()), failure })
            };
            match judgement.admitted.iter().map(apply).collect::<Result<Vec<_>, _>>() {
                Ok(effects) => {
                    let Judgement { writes, dispositions, made_rows_due, .. } = judgement;
                    self.effects.extend(effects);
                    self.store.write(writes);
                    let backlog = &mut self.instances[at].backlog;
                    let finished = backlog.finish(&mut batch, dispositions);
                    if made_rows_due {
                        backlog.expect_held_rows(&mut batch, &finished);
                    }
                }
                Err(failure) => drop(batch.failed(vec![failure], 5)),
            }
        }
        let claims = self.instances[at].backlog.give_back(batch, now);
        self.instances[at].claims.extend(claims);
        true
    }

    /// A request reaches the target.
    pub fn receive(&mut self, claim: &Claim) -> Result<(), Failure> {
        let admitted = claim.admitted(0);
        self.effects.push(self.target(&admitted)?);
        self.fences.extend(admitted.fence().map(|fence| (claim.key().clone(), fence)));
        Ok(())
    }

    /// Makes an instance's calls. With `timing_out` the calls take effect, but the instance gets no answer.
    pub fn call(&mut self, at: usize, timing_out: bool) {
        for claim in std::mem::take(&mut self.instances[at].claims) {
            let taken = self.receive(&claim);
            let answer = match taken {
                _ if timing_out => Answer::Failed(Failure::new(Cause::PluginTimedOut, "timed out")),
                Ok(()) => Answer::Done,
                Err(failure) => Answer::Failed(failure),
            };
            let now = self.now();
            self.instances[at].backlog.answer(claim, answer, now);
        }
    }

    /// Does all that can be done without time passing.
    pub fn work(&mut self) -> &mut Self {
        for _ in 0..10_000 {
            let mut busy = false;
            for at in 0..self.instances.len() {
                self.call(at, false);
                self.poll(at, false);
                busy |= self.batch(at, usize::MAX);
            }
            if !busy {
                return self;
            }
        }
        panic!("the instances never become idle: {:#?}", self.store.held);
    }

    /// Works until every retry delay and lease has ended.
    pub fn drain(&mut self) -> &mut Self {
        for _ in 0..4 {
            self.work().wait(LEASE);
        }
        self.work()
    }

    pub fn effects(&self) -> String {
        self.effects.iter().map(|(event, _)| event.as_str()).collect::<Vec<_>>().join(" ")
    }

    /// The open rows, as `a2:failed`.
    pub fn held(&self) -> String {
        let show = |row: &Row| {
            let event = &self.partitions[row.address.partition as usize][row.address.offset.0 as usize];
            format!("{event}:{}", row.columns.reason.name())
        };
        let mut held: Vec<String> = self.store.open().map(show).collect();
        held.sort();
        held.join(" ")
    }

    #[track_caller]
    pub fn expect(&mut self, effects: &str, held: &str) -> &mut Self {
        self.work();
        assert_eq!((self.effects().as_str(), self.held().as_str()), (effects, held));
        self
    }

    /// Replays both partitions, which must change nothing.
    #[track_caller]
    pub fn expect_idempotent(&mut self) -> &mut Self {
        let before = (self.effects(), self.store.held.clone(), self.store.rows.clone());
        self.restart(0, 0).restart(1, 0).work();
        assert_eq!((self.effects(), self.store.held.clone(), self.store.rows.clone()), before);
        self
    }

    pub fn counts(&self, at: usize) -> OutcomeCounts {
        self.instances[at].backlog.counts()
    }
}
