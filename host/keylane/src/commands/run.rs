//! `keylane run`.

use std::path::Path;
use std::sync::Arc;

use keylane_config::{Part, StartupError};
use keylane_core::OutcomeCounts;
use keylane_runtime::admin::Admin;
use keylane_runtime::definition::PipelineDefinition;
use keylane_runtime::fleet::{Fleet, Member};
use keylane_runtime::pipeline::Pipeline;
use keylane_runtime::source::{FileSource, KafkaSource, Lines, Source};
use serde::Serialize;

use crate::cli::Run;
use crate::console;
use crate::signals::handle_signals;

#[derive(Serialize)]
struct Summary<'a> {
    pipeline: &'a str,
    #[serde(flatten)]
    counts: OutcomeCounts,
}

pub async fn run(arguments: Run, json: bool) -> anyhow::Result<()> {
    let shutdown = handle_signals()?;
    let admin = arguments.admin.as_deref().map(Admin::bind).transpose()?;
    let parts: &[Part] = match arguments.input {
        Some(_) => &[Part::Store, Part::Plugin, Part::Http],
        None => Part::ALL,
    };
    let definitions = load(&arguments, parts).await?;
    let mut members = Vec::new();
    for definition in definitions {
        let source: Arc<dyn Source> = match &arguments.input {
            Some(file) => Arc::new(FileSource::new(Lines::open_as(
                file,
                arguments.input_format.form,
                definition.plugin.contract(),
            )?)),
            None => Arc::new(KafkaSource { until_caught_up: arguments.until_caught_up }),
        };
        members.push(Member { pipeline: Pipeline::new(definition), source });
    }
    let pipelines: Vec<_> = members.iter().map(|member| Arc::clone(&member.pipeline)).collect();
    let results = Fleet { parts, watch: !arguments.no_watch, shutdown }.run(members, admin).await?;

    for pipeline in pipelines {
        let counts = pipeline.monitor.counts();
        let pipeline = &pipeline.settings.name;
        console::print(if json {
            serde_json::to_string(&Summary { pipeline, counts })?
        } else {
            format!("{pipeline}: {counts}")
        })?;
    }
    results.into_iter().collect()
}

/// The pipelines that the arguments name, sorted by name.
pub(super) async fn load(arguments: &Run, parts: &[Part]) -> Result<Vec<PipelineDefinition>, StartupError> {
    let mut definitions = PipelineDefinition::load_all(&arguments.pipelines, parts).await?;
    definitions.sort_by(|a, b| a.config.name.cmp(&b.config.name));
    if definitions.len() > 1 && arguments.input.as_deref() == Some(Path::new("-")) {
        return Err(StartupError::Usage("only one pipeline can read standard input".into()));
    }
    Ok(definitions)
}
