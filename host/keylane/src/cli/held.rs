//! The arguments of `keylane held`.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};
use jiff::Timestamp;
use keylane_config::time;
use keylane_core::guard::held::Reason;

#[derive(Subcommand)]
pub enum Held {
    /// List the open held records
    List {
        /// A YAML file, or a folder with one YAML file
        pipeline: PathBuf,
        #[command(flatten)]
        selection: Selection,
        /// Count the records by reason and error. Errors that differ only in a value or a key are counted together
        #[arg(long)]
        summary: bool,
    },
    /// Show one held record with its whole message
    Show {
        /// A YAML file, or a folder with one YAML file
        pipeline: PathBuf,
        /// The record's row number, as `held list` shows it
        #[arg(long)]
        row: i64,
    },
    /// Retry failed and invalid records
    Retry {
        /// A YAML file, or a folder with one YAML file
        pipeline: PathBuf,
        #[command(flatten)]
        selection: Selection,
        /// Also apply late and conflict records, even though they are out of order, and accept the versions of jump records
        #[arg(long)]
        force: bool,
    },
    /// Drop held records permanently, so that their keys can continue. Waiting records are dropped only with --reason waiting
    Skip {
        /// A YAML file, or a folder with one YAML file
        pipeline: PathBuf,
        #[command(flatten)]
        selection: Selection,
        /// Drop no record. Stop waiting for the missing versions, and apply the early records
        #[arg(long)]
        gap: bool,
    },
}

#[derive(Args, Default)]
pub struct Selection {
    /// Only this key. Write a key of several parts as a JSON array, as `held list` shows it
    #[arg(long, allow_hyphen_values = true)]
    pub key: Option<String>,
    /// Only records held for this reason: failed, invalid, late, conflict, jump, lost, early or waiting
    #[arg(long, value_parser = reason)]
    pub reason: Option<Reason>,
    /// Only the record with this row number, as `held list` shows it
    #[arg(long)]
    pub row: Option<i64>,
    /// Only records whose error contains this text, or is counted under it by `held list --summary`
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = NonEmptyStringValueParser::new())]
    pub error: Option<String>,
    /// Only records from this topic
    #[arg(long)]
    pub topic: Option<String>,
    /// Only records that were held at this time or later: a time such as 2026-03-01T10:00:00Z, a date, or a duration before now, such as 90m
    #[arg(long, value_name = "TIME", value_parser = time::absolute_or_ago)]
    pub since: Option<Timestamp>,
    /// Only records that were held before this time
    #[arg(long, value_name = "TIME", value_parser = time::absolute_or_ago)]
    pub until: Option<Timestamp>,
    /// All open held records
    #[arg(long, conflicts_with_all = ["key", "reason", "row", "error", "topic", "since", "until"])]
    pub all: bool,
}

impl Selection {
    /// Whether any flag but `--all` was given.
    pub fn has_criteria(&self) -> bool {
        let texts = [&self.key, &self.error, &self.topic];
        texts.iter().any(|text| text.is_some())
            || self.reason.is_some()
            || self.row.is_some()
            || self.since.or(self.until).is_some()
    }
}

fn reason(name: &str) -> Result<Reason, String> {
    Reason::from_name(name).ok_or_else(|| {
        format!(
            "the reasons are {}",
            Reason::ALL.iter().map(|reason| reason.name()).collect::<Vec<_>>().join(", ")
        )
    })
}
