//! `keylane held`. These commands only read and write the store. A running instance applies a retried record.

mod list;
mod resolve;

use std::path::Path;

use keylane_config::{Config, Part, pipeline_file};
use keylane_core::guard::held::RowId;
use keylane_runtime::operator::command::OperatorCommand;
use keylane_runtime::operator::selection::HeldSelection;

use crate::cli::{Held, Selection};

pub async fn run(command: Held, json: bool) -> anyhow::Result<()> {
    match command {
        Held::List { pipeline, selection } => list::list(&pipeline, selection, json).await,
        Held::Retry { pipeline, selection, force } => {
            resolve::resolve(&pipeline, selection, OperatorCommand::Retry { force }, json).await
        }
        Held::Skip { pipeline, selection, gap } => {
            resolve::resolve(&pipeline, selection, OperatorCommand::Skip { gap }, json).await
        }
    }
}

async fn select(path: &Path, Selection { key, reason, row, .. }: Selection) -> anyhow::Result<HeldSelection> {
    let config = Config::read(&pipeline_file(path)?, &[Part::Store])?.checked()?;
    HeldSelection::open(config, key.as_deref(), reason, row.map(RowId)).await
}
