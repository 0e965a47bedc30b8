//! `keylane plugin test` for a transform step: shows what each record becomes, and checks that the step is pure.
//!
//! The clean run gives the sample to a new instance, in order. Random runs must then give each line the same result.

use std::path::Path;
use std::sync::Arc;

use anyhow::bail;
use fastrand::Rng;
use keylane_config::{Config, StartupError};
use keylane_core::record::{Body, Payload};
use keylane_core::text::one_line;
use keylane_core::transform::Action;
use keylane_core::{Message, Record};
use keylane_kit::OUTPUT;
use keylane_runtime::definition::PipelineDefinition;
use serde_json::{Value, json};

use super::sample::Sample;
use crate::cli::Test;
use crate::commands::plugin::builds;
use crate::console::{self, count};

/// A new instance of a large step takes much longer than a run, so only some runs start with one.
const RUNS_PER_INSTANCE: u32 = 10;

/// The text report shows this many lines, and any line that fails the test.
const MAX_SHOWN_LINES: usize = 50;

/// What one record becomes.
#[derive(PartialEq, Eq)]
enum Outcome {
    /// With the value and the old row that a plugin would get.
    Kept {
        value: Option<String>,
        before: Option<String>,
    },
    Ignored,
    Held(String),
}

/// A line of the sample, with its result in the clean run.
struct Line {
    number: i64,
    message: Arc<Message>,
    outcomes: Vec<Outcome>,
    /// The line is held, and not because the step has returned an error.
    is_fault: bool,
}

/// A line that has had another result than in the clean run.
struct Difference<'a> {
    line: &'a Line,
    outcomes: Vec<Outcome>,
}

pub(super) async fn test(
    mut config: Config,
    project: &Path,
    arguments: Test,
    json: bool,
) -> anyhow::Result<()> {
    use_newest_build(&mut config, project)?;
    let input = arguments.input.unwrap_or_else(|| config.path.with_file_name("events.jsonl"));
    let pipeline = PipelineDefinition::load_without_grants(config).await?;
    let sample = Sample::read(&input, arguments.input_format.form, &pipeline)
        .map_err(|error| StartupError::Usage(format!("{error:#}")))?;
    let lines = run_clean(&pipeline, &sample);
    let fault = lines.iter().find(|line| line.is_fault);

    let mut random = Rng::with_seed(arguments.seed);
    let mut runs = 0;
    let mut difference = None;
    while fault.is_none() && difference.is_none() && runs < arguments.runs {
        if runs % RUNS_PER_INSTANCE == 0 {
            discard_instances(&pipeline);
        }
        difference = run_shuffled(&pipeline, &lines, &mut random);
        runs += 1;
    }

    let passed = fault.is_none() && difference.is_none();
    console::print(match json {
        true => json!({
            "pipeline": pipeline.config.name,
            "passed": passed,
            "seed": arguments.seed,
            "runs": runs,
            "records": lines.iter().flat_map(|line| json_records(line, &line.outcomes)).collect::<Vec<_>>(),
            "different": difference.as_ref().map(|found| json_records(found.line, &found.outcomes)),
        })
        .to_string(),
        false => text_report(&lines, difference.as_ref(), passed, runs),
    })?;
    match (fault, difference) {
        (Some(line), _) => bail!("line {} is held, although the step did not reject it", line.number),
        (None, Some(_)) => bail!("the step is not a pure function of its record"),
        (None, None) => Ok(()),
    }
}

/// Points the steps that use the project's output at a build of its present sources.
fn use_newest_build(config: &mut Config, project: &Path) -> anyhow::Result<()> {
    let own = config.transform.steps.iter_mut().filter_map(|step| match &mut step.action {
        Action::Use(custom) if project.join(&custom.name) == project.join(OUTPUT) => Some(custom),
        _ => None,
    });
    let own: Vec<_> = own.collect();
    if own.is_empty() {
        let reason = format!(
            "this folder is a step's project, so its pipeline needs `- use: {OUTPUT}` under `transform`"
        );
        return Err(StartupError::file(&config.path, reason).into());
    }
    let build = builds::for_test(project)?;
    if !build.ends_with(OUTPUT) {
        own.into_iter().for_each(|custom| custom.name = build.display().to_string());
    }
    Ok(())
}

fn discard_instances(pipeline: &PipelineDefinition) {
    pipeline.steps.iter().for_each(|loaded| loaded.step.discard_instances());
}

