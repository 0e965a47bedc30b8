//! The arguments of `keylane held`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use keylane_core::guard::held::Reason;

#[derive(Subcommand)]
pub enum Held {
    /// List the open held records
    List {
        /// A YAML file, or a folder with one YAML file
        pipeline: PathBuf,
        #[command(flatten)]
        selection: Selection,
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

#[derive(Args)]
pub struct Selection {
    /// Only this key. Write a key of several parts as a JSON array, as `held list` shows it
    #[arg(long, allow_hyphen_values = true)]
    pub key: Option<String>,
    /// Only records held for this reason: failed, invalid, late, conflict, jump, early or waiting
    #[arg(long, value_parser = reason)]
    pub reason: Option<Reason>,
    /// Only the record with this row number. `held list` shows the number for a record that has no key
    #[arg(long)]
    pub row: Option<i64>,
    /// All open held records
    #[arg(long, conflicts_with_all = ["key", "reason", "row"])]
    pub all: bool,
}

fn reason(name: &str) -> Result<Reason, String> {
    Reason::from_name(name).ok_or_else(|| {
        format!(
            "the reasons are {}",
            Reason::ALL.iter().map(|reason| reason.name()).collect::<Vec<_>>().join(", ")
        )
    })
}
