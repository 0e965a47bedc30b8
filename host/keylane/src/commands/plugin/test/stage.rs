//! Plays a script through the real lanes, guard, store and plugin, one step at a time.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use anyhow::anyhow;
use keylane_core::contract::Effect;
use keylane_core::engine::backlog::{Answer, BatchLimits, Policy};
use keylane_core::failure::{Action, EntryFailure, MAX_DELAY};
use keylane_core::guard::held::Owner;
use keylane_core::guard::{Claim, Disposition, Entry, Rules};
use keylane_core::{Backlog, Failure, OutcomeCounts};
use keylane_runtime::pipeline::{Pipeline, guarded, open_instance};
use keylane_store::{Access, Address, Connection, HeldFilter, HeldRow, Registration};
use keylane_wasm::{Instance, NoDatabase, Recorder};
use tempfile::TempDir;

use super::requests::Call;
use super::sample::Sample;
use super::script::{Fault, Script, Step};
use super::tables::{Appended, Tables};

const START: &str = "start.db";
const EVERYTHING: BatchLimits = BatchLimits { lanes: usize::MAX, bytes: usize::MAX };

pub struct Stage {
    pub pipeline: Pipeline,
    pub sample: Sample,
    pub ignored: Vec<String>,
    tables: Tables,
    /// What the schema itself has added.
    pub first_rows: Vec<String>,
    recorder: Recorder,
    /// Every run starts from a copy of one store, so they share an epoch, and so their tokens.
    registration: Registration,
    folder: TempDir,
}

/// What a run left.
pub struct Played {
    pub counts: OutcomeCounts,
    pub rows: Vec<String>,
    pub appended: Vec<Appended>,
    pub calls: Vec<Call>,
    pub held: Vec<HeldRow>,
}

impl Stage {
    /// `schema` is SQL that creates the plugin's tables.
    pub async fn new(
        mut pipeline: Pipeline,
        sample: Sample,
        schema: &str,
        ignored: Vec<String>,
    ) -> anyhow::Result<Self> {
        let folder = tempfile::tempdir()?;
        let file = folder.path().join(START);
        let database = rusqlite::Connection::open(&file)?;
        database.execute_batch(schema)?;
        let tables = Tables::of(&database, &ignored)?;
        let first_rows = tables.rows(&database)?;
        let (recorder, mut connection) = (pipeline.plugin.record_requests(), connect(&pipeline, &file)?);
        let registration = connection
            .pipelines()
            .register(&pipeline.config.name, &pipeline.plugin.contract().to_stored())
            .await?;
        open_instance(&pipeline.plugin, &mut connection).await?;
        Ok(Self { pipeline, sample, ignored, tables, first_rows, recorder, registration, folder })
    }

    /// The inner error is the plugin's: it crashed, stopped the pipeline or asked to wait.
    pub async fn play(&self, script: &Script) -> anyhow::Result<Result<Played, Failure>> {
        let file = tempfile::NamedTempFile::new_in(&self.folder)?.into_temp_path();
        std::fs::copy(self.folder.path().join(START), &file)?;
        let (config, contract) = (&self.pipeline.config, self.pipeline.plugin.contract());
        let calls = (contract.effect == Effect::External).then_some(usize::MAX);
        let mut run = Run {
            stage: self,
            rules: Rules::new(contract, config.errors.on_conflict, Owner(1), MAX_DELAY),
            connection: connect(&self.pipeline, &file)?,
            backlog: Backlog::new(Policy { calls, ..Policy::default() }),
            now: Duration::ZERO,
            instance: None,
            fault: None,
            calls: Vec::new(),
        };
        let (database, mut appended) = (rusqlite::Connection::open(&file)?, Vec::new());
        for (place, step) in script.0.iter().enumerate() {
            if let Err(failure) = run.step(step).await {
                return Ok(Err(failure));
            }
            let (added, key) =
                (self.tables.appended(&database, &appended)?, self.sample.records[step.records[0]].lane());
            appended.extend(added.into_iter().map(|(table, row)| Appended {
                table,
                row,
                step: place,
                key: key.cloned(),
            }));
        }
        let (held, rows) = (run.held().await?, self.tables.rows(&database)?);
        Ok(Ok(Played { counts: run.backlog.counts(), rows, appended, calls: run.calls, held }))
    }

    pub fn faults(&self) -> &'static [Fault] {
        match self.pipeline.plugin.contract().effect {
            Effect::Transactional => &[Fault::Rollback, Fault::Crash],
            Effect::External => &[Fault::Rollback, Fault::Crash, Fault::Outage],
        }
    }
}

fn connect(pipeline: &Pipeline, file: &Path) -> anyhow::Result<Connection> {
    let address =
        Address::parse(&format!("sqlite://{}", file.display()), Path::new("")).map_err(|why| anyhow!(why))?;
    Ok(Connection::new(address, Access::Scratch, pipeline.config.limits.call_timeout))
}

struct Run<'a> {
    stage: &'a Stage,
    rules: Rules,
    connection: Connection,
    backlog: Backlog,
    /// It leaps, so that no lane's rest is waited for.
    now: Duration,
    instance: Option<Instance>,
    /// The step's, until it has struck.
    fault: Option<Fault>,
    calls: Vec<Call>,
}

