//! `keylane held`. These commands only read and write the store. A running instance applies a retried record.

mod list;
mod resolve;
mod show;
mod summary;

use std::path::Path;

use keylane_config::{Config, Part, StartupError, pipeline_file};
use keylane_core::guard::held::RowId;
use keylane_runtime::operator::command::OperatorCommand;
use keylane_runtime::operator::criteria::Criteria;
use keylane_runtime::operator::selection::HeldSelection;
use keylane_store::HeldFilter;

use crate::cli::{Held, Selection};

pub async fn run(command: Held, json: bool) -> anyhow::Result<()> {
    match command {
        Held::List { pipeline, selection, summary: false } => list::list(&pipeline, selection, json).await,
        Held::List { pipeline, selection, summary: true } => {
            summary::summary(&pipeline, selection, json).await
        }
        Held::Show { pipeline, row } => show::show(&pipeline, row, json).await,
        Held::Retry { pipeline, selection, force } => {
            resolve::resolve(&pipeline, selection, OperatorCommand::Retry { force }, json).await
        }
        Held::Skip { pipeline, selection, gap } => {
            resolve::resolve(&pipeline, selection, OperatorCommand::Skip { gap }, json).await
        }
    }
}

async fn select(path: &Path, selection: Selection) -> anyhow::Result<HeldSelection> {
    let Selection { key, reason, row, error, topic, since, until, all: _ } = selection;
    if since.zip(until).is_some_and(|(since, until)| since >= until) {
        return Err(StartupError::Usage("--since must be earlier than --until".into()).into());
    }
    let filter = HeldFilter { reason, row: row.map(RowId), ..HeldFilter::default() };
    let criteria = Criteria { filter, error, pattern: None, topic, since, until };
    let config = Config::read(&pipeline_file(path)?, &[Part::Store])?.checked()?;
    HeldSelection::open(config, key.as_deref(), criteria).await
}
