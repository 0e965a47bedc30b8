//! `keylane plugin test`: a plugin's result must not depend on how its records are delivered.
//!
//! The clean run delivers each record once, alone and in order. Random runs must then give the same result.

mod answers;
mod bench;
mod caches;
mod driver;
mod fences;
mod report;
mod requests;
mod sample;
mod script;
mod step;
mod tables;

use std::io::ErrorKind;
use std::mem::discriminant;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::bail;
use fastrand::Rng;
use keylane_config as config;
use keylane_config::{Config, Part, StartupError};
use keylane_core::Failure;
use keylane_core::guard::held::Reason;
use keylane_runtime::definition::PipelineDefinition;

use self::answers::Answers;
use self::bench::{RunResult, TestBench};
use self::report::Report;
use self::sample::Sample;
use self::script::Script;
use super::{builds, read_config, stale_project, step_project};
use crate::cli::Test;
use crate::console;

/// Shrinking ends after this time, and the report shows the smallest input so far.
const SHRINK_TIMEOUT: Duration = Duration::from_secs(60);

/// The first of these files that exists creates the tables.
const SCHEMAS: [&str; 2] = ["schema.sqlite.sql", "schema.sql"];

enum Finding {
    /// The plugin crashed, stopped the pipeline or asked to wait.
    Stopped { in_clean_run: bool, failure: Failure },
    /// In the clean run, the plugin took a refusal of the server for a success, on these lines.
    OverlooksRefusal(Vec<String>),
    /// The result differs from the clean run's, in these ways.
    Differs(Vec<String>),
}

struct CleanRuns {
    /// The run that the runs with faults are compared with.
    reference: RunResult,
    /// The run with the server's sequence of answers, if it has one. Which record gets which of those answers depends
    /// on the order of delivery, so no other run has them.
    in_sequence: Option<RunResult>,
}

