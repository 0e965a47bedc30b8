//! Drives the engine for one run of a script, and injects the script's faults.
//!
//! It plays one worker, one caller and the held-row poller, in turn. Its clock jumps to the end of each wait.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use keylane_core::contract::Effect;
use keylane_core::engine::backlog::{BatchLimits, CallPolicy, Policy};
use keylane_core::engine::{self, Answer, CallerStep, Engine, Settings, Worker, WorkerStep};
use keylane_core::failure::{Action, Cause, EntryFailure, MAX_DELAY};
use keylane_core::guard::held::Owner;
use keylane_core::guard::{CLAIM_FRESH_FOR, Judgement, Rules};
use keylane_core::{Contract, Failure, OutcomeCounts};
use keylane_runtime::delivery::{self, Context, Delivery, InstanceSlot};
use keylane_runtime::positions::ReadPositions;
use keylane_store::{Connection, HeldFilter, HeldRow};
use keylane_wasm::NoDatabase;

use super::bench::TestBench;
use super::fences::with_stable_fences;
use super::requests::{self, Call};
use super::script::{Fault, Step};

pub struct Driver<'a> {
    /// An external plugin's calls so far.
    pub calls: Vec<Call>,
    bench: &'a TestBench,
    engine: Engine,
    worker: Worker,
    delivery: Arc<dyn Delivery>,
    rules: Rules,
    connection: Connection,
    instance: InstanceSlot,
    now: Duration,
    /// The current step's fault, until it has happened.
    fault: Option<Fault>,
}

/// The script decides what is in a batch, so the engine has no limits of its own.
fn engine_settings(contract: &Contract) -> Settings {
    let is_external = contract.effect == Effect::External;
    let calls =
        is_external.then_some(CallPolicy { max_claims: usize::MAX, newest_first: false, max_attempts: 1 });
    Settings {
        workers: 1,
        callers: is_external.into(),
        records_per_call: contract.max_batch,
        claim_fresh_for: CLAIM_FRESH_FOR,
        max_attempts: 1,
        max_bad_records_in_a_row: u64::MAX,
        batch: BatchLimits { lanes: usize::MAX, bytes: usize::MAX },
        backlog: Policy { calls, ..Policy::default() },
    }
}

impl<'a> Driver<'a> {
    pub fn new(bench: &'a TestBench, connection: Connection) -> Self {
        let contract = bench.pipeline.plugin.contract();
        let engine = Engine::new(engine_settings(contract), 0);
        Self {
            calls: Vec::new(),
            bench,
            worker: Worker::new(engine.generation()),
            engine,
            delivery: delivery::for_effect(contract.effect),
            rules: Rules::new(contract, bench.pipeline.config.errors.on_conflict, Owner(1), MAX_DELAY),
            connection,
            instance: InstanceSlot::default(),
            now: Duration::ZERO,
            fault: None,
        }
    }

    /// Returns when the step's records, and the held records that they release, have their outcomes.
    pub async fn run_step(&mut self, step: &Step) -> Result<(), Failure> {
        self.fault = step.fault;
        for record in step.records.iter().map(|index| self.bench.sample.records[*index].clone()) {
            let offset = record.message.offset;
            let assignment_id = self.engine.assign(offset);
            self.engine.push(assignment_id, offset, vec![record]);
        }
        loop {
            while let CallerStep::Call(call) = self.engine.poll_caller(self.engine.generation()) {
                self.make_call(call).await?;
            }
            match self.engine.poll_worker(&mut self.worker, self.now) {
                WorkerStep::Transact => self.transact().await?,
                WorkerStep::WaitForWork { .. } if self.engine.backlog().has_calls() => {}
                WorkerStep::WaitForWork { until: Some(until) } | WorkerStep::BackOff { until } => {
                    self.now = until
                }
                WorkerStep::WaitForWork { until: None } => {
                    if !self.poll_held_rows().await? {
                        return Ok(());
                    }
                }
                WorkerStep::Exit => return self.engine.failure().cloned().map_or(Ok(()), Err),
            }
        }
    }

    /// Makes the next call go to a new instance.
    pub fn drop_instance(&mut self) {
        self.instance = InstanceSlot::default();
    }

    /// Returns whether any row was due.
    async fn poll_held_rows(&mut self) -> Result<bool, Failure> {
        let TestBench { pipeline, registration, .. } = self.bench;
        let no_limit = (usize::MAX, usize::MAX);
        let due_rows = self.connection.due_rows().poll(registration, &HashSet::new(), no_limit).await?;
        let has_rows = !due_rows.is_empty();
        for due in due_rows {
            self.engine
                .push_due_row(due.row, due.into_record(|message| pipeline.decoding.decoder.decode(message)));
        }
        Ok(has_rows)
    }

