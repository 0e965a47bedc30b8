//! `keylane plugin test`: a plugin's result must not depend on how its records are delivered.
//!
//! The clean run delivers each record once, alone and in order. Random runs must then give the same result.

mod bench;
mod driver;
mod report;
mod requests;
mod sample;
mod script;
mod tables;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::bail;
use fastrand::Rng;
use keylane_config as config;
use keylane_config::StartupError;
use keylane_core::Failure;
use keylane_core::failure::Action;
use keylane_core::guard::held::Reason;
use keylane_kit::OUTPUT;
use keylane_runtime::definition::PipelineDefinition;

use self::bench::{RunResult, TestBench};
use self::report::Report;
use self::sample::Sample;
use self::script::Script;
use super::{project, read_config, stale_project};
use crate::cli::Test;
use crate::console;

/// Shrinking ends after this time, and the report shows the smallest input so far.
const SHRINK_TIMEOUT: Duration = Duration::from_secs(60);

/// The first of these files that exists creates the tables.
const SCHEMAS: [&str; 2] = ["schema.sqlite.sql", "schema.sql"];

enum Finding {
    /// The plugin crashed, stopped the pipeline or asked to wait.
    Stopped { in_clean_run: bool, failure: Failure },
    /// The result differs from the clean run's, in these ways.
    Differs(Vec<String>),
}

pub async fn test(Test { pipeline, input, seed, runs, ignore }: Test, json: bool) -> anyhow::Result<()> {
    let bench = set_up(&pipeline, input, ignore).await?;
    let whole = Script::clean(0..bench.sample.records.len());
    let clean = bench.run(&whole).await?;
    let mut random = Rng::with_seed(seed);
    let mut report = Report { bench: &bench, seed, runs: 0, clean: clean.as_ref().ok(), found: None };
    match &clean {
        Err(failure) => {
            report.found = Some((whole, Finding::Stopped { in_clean_run: true, failure: failure.clone() }))
        }
        Ok(clean)
            if clean.rows == bench.initial_rows
                && clean.calls.iter().all(|call| call.requests.is_empty()) => {}
        Ok(clean) => {
            while report.found.is_none() && report.runs < runs {
                let script = Script::random(&bench.sample.chains, bench.faults(), &mut random);
                report.found = compare(&bench, clean, &script).await?.map(|finding| (script, finding));
                report.runs += 1;
            }
        }
    }
    if let Some(found) = report.found.take() {
        report.found = Some(shrink(&bench, found).await?);
    }
    console::print(if json { report.json().to_string() } else { report.text() })?;
    match report.verdict() {
        Some(verdict) => bail!("{verdict}"),
        None => Ok(()),
    }
}

async fn set_up(path: &Path, input: Option<PathBuf>, ignored: Vec<String>) -> anyhow::Result<TestBench> {
    let mut config = read_config(path)?.checked()?;
    let temporary = tempfile::tempdir()?;
    if let (Some(folder), Some(plugin)) = (stale_project(&config), &mut config.plugin) {
        // An existing plugin.wasm stays as it is. A running pipeline would load a new one before it has been tested.
        let is_built = folder.join(OUTPUT).exists();
        let file = std::path::absolute(if is_built { temporary.path() } else { &folder })?.join(OUTPUT);
        tracing::info!(
            "building first{}",
            if is_built { "; only `plugin build` replaces the older plugin.wasm" } else { "" }
        );
        project::build_to(&folder, &file)?;
        plugin.name = file.display().to_string();
    }
    let pipeline_file = config.path.clone();
    let pipeline = PipelineDefinition::load_without_grants(config).await?.check_grants()?;
    let input = input.unwrap_or_else(|| pipeline_file.with_file_name("events.jsonl"));
    let sample =
        Sample::read(&input, &pipeline).map_err(|error| StartupError::Usage(format!("{error:#}")))?;
    let [for_sqlite, for_all] = SCHEMAS.map(|name| pipeline_file.with_file_name(name));
    let file = if for_sqlite.exists() { for_sqlite } else { for_all };
    let schema = match config::read_text(&file) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        read => read.map_err(|error| StartupError::file(&file, error))?,
    };
    TestBench::new(pipeline, sample, &schema, ignored).await.map_err(|error| {
        let message = match error.downcast::<rusqlite::Error>() {
            Ok(rusqlite::Error::SqlInputError { msg, .. }) => format!("{}: {msg}", file.display()),
            Ok(error) => format!("{}: {error}", file.display()),
            Err(error) => format!("{error:#}"),
        };
        StartupError::Usage(format!(
            "{message}\nThe test runs on SQLite, with the tables of {}.",
            SCHEMAS.join(" or else ")
        ))
        .into()
    })
}

async fn compare(bench: &TestBench, clean: &RunResult, script: &Script) -> anyhow::Result<Option<Finding>> {
    let result = match bench.run(script).await? {
        Ok(result) => result,
        Err(failure) => return Ok(Some(Finding::Stopped { in_clean_run: false, failure })),
    };
    // Only `failed` records are compared. The guard decides the other reasons, and those depend on the order.
    let failed = |result: &RunResult| -> Vec<String> {
        let failed = result.held.iter().filter(|row| row.reason == Reason::Failed);
        failed.map(|row| format!("rejection of line {}", row.address.offset.0)).collect()
    };
    let differences = [
        tables::differences(&clean.rows, &result.rows),
        tables::disorder(&clean.appended, &result.appended),
        requests::differences(&clean.calls, &result.calls, &bench.ignored),
        tables::differences(&failed(clean), &failed(&result)),
    ];
    Ok(Some(differences.concat()).filter(|found| !found.is_empty()).map(Finding::Differs))
}

/// Replaces the script by a simpler one with the same kind of finding, until there is no such script.
async fn shrink(
    bench: &TestBench,
    (mut script, mut finding): (Script, Finding),
) -> anyhow::Result<(Script, Finding)> {
    let started = Instant::now();
    loop {
        let mut found = None;
        for simpler in script.simpler(&bench.sample.chains).take_while(|_| started.elapsed() < SHRINK_TIMEOUT)
        {
            let next = match bench.run(&Script::clean(simpler.records())).await? {
                Ok(clean) => compare(bench, &clean, &simpler).await?,
                Err(failure) => Some(Finding::Stopped { in_clean_run: true, failure }),
            };
            if let Some(next) = next.filter(|next| next.kind() == finding.kind()) {
                found = Some((simpler, next));
                break;
            }
        }
        match found {
            Some(simpler) => (script, finding) = simpler,
            None => return Ok((script, finding)),
        }
    }
}

impl Finding {
    fn kind(&self) -> Option<(bool, std::mem::Discriminant<Action>)> {
        match self {
            Self::Stopped { in_clean_run, failure } => {
                Some((*in_clean_run, std::mem::discriminant(&failure.action())))
            }
            Self::Differs(_) => None,
        }
    }
}
