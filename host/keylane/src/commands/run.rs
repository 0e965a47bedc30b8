//! `keylane run`.

use std::path::Path;
use std::sync::Arc;

use keylane_config::{Part, StartupError};
use keylane_core::OutcomeCounts;
use keylane_runtime::admin::Admin;
use keylane_runtime::fleet::Fleet;
use keylane_runtime::input::Lines;
use keylane_runtime::pipeline::{Feed, Pipeline};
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
        Some(_) => &[Part::Store, Part::Plugin],
        None => &[Part::Kafka, Part::Store, Part::Plugin],
    };
    let mut pipelines: Vec<_> =
        Pipeline::load_all(&arguments.pipelines, parts).await?.into_iter().map(Arc::new).collect();
    pipelines.sort_by(|a, b| a.config.name.cmp(&b.config.name));
    if pipelines.len() > 1 && arguments.input.as_deref() == Some(Path::new("-")) {
        return Err(StartupError::Usage("only one pipeline can read standard input".into()).into());
    }
    let with_feed = |pipeline: &Arc<Pipeline>| {
        let feed = match &arguments.input {
            Some(file) => Feed::File(Lines::open(file, pipeline.plugin.contract())?),
            None => Feed::Kafka { until_caught_up: arguments.until_caught_up },
        };
        Ok((Arc::clone(pipeline), feed))
    };
    let fed = pipelines.iter().map(with_feed).collect::<Result<_, StartupError>>()?;
    let results = Fleet { parts, watch: !arguments.no_watch, shutdown }.run(fed, admin).await?;

    for Pipeline { config, monitor, .. } in pipelines.iter().map(Arc::as_ref) {
        let (pipeline, counts) = (&config.name, monitor.counts());
        console::print(if json {
            serde_json::to_string(&Summary { pipeline, counts })?
        } else {
            format!("{pipeline}: {counts}")
        })?;
    }
    results.into_iter().collect()
}