    async fn transact(&mut self) -> Result<(), Failure> {
        let TestBench { pipeline, registration, .. } = self.bench;
        let positions = &ReadPositions::default();
        let context = Context { plugin: &pipeline.plugin, registration, rules: &self.rules, positions };
        self.delivery.open_plugin(context.plugin, &mut self.instance, &mut self.connection).await?;
        let mut transaction = self.connection.begin().await?;
        let delivered =
            self.delivery.deliver(context, self.worker.entries(), &mut transaction, &mut self.instance).await;
        let failures = match delivered {
            // The engine is not told of the fault, so it asks for the same transaction again.
            Ok(judgement)
                if !judgement.admitted.is_empty() && inject(&mut self.fault, &mut self.instance) =>
            {
                transaction.rollback().await;
                return Ok(());
            }
            Ok(Judgement { dispositions, made_rows_due, admitted, .. }) => {
                drop(admitted);
                match transaction.commit().await {
                    Ok(()) => {
                        self.engine.committed(&mut self.worker, dispositions, made_rows_due);
                        return Ok(());
                    }
                    Err(failure) => failure.into(),
                }
            }
            Err(failures) => {
                transaction.rollback().await;
                let needs = &context.plugin.contract().needs;
                self.connection.change_tables(needs, pipeline.config.limits.schema()).await?;
                failures
            }
        };
        self.allow_only_bad_records(&failures)?;
        self.engine.rolled_back(&mut self.worker, failures, self.now);
        Ok(())
    }

    async fn make_call(&mut self, call: engine::Call) -> Result<(), Failure> {
        let TestBench { pipeline, registration, recorder, answers: server, sample, .. } = self.bench;
        self.instance.open_for_calls(&pipeline.plugin).await?;
        let Some(call) = self.engine.start_call(call, self.now) else { return Ok(()) };
        let server_is_down = self.fault.take_if(|fault| *fault == Fault::Outage).is_some();
        recorder.set_down(server_is_down);

        let sequence_left = server.left();
        let admitted = with_stable_fences(call.admitted(), pipeline.plugin.contract(), registration.epoch);
        let written = self.instance.instance()?.write(&admitted, registration.epoch, &mut NoDatabase).await;
        let mut failures = written.err().unwrap_or_default();
        // Asking to wait is the right answer to a 503. An answer of the sequence may call for it too, and will pass.
        let may_wait = server_is_down || server.left() < sequence_left;
        let waits: Vec<_> = failures.extract_if(.., |failed| may_wait && is_wait(&failed.failure)).collect();
        self.allow_only_bad_records(&failures)?;
        let mut answers = Answer::of_call(call.record_count(), [failures, waits].concat());

        let done = admitted.iter().zip(&answers).filter(|(_, answer)| **answer == Answer::Done);
        let sent = self.bench.take_requests();
        self.calls.push(Call {
            lines: admitted.iter().map(|record| sample.line_of(&record.record().message)).collect(),
            done: done
                .map(|(record, _)| {
                    (sample.line_of(&record.record().message), requests::marker(record, registration.epoch))
                })
                .collect(),
            refusal: if server_is_down { Some(503) } else { requests::refusal(&sent) },
            requests: sent,
        });

        // An unsent record is called again at once, however long the plugin asked to wait.
        let answers_are_lost = inject(&mut self.fault, &mut self.instance);
        for answer in &mut answers {
            if answers_are_lost || matches!(answer, Answer::Failed(failure) if is_wait(failure)) {
                *answer = Answer::Unsent;
            }
        }
        self.engine.answered(call, answers, self.now);
        Ok(())
    }

    /// A bad record is held, and the run goes on. A trap, or any other failure, ends the run.
    fn allow_only_bad_records(&self, failures: &[EntryFailure]) -> Result<(), Failure> {
        let is_bad_record = |failure: &Failure| {
            self.instance.is_open() && matches!(failure.action(), Action::Hold | Action::RetryThenHold)
        };
        let is_allowed = |failure: &Failure| {
            is_bad_record(failure)
                || matches!(failure.cause, Cause::NeedsArrivalOrder | Cause::TableNeedsChange)
        };
        match failures.iter().find(|failed| !is_allowed(&failed.failure)) {
            Some(failed) => Err(failed.failure.clone()),
            None => Ok(()),
        }
    }

    pub fn counts(&self) -> OutcomeCounts {
        self.engine.backlog().counts()
    }

    pub async fn held_rows(&mut self) -> Result<Vec<HeldRow>, Failure> {
        let name = &self.bench.registration.name;
        let mut rows = Vec::<HeldRow>::new();
        while let page = self.connection.held_rows().list(name, &HeldFilter::default(), rows.last()).await?
            && !page.is_empty()
        {
            rows.extend(page);
        }
        Ok(rows)
    }
}

fn is_wait(failure: &Failure) -> bool {
    matches!(failure.action(), Action::RetryKey { .. } | Action::Wait { .. })
}

/// Makes the pending `fault` happen, if there is one, and returns whether there was. A crash loses the instance.
fn inject(fault: &mut Option<Fault>, instance: &mut InstanceSlot) -> bool {
    if *fault == Some(Fault::Crash) {
        *instance = InstanceSlot::default();
    }
    fault.take().is_some()
}