impl Run<'_> {
    /// Returns once the step's records, and the held ones that they release, have their outcomes.
    async fn step(&mut self, step: &Step) -> Result<(), Failure> {
        let Stage { sample, pipeline, registration, .. } = self.stage;
        self.fault = step.fault;
        for record in step.records.iter().map(|place| sample.records[*place].clone()) {
            let assignment_id = self.backlog.assign();
            self.backlog.push(assignment_id, record.message.offset, vec![record]);
        }
        while self.backlog.next_ready().is_some() {
            self.batch().await?;
            if self.backlog.next_ready().is_none() {
                for row in self
                    .connection
                    .due_rows()
                    .poll(registration, &HashSet::new(), (usize::MAX, usize::MAX))
                    .await?
                {
                    self.backlog.push_swept(
                        row.row,
                        row.into_record(|message| pipeline.decoding.decoder.decode(message)),
                    );
                }
            }
        }
        Ok(())
    }

    async fn batch(&mut self) -> Result<(), Failure> {
        self.now += MAX_DELAY;
        let Some(mut batch) = self.backlog.take(self.now, EVERYTHING) else { return Ok(()) };
        while let Some(entries) = batch.next_transaction() {
            match self.transact(entries).await {
                Ok(Some(dispositions)) => drop(self.backlog.finish(&mut batch, dispositions)),
                Ok(None) => {}
                Err(failures) => drop(batch.failed(self.bearable(failures)?, 1)),
            }
        }
        let (repeats, mut fresh): (Vec<_>, Vec<_>) =
            self.backlog.give_back(batch, self.now).into_iter().partition(Claim::is_repeat);
        for claim in repeats {
            self.call(vec![claim]).await?;
        }
        while !fresh.is_empty() {
            let size = fresh.len().min(self.stage.pipeline.plugin.contract().max_batch);
            self.call(fresh.drain(..size).collect()).await?;
        }
        Ok(())
    }

    /// `None` if the fault struck.
    async fn transact(&mut self, entries: &[Entry]) -> Result<Option<Vec<Disposition>>, Vec<EntryFailure>> {
        if self.instance.is_none() {
            self.instance = Some(open_instance(&self.stage.pipeline.plugin, &mut self.connection).await?);
        }
        let instance = self.instance.as_mut().filter(|_| self.rules.effect == Effect::Transactional);
        let mut transaction = self.connection.begin().await?;
        match guarded(&mut transaction, &self.stage.registration, &self.rules, entries, instance).await {
            Ok(verdicts) if verdicts.admitted.is_empty() || !strikes(&mut self.fault, &mut self.instance) => {
                transaction.commit().await?;
                Ok(Some(verdicts.dispositions))
            }
            ended => {
                transaction.rollback().await;
                ended.map(|_| None)
            }
        }
    }

    async fn call(&mut self, claims: Vec<Claim>) -> Result<(), Failure> {
        let Stage { pipeline, registration, recorder, .. } = self.stage;
        let instance = match &mut self.instance {
            Some(instance) => instance,
            none => none.insert(pipeline.plugin.open(&mut NoDatabase).await?),
        };
        let admitted: Vec<_> =
            claims.iter().enumerate().map(|(place, claim)| claim.admitted(place)).collect();
        let refused = self.fault.take_if(|fault| *fault == Fault::Outage).is_some();
        recorder.set_down(refused);
        let mut failures =
            instance.write(&admitted, registration.epoch, &mut NoDatabase).await.err().unwrap_or_default();
        // Waiting is the right answer to a 503, and here no time need pass.
        let is_wait = |blame: &mut EntryFailure| refused && asks_to_wait(&blame.failure);
        let waits: Vec<EntryFailure> = failures.extract_if(.., is_wait).collect();
        let mut answers = Answer::of_call(claims.len(), [self.bearable(failures)?, waits].concat());
        let done = admitted.iter().zip(&answers).filter(|(_, answer)| **answer == Answer::Done);
        let done = done
            .map(|(admitted, _)| (admitted.record().message.offset.0, admitted.token(registration.epoch)));
        self.calls.push(Call {
            size: claims.len(),
            done: done.collect(),
            requests: recorder.take(),
            refused,
        });
        let is_lost = strikes(&mut self.fault, &mut self.instance);
        for answer in &mut answers {
            if is_lost || matches!(answer, Answer::Failed(failure) if asks_to_wait(failure)) {
                *answer = Answer::Unsent;
            }
        }
        claims
            .into_iter()
            .zip(answers)
            .for_each(|(claim, answer)| drop(self.backlog.answer(claim, answer, self.now)));
        Ok(())
    }

    /// A bad record is held, and the run goes on. Anything else ends it.
    fn bearable(&self, failures: Vec<EntryFailure>) -> Result<Vec<EntryFailure>, Failure> {
        let trapped = self.instance.as_ref().is_none_or(Instance::is_broken);
        let is_bad_record = |blame: &&EntryFailure| {
            !trapped && matches!(blame.failure.action(), Action::Hold | Action::RetryThenHold)
        };
        match failures.iter().find(|blame| !is_bad_record(blame)) {
            Some(blame) => Err(blame.failure.clone()),
            None => Ok(failures),
        }
    }

    async fn held(&mut self) -> Result<Vec<HeldRow>, Failure> {
        let (name, all, mut rows) =
            (&self.stage.registration.name, HeldFilter::default(), Vec::<HeldRow>::new());
        while let page = self.connection.held_rows().list(name, &all, rows.last()).await?
            && !page.is_empty()
        {
            rows.extend(page);
        }
        Ok(rows)
    }
}

fn strikes(fault: &mut Option<Fault>, instance: &mut Option<Instance>) -> bool {
    instance.take_if(|_| *fault == Some(Fault::Crash));
    fault.take().is_some()
}

fn asks_to_wait(failure: &Failure) -> bool {
    matches!(failure.action(), Action::RetryKey { .. } | Action::Wait { .. })
}
