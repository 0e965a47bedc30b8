//! `keylane run`.

use std::path::Path;
use std::sync::Arc;

use keylane_core::Tally;
use serde::Serialize;

use crate::admin::Admin;
use crate::cli::Run;
use crate::config::Part;
use crate::fleet::{Fleet, handle_signals};
use crate::input::Lines;
use crate::pipeline::{Feed, Pipeline};
use crate::{Refusal, console};

#[derive(Serialize)]
struct Summary<'a> {
    pipeline: &'a str,
    #[serde(flatten)]
    tally: Tally,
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
        return Err(Refusal("only one pipeline can read standard input".into()).into());
    }
    let with_feed = |pipeline: &Arc<Pipeline>| {
        let feed = match &arguments.input {
            Some(file) => Feed::File(Lines::open(file, pipeline.plugin.contract())?),
            None => Feed::Kafka { until_caught_up: arguments.until_caught_up },
        };
        Ok((Arc::clone(pipeline), feed))
    };
    let fed = pipelines.iter().map(with_feed).collect::<Result<_, Refusal>>()?;
    let results = Fleet { parts, watch: !arguments.no_watch, shutdown }.run(fed, admin).await?;

    for Pipeline { config, monitor, .. } in pipelines.iter().map(Arc::as_ref) {
        let (pipeline, tally) = (&config.name, monitor.tally());
        console::print(if json {
            serde_json::to_string(&Summary { pipeline, tally })?
        } else {
            format!("{pipeline}: {tally}")
        })?;
    }
    results.into_iter().collect()
}