fn run_clean(pipeline: &PipelineDefinition, sample: &Sample) -> Vec<Line> {
    discard_instances(pipeline);
    let rejections = || pipeline.steps.iter().map(|loaded| loaded.step.rejections()).sum::<u64>();
    let run_line = |records: &[Record]| {
        let message = Arc::clone(&records[0].message);
        let earlier_rejections = rejections();
        let outcomes = run(pipeline, &message);
        let is_held = outcomes.iter().any(|outcome| matches!(outcome, Outcome::Held(_)));
        let is_fault = is_held && rejections() == earlier_rejections;
        Line { number: sample.line_of(&message), message, outcomes, is_fault }
    };
    sample.records.chunk_by(|a, b| Arc::ptr_eq(&a.message, &b.message)).map(run_line).collect()
}

/// Runs every line once or twice, in a random order.
fn run_shuffled<'a>(
    pipeline: &PipelineDefinition,
    lines: &'a [Line],
    random: &mut Rng,
) -> Option<Difference<'a>> {
    let mut order: Vec<&Line> = lines.iter().chain(lines.iter().filter(|_| random.bool())).collect();
    random.shuffle(&mut order);
    let mut results =
        order.into_iter().map(|line| Difference { line, outcomes: run(pipeline, &line.message) });
    results.find(|Difference { line, outcomes }| *outcomes != line.outcomes)
}

fn run(pipeline: &PipelineDefinition, message: &Message) -> Vec<Outcome> {
    pipeline.decoding.decoder.decode(message.clone()).iter().map(Outcome::of).collect()
}

impl Outcome {
    fn of(record: &Record) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        match (&record.body, record.invalid_reason()) {
            (Body::Invalid { error, .. }, _) => Self::Held(error.clone()),
            (Body::Ignored, _) => Self::Ignored,
            _ if record.filtered => Self::Ignored,
            (_, Some(reason)) => Self::Held(reason.to_owned()),
            (_, None) => Self::Kept {
                value: record.payload().map(|(Payload::Json(bytes) | Payload::Raw(bytes))| text(bytes)),
                before: record.context.as_ref().and_then(|context| context.before.as_deref()).map(text),
            },
        }
    }

    fn text(&self) -> String {
        match self {
            Self::Kept { value, before } => {
                let old_row = before.as_ref().map(|before| format!(", with the old row {before}"));
                one_line(&format!(
                    "{}{}",
                    value.as_deref().unwrap_or("a delete"),
                    old_row.unwrap_or_default()
                ))
            }
            Self::Ignored => "ignored".into(),
            Self::Held(error) => {
                format!("held: {}", error.lines().map(one_line).collect::<Vec<_>>().join("\n    "))
            }
        }
    }

    /// Values are text, so that their numbers stay exact.
    fn json(&self, line: i64) -> Value {
        match self {
            Self::Kept { value, before } => {
                json!({ "line": line, "outcome": "kept", "value": value, "before": before })
            }
            Self::Ignored => json!({ "line": line, "outcome": "ignored" }),
            Self::Held(error) => json!({ "line": line, "outcome": "held", "error": error }),
        }
    }
}

fn text_report(lines: &[Line], difference: Option<&Difference<'_>>, passed: bool, runs: u32) -> String {
    let show = |number: i64, outcomes: &[Outcome]| {
        outcomes.iter().map(|outcome| format!("  line {number}: {}\n", outcome.text())).collect::<String>()
    };
    let mut text = "The records become:\n".to_owned();
    let shown = lines.iter().enumerate().filter(|(index, line)| *index < MAX_SHOWN_LINES || line.is_fault);
    text.extend(shown.map(|(_, line)| show(line.number, &line.outcomes)));
    if lines.len() > MAX_SHOWN_LINES {
        text += &format!("  … (--json shows all {} lines)\n", lines.len());
    }
    if let Some(Difference { line, outcomes }) = difference {
        text += &format!("\nRun {runs} gave another result:\n{}", show(line.number, outcomes));
        text += "\nA step may run again for any record, in any order. Keep no state, and use no clock or random number.";
    } else if passed {
        text += &format!(
            "\nPassed: {} in other orders, with repeats, gave the same results.",
            count(runs.into(), "run")
        );
    }
    text.trim_end().to_owned()
}

fn json_records(line: &Line, outcomes: &[Outcome]) -> Vec<Value> {
    outcomes.iter().map(|outcome| outcome.json(line.number)).collect()
}
