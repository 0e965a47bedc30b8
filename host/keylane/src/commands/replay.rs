//! `keylane replay`.

use std::sync::Arc;

use anyhow::{bail, ensure};
use keylane_config::{Part, StartupError};
use keylane_core::contract::Mode;
use keylane_core::{Contract, OutcomeCounts};
use keylane_runtime::definition::PipelineDefinition;
use keylane_runtime::pipeline::Pipeline;
use keylane_runtime::source::{ReplaySource, Source};
use keylane_store::Access;
use serde_json::json;
use tracing::Instrument;

use crate::cli::Replay;
use crate::console;
use crate::signals::shutdown_on_signal;

pub async fn run(Replay { pipeline, from, to, dry_run }: Replay, json: bool) -> anyhow::Result<()> {
    let definition = PipelineDefinition::load(&pipeline, Part::ALL).await?;
    let Contract { mode, is_fenced, .. } = *definition.plugin.contract();
    let pipeline = Pipeline::new(definition);
    let name = &pipeline.settings.name;
    if mode != Mode::Latest {
        bail!(StartupError::Precondition(format!(
            "replay works only in mode `latest`, where each record is the whole state of its key. In mode `{}` each record is an event, and \
             applying it again would repeat its effect",
            mode.name()
        )));
    }
    if to.is_some_and(|to| to < from) {
        bail!(StartupError::Usage("--to is before --from".into()));
    }
    let source: Arc<dyn Source> = Arc::new(ReplaySource { from, to, dry_run });
    pipeline
        .check(source.as_ref())
        .instrument(pipeline.span())
        .await
        .map_err(|failure| pipeline.startup_error(failure))?;
    let Some(registration) = pipeline.connection(Access::Inspect)?.pipelines().registration(name).await?
    else {
        bail!(StartupError::Precondition(format!(
            "`{name}` has never run on this store, so no key has a current version to replay"
        )));
    };
    // An earlier format has no place for a fence.
    if is_fenced {
        registration.require_current().map_err(|failure| pipeline.startup_error(failure))?;
    }

    let shutdown = shutdown_on_signal()?;
    let result = pipeline.run(&source, true, None, &shutdown).instrument(pipeline.span()).await;
    let OutcomeCounts { read, applied, stale, ignored, held: failed, .. } = pipeline.monitor.counts();
    console::print(match json {
        true => json!({ "pipeline": name, "dry_run": dry_run, "read": read, "replayed": applied, "stale": stale, "ignored": ignored,
                        "failed": failed })
        .to_string(),
        false => format!(
            "{name}: read {} from {from:.0} to {}: {applied} {}written again, {stale} not the current version of \
             their key, {ignored} ignored or invalid, {failed} failed.",
            console::count(read, "record"),
            to.map_or_else(|| "now".to_owned(), |to| format!("{to:.0}")),
            if dry_run { "would be " } else { "" }
        ),
    })?;
    result?;
    ensure!(!shutdown.is_cancelled(), "the replay was interrupted; it is safe to run it again");
    ensure!(
        failed == 0,
        "{} could not be written again; see the log for details",
        console::count(failed, "record")
    );
    Ok(())
}