pub async fn test(arguments: Test, json: bool) -> anyhow::Result<()> {
    let config = read_config(&arguments.pipeline)?.checked()?;
    let real = match arguments.write_to_target {
        true => Some(load_for_target(&config.path).await?),
        false => None,
    };
    if let Some(folder) = step_project(&config)? {
        return step::test(config, &folder, arguments, json).await;
    }
    let Test { seed, runs, .. } = arguments;
    let mut bench = set_up(config, arguments).await?;
    bench.adopt_created_tables().await?;
    bench.find_cache_requests().await?;
    let whole = Script::clean(0..bench.sample.records.len());
    let (clean, found) = match run_clean(&bench, &whole).await? {
        Ok(clean) => (Some(clean), None),
        Err(finding) => (None, Some((whole, finding))),
    };
    let shown = clean.as_ref().map(|clean| clean.in_sequence.as_ref().unwrap_or(&clean.reference));
    let mut report = Report { bench: &bench, seed, runs: 0, clean: shown, found, fences: None };
    let mut random = Rng::with_seed(seed);
    if let Some(CleanRuns { reference, .. }) = &clean {
        for line in bench.answers.unused() {
            tracing::warn!("no request of the clean run matches the answer on line {line}");
        }
        let has_effect = reference.rows != bench.initial_rows
            || reference.calls.iter().any(|call| !call.requests.is_empty());
        if has_effect && bench.pipeline.plugin.contract().is_fenced {
            let checked = fences::check(&bench, real.as_ref().map(|real| &*real.plugin)).await;
            report.fences = Some(checked.map_err(|failure| bench.pipeline.startup_error(failure))?);
        }
        while has_effect && !report.has_fence_flaws() && report.found.is_none() && report.runs < runs {
            let script = Script::random(&bench.sample.chains, bench.faults(), &mut random);
            report.found = compare(&bench, reference, &script).await?.map(|finding| (script, finding));
            report.runs += 1;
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

async fn load(mut config: Config) -> anyhow::Result<PipelineDefinition> {
    if let (Some(folder), Some(plugin)) = (stale_project(&config), &mut config.plugin) {
        plugin.name = builds::for_test(&folder)?.display().to_string();
    }
    Ok(PipelineDefinition::load_without_grants(config).await?.check_grants()?)
}

/// Loads the pipeline in `file` with the settings that its plugin needs to reach the real target.
async fn load_for_target(file: &Path) -> anyhow::Result<PipelineDefinition> {
    let definition = load(Config::read(file, &[Part::Plugin, Part::Http])?.checked()?).await?;
    if !definition.plugin.contract().is_fenced {
        let message = "--write-to-target checks a plugin's fences, but this plugin is not fenced";
        return Err(StartupError::Usage(message.into()).into());
    }
    Ok(definition)
}

async fn set_up(
    config: Config,
    Test { input, input_format, answers, ignore, .. }: Test,
) -> anyhow::Result<TestBench> {
    let pipeline_file = config.path.clone();
    let pipeline = load(config).await?;
    let input = input.unwrap_or_else(|| pipeline_file.with_file_name("events.jsonl"));
    let sample = Sample::read(&input, input_format.form, &pipeline)
        .map_err(|error| StartupError::Usage(format!("{error:#}")))?;
    let answers =
        answers.or_else(|| Some(pipeline_file.with_file_name("answers.jsonl")).filter(|file| file.exists()));
    let answers = answers.as_deref().map(Answers::read).transpose()?.unwrap_or_default();
    let [for_sqlite, for_all] = SCHEMAS.map(|name| pipeline_file.with_file_name(name));
    let file = if for_sqlite.exists() { for_sqlite } else { for_all };
    let schema = match config::read_text(&file) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        read => read.map_err(|error| StartupError::file(&file, error))?,
    };
    TestBench::new(pipeline, sample, answers, &schema, ignore).await.map_err(|error| {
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

async fn run_clean(bench: &TestBench, script: &Script) -> anyhow::Result<Result<CleanRuns, Finding>> {
    let examine = |result: Result<RunResult, Failure>| {
        let result = result.map_err(|failure| Finding::Stopped { in_clean_run: true, failure })?;
        let overlooked = requests::overlooked_refusals(&result.calls);
        if overlooked.is_empty() { Ok(result) } else { Err(Finding::OverlooksRefusal(overlooked)) }
    };
    let in_sequence = match bench.answers.has_sequence() {
        true => Some(examine(bench.run_in_sequence(script).await?)),
        false => None,
    };
    let reference = examine(bench.run(script).await?);
    Ok(in_sequence.transpose().and_then(|in_sequence| Ok(CleanRuns { reference: reference?, in_sequence })))
}

async fn compare(bench: &TestBench, clean: &RunResult, script: &Script) -> anyhow::Result<Option<Finding>> {
    let result = match bench.run(script).await? {
        Ok(result) => result,
        Err(failure) => return Ok(Some(Finding::Stopped { in_clean_run: false, failure })),
    };
    // Only `failed` records are compared. The guard decides the other reasons, and those depend on the order.
    let failed = |result: &RunResult| -> Vec<String> {
        let failed = result.held.iter().filter(|row| row.reason == Reason::Failed);
        failed.map(|row| format!("rejection of line {}", bench.line_of(row))).collect()
    };
    let is_fenced = bench.pipeline.plugin.contract().is_fenced;
    let differences = [
        tables::differences(&clean.rows, &result.rows),
        tables::disorder(&clean.appended, &result.appended),
        requests::differences(&clean.calls, &result.calls, &bench.ignored, is_fenced),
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
            let next = match run_clean(bench, &Script::clean(simpler.records())).await? {
                Ok(clean) => compare(bench, &clean.reference, &simpler).await?,
                Err(finding) => Some(finding),
            };
            if let Some(next) = next.filter(|next| next.is_like(&finding)) {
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
    fn is_like(&self, other: &Self) -> bool {
        let stop = |finding: &Self| match finding {
            Self::Stopped { in_clean_run, failure } => Some((*in_clean_run, discriminant(&failure.action()))),
            Self::OverlooksRefusal(_) | Self::Differs(_) => None,
        };
        discriminant(self) == discriminant(other) && stop(self) == stop(other)
    }
}
