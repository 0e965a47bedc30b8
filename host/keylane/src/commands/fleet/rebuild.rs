//! `keylane rebuild`.

use anyhow::bail;
use keylane_config::{Config, Part, StartupError, pipeline_file};
use keylane_core::contract::{Effect, Mode};
use keylane_runtime::control::{self, Rebuilt};
use keylane_runtime::definition::PipelineDefinition;
use keylane_runtime::operator::advice;
use serde_json::json;

use super::offsets::moves_json;
use super::{exit_error, print_unfinished_calls};
use crate::cli::Rebuild;
use crate::console;

const UNSEEN_TARGET: &str = "keylane can't see whether the target is empty. If it is not empty, keys that the topics don't \
                             have will stay, and the others go back to older versions until the pipeline has caught up";

pub async fn rebuild(Rebuild { pipeline, repeat_effects, yes }: Rebuild, json: bool) -> anyhow::Result<()> {
    let config = Config::read(&pipeline_file(&pipeline)?, Part::ALL)?;
    let definition = PipelineDefinition::load_without_grants(config).await?;
    let config = &definition.config;
    let contract = definition.plugin.contract();
    let name = &config.name;
    if contract.mode != Mode::Latest && !repeat_effects {
        bail!(StartupError::Precondition(format!(
            "in mode `{}` each record is an event, and a rebuild repeats the effect of every one. If the target was \
             emptied, run `{}`",
            contract.mode.name(),
            advice::command("rebuild", &pipeline, "--repeat-effects")
        )));
    }
    definition.check_same_input().await.map_err(|failure| exit_error(config, failure))?;
    let mut warnings = control::rebuild_warnings(config, &contract.needs)
        .await
        .map_err(|failure| exit_error(config, failure))?;
    if contract.is_fenced {
        warnings.push(UNSEEN_TARGET.into());
    }
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let effect = match contract.effect {
        Effect::Transactional => "It deletes none of the target's data.",
        Effect::External if contract.is_fenced => "The new fences are above all earlier ones.",
        Effect::External => {
            "The calls are made again with new idempotency tokens, so the receiver takes them as new."
        }
    };
    let consequences = format!(
        "This deletes the applied version of every key of `{name}` from {}, and moves the group `{}` to the earliest \
         offsets.\nEvery record is then applied again. {effect}",
        config.store()?,
        config.source.group
    );
    if !yes && !console::confirm(&consequences)? {
        bail!(StartupError::Usage("nothing was rebuilt; answer yes, or pass --yes".into()));
    }

    let Rebuilt { forgotten, moves, is_paused, unfinished_calls } = control::rebuild(config).await?;
    let records: i64 = moves.iter().map(|step| step.from.offsets.end - step.to).sum();
    if json {
        return Ok(console::print(json!({
            "pipeline": name,
            "forgotten": forgotten,
            "records": records,
            "paused": is_paused,
            "partitions": moves_json(&moves),
            "warnings": warnings,
            "unfinished_calls": unfinished_calls,
        }))?);
    }
    let next = match is_paused {
        true => format!("The pipeline stays paused until `{}`.", advice::command("resume", &pipeline, "")),
        false => format!("`{}` shows the progress.", advice::command("status", &pipeline, "")),
    };
    console::print(format!(
        "{name}: deleted {}, and rewound to read up to {}. {next}",
        console::count(forgotten, "guard row"),
        console::count(records.max(0).cast_unsigned(), "record")
    ))?;
    Ok(print_unfinished_calls(&unfinished_calls)?)
}
