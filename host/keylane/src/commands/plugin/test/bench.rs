//! The test bench: runs scripts against the real plugin, with a fresh SQLite store and target for each run.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use keylane_core::contract::Effect;
use keylane_core::{Failure, OutcomeCounts};
use keylane_runtime::definition::PipelineDefinition;
use keylane_runtime::delivery::InstanceSlot;
use keylane_store::{Access, Address, Connection, HeldRow, Registration};
use keylane_wasm::{Recorder, Sent};
use tempfile::{TempDir, TempPath};

use super::answers::Answers;
use super::caches::CacheRequests;
use super::driver::Driver;
use super::requests::{self, Call};
use super::sample::Sample;
use super::script::{Fault, Script, Step};
use super::tables::{self, Appended, Tables};

/// The database that each run starts with a copy of.
const INITIAL_DATABASE: &str = "start.db";

pub struct TestBench {
    pub pipeline: PipelineDefinition,
    pub sample: Sample,
    /// The columns and headers of `--ignore`.
    pub ignored: Vec<String>,
    /// The rows that the schema's own statements inserted.
    pub initial_rows: Vec<String>,
    pub recorder: Recorder,
    pub answers: Arc<Answers>,
    pub cache_requests: CacheRequests,
    /// All runs share one epoch, so a record has the same idempotency token in each.
    pub registration: Registration,
    tables: Tables,
    folder: TempDir,
}

/// What one run of a script left behind.
pub struct RunResult {
    pub counts: OutcomeCounts,
    pub rows: Vec<String>,
    pub appended: Vec<Appended>,
    pub calls: Vec<Call>,
    pub held: Vec<HeldRow>,
}

impl TestBench {
    /// `schema` is the SQL that creates the plugin's tables.
    pub async fn new(
        mut pipeline: PipelineDefinition,
        sample: Sample,
        answers: Answers,
        schema: &str,
        ignored: Vec<String>,
    ) -> anyhow::Result<Self> {
        let folder = tempfile::tempdir()?;
        let file = folder.path().join(INITIAL_DATABASE);
        let database = rusqlite::Connection::open(&file)?;
        database.execute_batch(schema)?;
        let tables = Tables::of(&database, &ignored)?;
        let initial_rows = tables.rows(&database)?;

        let plugin = Arc::get_mut(&mut pipeline.plugin).context("the plugin is in use")?;
        let recorder = plugin.record_requests();
        let answers = Arc::new(answers);
        let mut connection = connect(&pipeline, &file)?;
        let contract = pipeline.plugin.contract().to_stored();
        let registration = connection.pipelines().register(&pipeline.config.name, &contract).await?;
        InstanceSlot::default().open(&pipeline.plugin, &mut connection).await?;
        let cache_requests = CacheRequests::default();
        let bench = Self {
            pipeline,
            sample,
            ignored,
            initial_rows,
            recorder,
            answers,
            cache_requests,
            registration,
            tables,
            folder,
        };
        bench.answer_as_usual();
        Ok(bench)
    }

    /// Has the stand-in server accept every fence.
    pub fn answer_as_usual(&self) {
        let is_fenced = self.pipeline.plugin.contract().is_fenced;
        let respond = if is_fenced { Answers::respond_to_fenced } else { Answers::respond };
        let answers = Arc::clone(&self.answers);
        self.recorder.respond_with(move |request| respond(&answers, request));
    }

    /// The requests since the last call, without those that fill a cache.
    pub fn take_requests(&self) -> Vec<Sent> {
        let mut requests = self.recorder.take();
        // A fenced plugin may use any node of its target for any request.
        if self.pipeline.plugin.contract().is_fenced {
            requests.iter_mut().for_each(requests::hide_server);
        }
        requests.retain(|sent| !self.cache_requests.contains(sent));
        requests
    }

