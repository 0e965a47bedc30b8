//! The arguments of the commands that act on all instances of a pipeline.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use keylane_config::time;
use keylane_runtime::kafka::Destination;

#[derive(Args)]
pub struct Fleet {
    /// A YAML file, or a folder with one YAML file
    pub pipeline: PathBuf,
}

#[derive(Args)]
pub struct PauseOrResume {
    /// A YAML file, or a folder with one YAML file
    pub pipeline: PathBuf,
    /// Accepted like in the other commands, although this one never asks
    #[arg(long, short, hide = true)]
    pub yes: bool,
}

#[derive(Subcommand)]
pub enum Offsets {
    /// Show where the consumer group continues in each partition
    Show(Fleet),
    /// Move the group's offsets. The pipeline must be paused, and its instances may keep running
    Reset(ResetOffsets),
}

#[derive(Args)]
pub struct ResetOffsets {
    /// A YAML file, or a folder with one YAML file
    pub pipeline: PathBuf,
    /// earliest, latest, a time such as 2026-03-01T10:00:00Z, a date, or a duration before now, such as 90m
    #[arg(long, value_name = "POSITION", value_parser = destination)]
    pub to: Destination,
    /// Don't ask for confirmation
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Args)]
pub struct Rebuild {
    /// A YAML file, or a folder with one YAML file
    pub pipeline: PathBuf,
    /// Allow a rebuild in the modes `every` and `sequence`, where it repeats the effect of every record
    #[arg(long)]
    pub repeat_effects: bool,
    /// Don't ask for confirmation
    #[arg(long, short)]
    pub yes: bool,
}

fn destination(text: &str) -> Result<Destination, String> {
    match text.trim().to_lowercase().as_str() {
        "earliest" => Ok(Destination::Earliest),
        "latest" => Ok(Destination::Latest),
        _ => time::absolute_or_ago(text)
            .map(Destination::Time)
            .map_err(|advice| format!("write `earliest` or `latest`; or {advice}")),
    }
}
