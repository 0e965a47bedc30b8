//! `keylane held`. These commands only read and write the store. A running instance applies a retried record.

mod list;
mod resolve;

use std::path::Path;

use keylane_config::{Config, Part, pipeline_file};
use keylane_core::guard::held::RowId;
use keylane_runtime::operator::selection::HeldSelection;
pub use list::list;
pub use resolve::resolve;

use crate::cli::Selection;

async fn select(path: &Path, Selection { key, reason, row, .. }: Selection) -> anyhow::Result<HeldSelection> {
    let config = Config::read(&pipeline_file(path)?, &[Part::Store])?.checked()?;
    HeldSelection::open(config, key.as_deref(), reason, row.map(RowId)).await
}
