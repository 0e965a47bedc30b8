//! `keylane pause` and `keylane resume`.

use std::path::Path;

use keylane_config::Part;
use keylane_core::control::Pause;
use keylane_runtime::control;
use keylane_runtime::operator::advice;
use serde_json::json;

use super::{exit_error, print_unfinished_calls, read_config};
use crate::console;

pub async fn pause(path: &Path, json: bool) -> anyhow::Result<()> {
    let config = read_config(path, &[Part::Store])?;
    let name = &config.name;
    let paused =
        control::pause(&config, Pause::Paused, None).await.map_err(|failure| exit_error(&config, failure))?;
    let calls = paused.unfinished_calls;
    if json {
        return Ok(console::print(json!({ "pipeline": name, "paused": true, "unfinished_calls": calls }))?);
    }
    console::print(format!(
        "{name}: paused for all instances, until `{}`.",
        advice::command("resume", path, "")
    ))?;
    Ok(print_unfinished_calls(&calls)?)
}

pub async fn resume(path: &Path, json: bool) -> anyhow::Result<()> {
    let config = read_config(path, &[Part::Store])?;
    let name = &config.name;
    let (was_paused, _) = control::resume(&config).await.map_err(|failure| exit_error(&config, failure))?;
    Ok(console::print(match (json, was_paused) {
        (true, _) => json!({ "pipeline": name, "paused": false, "was_paused": was_paused }).to_string(),
        (false, true) => format!("{name}: resumed for all instances."),
        (false, false) => format!("{name}: the fleet was not paused."),
    })?)
}