    /// Lets the plugin create its tables and columns once, and makes every later run start with them.
    pub async fn adopt_created_tables(&mut self) -> anyhow::Result<()> {
        if !self.pipeline.plugin.contract().needs.ddl {
            return Ok(());
        }
        let file = self.new_database()?;
        let mut driver = Driver::new(self, connect(&self.pipeline, &file)?);
        for step in &Script::clean(0..self.sample.records.len()).0 {
            // The clean run reports the failure.
            if driver.run_step(step).await.is_err() {
                break;
            }
        }
        drop(driver);
        let initial = rusqlite::Connection::open(self.folder.path().join(INITIAL_DATABASE))?;
        tables::copy_additions(&rusqlite::Connection::open(&file)?, &initial)?;
        self.tables = Tables::of(&initial, &self.ignored)?;
        self.initial_rows = self.tables.rows(&initial)?;
        Ok(())
    }

    /// Leaves the requests that fill the plugin's caches out of all later results. If the plugin fails here, it fails
    /// in a later run too, which reports the failure.
    pub async fn find_cache_requests(&mut self) -> anyhow::Result<()> {
        let records = 0..self.sample.records.len();
        let has_several_requests =
            |result: RunResult| result.calls.iter().any(|call| call.requests.len() > 1);
        if self.pipeline.plugin.contract().effect != Effect::External
            || !self.run(&Script::clean(records.clone())).await?.is_ok_and(has_several_requests)
        {
            return Ok(());
        }
        let file = self.new_database()?;
        let mut driver = Driver::new(self, connect(&self.pipeline, &file)?);
        for record in records {
            driver.drop_instance();
            if driver.run_step(&Step { records: vec![record], fault: Some(Fault::Rollback) }).await.is_err() {
                break;
            }
        }
        let found = CacheRequests::find(&driver.calls, &self.answers);
        drop(driver);
        self.cache_requests = found;
        Ok(())
    }

    /// Like [`run`](Self::run), with the answers that are given only a number of times.
    pub async fn run_in_sequence(&self, script: &Script) -> anyhow::Result<Result<RunResult, Failure>> {
        self.answers.rewind(true);
        let result = self.run(script).await;
        self.answers.rewind(false);
        result
    }

    /// The inner error is the plugin's: it crashed, stopped the pipeline or asked to wait.
    pub async fn run(&self, script: &Script) -> anyhow::Result<Result<RunResult, Failure>> {
        let file = self.new_database()?;
        // A call that ended the previous run has left its requests behind.
        self.recorder.take();
        let mut driver = Driver::new(self, connect(&self.pipeline, &file)?);
        let database = rusqlite::Connection::open(&file)?;
        let mut appended = Vec::new();
        for (index, step) in script.0.iter().enumerate() {
            if let Err(failure) = driver.run_step(step).await {
                return Ok(Err(failure));
            }
            let key = self.sample.records[step.records[0]].lane();
            for (table, row) in self.tables.appended(&database, &appended)? {
                appended.push(Appended { table, row, step: index, key: key.cloned() });
            }
        }
        Ok(Ok(RunResult {
            counts: driver.counts(),
            rows: self.tables.rows(&database)?,
            appended,
            held: driver.held_rows().await?,
            calls: driver.calls,
        }))
    }

    fn new_database(&self) -> std::io::Result<TempPath> {
        let file = tempfile::NamedTempFile::new_in(&self.folder)?.into_temp_path();
        std::fs::copy(self.folder.path().join(INITIAL_DATABASE), &file)?;
        Ok(file)
    }

    /// The line of a held record.
    pub fn line_of(&self, HeldRow { address, .. }: &HeldRow) -> i64 {
        self.sample.line_at(&address.topic, address.partition, address.offset)
    }

    /// The faults that can happen to this plugin.
    pub fn faults(&self) -> &'static [Fault] {
        match self.pipeline.plugin.contract().effect {
            Effect::Transactional => &[Fault::Rollback, Fault::Crash],
            Effect::External => &[Fault::Rollback, Fault::Crash, Fault::Outage],
        }
    }
}

fn connect(pipeline: &PipelineDefinition, file: &Path) -> anyhow::Result<Connection> {
    let url = format!("sqlite://{}", file.display());
    let address = Address::parse(&url, Path::new("")).map_err(|error| anyhow!(error))?;
    Ok(Connection::new(address, Access::Scratch, pipeline.config.limits.call_timeout))
}
