//! `keylane replay` beside the running instances. It has an engine of its own, and calls a fenced target in its transactions.

use std::time::Duration;

use keylane_core::engine::{Answer, Engine, Settings, Worker, WorkerStep};
use keylane_core::failure::EntryFailure;
use keylane_core::guard::{Disposition, Judgement, Writes, replay};
use keylane_core::{Cause, Failure, Key};

use crate::instance::DEFAULT_LIMITS;
use crate::plan::Flaw;
use crate::producer::decode;
use crate::target::Request;
use crate::worker::{IDLE_TIMEOUT, Locks};
use crate::world::World;

pub struct Replay {
    engine: Engine,
    worker: Worker,
    transaction: Option<Transaction>,
}

struct Transaction {
    locks: Locks,
    writes: Writes,
    dispositions: Vec<Disposition>,
    /// The index of each request's entry.
    entries: Vec<usize>,
    answers: Vec<Answer>,
    requests: Vec<Option<Request>>,
}

impl Replay {
    pub fn locks(&self) -> Option<&Locks> {
        self.transaction.as_ref().map(|transaction| &transaction.locks)
    }
}

impl World {
    /// Starts a replay of the whole topic, or takes the next step of the one that is running.
    pub fn step_replay(&mut self) {
        let Some(mut run) = self.replay.take() else { return self.start_replay() };
        let now = self.now();
        match run.transaction.take() {
            Some(transaction) => match self.end_replay_transaction(transaction) {
                Ok(dispositions) => drop(run.engine.committed(&mut run.worker, dispositions, false)),
                Err(failures) => drop(run.engine.rolled_back(&mut run.worker, failures, now)),
            },
            None if run.engine.poll_worker(&mut run.worker, now) == WorkerStep::Transact => {
                run.transaction = self.begin_replay_transaction(&run.worker);
            }
            None if run.engine.backlog().bytes() == 0 => return,
            None => {}
        }
        self.replay = Some(run);
    }

    /// Kills the replay, if one is running.
    pub fn stop_replay(&mut self) {
        let transaction = self.replay.take().and_then(|run| run.transaction);
        self.target.in_flight.extend(transaction.into_iter().flat_map(|open| open.requests).flatten());
    }

    fn start_replay(&mut self) {
        self.trace.note("replay command", String::new);
        let mut settings = Settings::replay(DEFAULT_LIMITS, &self.plan.contract());
        settings.batch.lanes = self.random.usize(1..=3);
        let mut engine = Engine::new(settings, self.random.u64(..));
        for partition in &self.topic.partitions {
            let assignment = engine.assign(partition.start);
            for (message, _) in
                partition.messages.iter().filter(|(message, _)| message.offset >= partition.start)
            {
                engine.push(assignment, message.offset, decode(&self.decoder, message.clone()));
            }
        }
        self.replay = Some(Replay { worker: Worker::new(engine.generation()), engine, transaction: None });
    }

    /// `None` if it must wait for a lock.
    fn begin_replay_transaction(&mut self, worker: &Worker) -> Option<Transaction> {
        let entries = worker.entries();
        let locks = self.lock(entries)?;
        let Judgement { dispositions, admitted, writes, .. } =
            replay(entries, self.store.snapshot(entries, self.plan.mode), true);
        let is_pending = |key: &Key| self.store.rows[key].pending.is_some();
        if locks.keys.iter().any(is_pending) {
            self.trace.count("replay met a pending record");
        }
        let request = |record| Request { is_replay: true, ..self.request_for(record) };
        let requests: Vec<Request> = admitted.iter().map(request).collect();
        for Request { event, fence, .. } in &requests {
            self.trace.note("replay sent", || format!("{event} with {fence:?}"));
        }
        let (answers, requests) = self.send_requests(requests);
        let entries = admitted.iter().map(|record| record.entry()).collect();
        Some(Transaction { locks, writes, dispositions, entries, answers, requests })
    }

    fn end_replay_transaction(
        &mut self,
        mut open: Transaction,
    ) -> Result<Vec<Disposition>, Vec<EntryFailure>> {
        if !open.requests.is_empty() {
            self.finish_requests(&mut open.answers, open.requests);
        }
        let failure = |(entry, answer)| match answer {
            Answer::Failed(failure) => Some(EntryFailure { entry: Some(entry), failure }),
            Answer::Done | Answer::Unsent => None,
        };
        let failures: Vec<_> = open.entries.into_iter().zip(open.answers).filter_map(failure).collect();
        if !failures.is_empty() {
            return Err(failures);
        }
        if self.now() >= open.locks.taken_at + IDLE_TIMEOUT || self.happens(Flaw::FlakyStore, 12) {
            return Err(Failure::new(Cause::StoreUnavailable, "the connection is gone").into());
        }
        self.store.write(open.writes);
        Ok(open.dispositions)
    }

    /// The target loses its data. A replay must then bring back each key whose applied record can still be read.
    pub fn check_replay_restores(&mut self) -> Result<(), String> {
        const MAX_STEPS: usize = 1_000;
        const STEP_TIME: Duration = Duration::from_millis(100);

        self.trace.note("target emptied", String::new);
        self.target.fences.clear();
        self.target.documents.clear();
        self.raise_number();
        self.start_replay();
        for _ in 0..MAX_STEPS {
            if self.replay.is_some() {
                self.step_replay();
                self.store.now += STEP_TIME.as_millis() as i64;
            }
        }
        if self.replay.is_some() {
            return Err("a replay is never finished, although the faults are over".to_owned());
        }
        let mut rows: Vec<_> = self.store.rows.iter().filter(|(_, row)| !row.has_lost).collect();
        rows.sort_by_key(|(key, _)| *key);
        for applied in rows.into_iter().filter_map(|(_, row)| row.applied.as_ref()) {
            let partition = &self.topic.partitions[self.topic.partition_of(applied.log)];
            let event = self.topic.event_at(partition.log.partition, applied.offset);
            if applied.offset >= partition.start && self.target.fences.last_event(&event.key) != Some(event) {
                return Err(format!("{event} is not restored by a replay"));
            }
        }
        Ok(())
    }
}
