//! `keylane plugin test`: a plugin's result must not depend on how its records are delivered.

mod report;
mod requests;
mod sample;
mod script;
mod stage;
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
use keylane_runtime::pipeline::Pipeline;

use self::report::Report;
use self::sample::Sample;
use self::script::Script;
use self::stage::{Played, Stage};
use super::{project, read_config, refuse, stale_project};
use crate::cli::Test;
use crate::console;

/// After this long, the smallest input so far is the one that is shown.
const SHRINKING: Duration = Duration::from_secs(60);

/// The first that exists creates the tables.
const SCHEMAS: [&str; 2] = ["schema.sqlite.sql", "schema.sql"];

enum Finding {
    /// The plugin crashed, stopped the pipeline or asked to wait.
    Stopped {
        when_clean: bool,
        why: Failure,
    },
    Differs(Vec<String>),
}

pub async fn test(Test { pipeline, input, seed, runs, ignore }: Test, json: bool) -> anyhow::Result<()> {
    let stage = set_up(&pipeline, input, ignore).await?;
    let whole = Script::clean(0..stage.sample.records.len());
    let (clean, mut random) = (stage.play(&whole).await?, Rng::with_seed(seed));
    let mut report = Report { stage: &stage, seed, runs: 0, clean: clean.as_ref().ok(), found: None };
    match &clean {
        Err(why) => report.found = Some((whole, Finding::Stopped { when_clean: true, why: why.clone() })),
        Ok(clean)
            if clean.rows == stage.first_rows && clean.calls.iter().all(|call| call.requests.is_empty()) => {}
        Ok(clean) => {
            while report.found.is_none() && report.runs < runs {
                let script = Script::random(&stage.sample.chains, stage.faults(), &mut random);
                report.found = compare(&stage, clean, &script).await?.map(|finding| (script, finding));
                report.runs += 1;
            }
        }
    }
    if let Some(found) = report.found.take() {
        report.found = Some(shrink(&stage, found).await?);
    }
    console::print(if json { report.json().to_string() } else { report.text() })?;
    match report.verdict() {
        Some(why) => bail!("{why}"),
        None => Ok(()),
    }
}

async fn set_up(path: &Path, input: Option<PathBuf>, ignored: Vec<String>) -> anyhow::Result<Stage> {
    let (mut config, aside) = (read_config(path)?.checked()?, tempfile::tempdir()?);
    if let (Some(folder), Some(plugin)) = (stale_project(&config), &mut config.plugin) {
        // A running pipeline would swap in whatever replaced its plugin, before the test has judged it.
        let is_built = folder.join(OUTPUT).exists();
        let file = std::path::absolute(if is_built { aside.path() } else { &folder })?.join(OUTPUT);
        tracing::info!(
            "building first{}",
            if is_built { "; only `plugin build` replaces the older plugin.wasm" } else { "" }
        );
        project::build_to(&folder, &file)?;
        plugin.name = file.display().to_string();
    }
    let beside = config.path.clone();
    let pipeline = Pipeline::load_ungranted(config).await?.granted()?;
    let input = input.unwrap_or_else(|| beside.with_file_name("events.jsonl"));
    let sample =
        Sample::read(&input, &pipeline).map_err(|error| StartupError::Usage(format!("{error:#}")))?;
    let [for_sqlite, for_all] = SCHEMAS.map(|name| beside.with_file_name(name));
    let file = if for_sqlite.exists() { for_sqlite } else { for_all };
    let schema = match config::read_text(&file) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        read => read.map_err(|error| refuse(&file, error))?,
    };
    Stage::new(pipeline, sample, &schema, ignored).await.map_err(|error| {
        let why = match error.downcast::<rusqlite::Error>() {
            Ok(rusqlite::Error::SqlInputError { msg, .. }) => format!("{}: {msg}", file.display()),
            Ok(error) => format!("{}: {error}", file.display()),
            Err(error) => format!("{error:#}"),
        };
        StartupError::Usage(format!(
            "{why}\nThe test runs on SQLite, with the tables of {}.",
            SCHEMAS.join(" or else ")
        ))
        .into()
    })
}

async fn compare(stage: &Stage, clean: &Played, script: &Script) -> anyhow::Result<Option<Finding>> {
    let played = match stage.play(script).await? {
        Ok(played) => played,
        Err(why) => return Ok(Some(Finding::Stopped { when_clean: false, why })),
    };
    // What else is held depends on the order, and is the guard's doing.
    let failed = |played: &Played| -> Vec<String> {
        let failed = played.held.iter().filter(|row| row.reason == Reason::Failed);
        failed.map(|row| format!("rejection of line {}", row.address.offset.0)).collect()
    };
    let differences = [
        tables::differences(&clean.rows, &played.rows),
        tables::disorder(&clean.appended, &played.appended),
        requests::differences(&clean.calls, &played.calls, &stage.ignored),
        tables::differences(&failed(clean), &failed(&played)),
    ];
    Ok(Some(differences.concat()).filter(|found| !found.is_empty()).map(Finding::Differs))
}

/// Takes the first simpler script that has a finding of the same kind, until none has.
async fn shrink(
    stage: &Stage,
    (mut script, mut finding): (Script, Finding),
) -> anyhow::Result<(Script, Finding)> {
    let started = Instant::now();
    loop {
        let mut found = None;
        for simpler in script.simpler(&stage.sample.chains).take_while(|_| started.elapsed() < SHRINKING) {
            let next = match stage.play(&Script::clean(simpler.records())).await? {
                Ok(clean) => compare(stage, &clean, &simpler).await?,
                Err(why) => Some(Finding::Stopped { when_clean: true, why }),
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
            Self::Stopped { when_clean, why } => Some((*when_clean, std::mem::discriminant(&why.action()))),
            Self::Differs(_) => None,
        }
    }
}
