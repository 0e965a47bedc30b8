//! `keylane held`. These commands only read and write the store; running instances do the rest.

mod list;
mod resolve;

use std::path::Path;

use keylane_config::{Config, Part, StartupError, pipeline_file};
use keylane_core::Key;
use keylane_core::guard::held::RowId;
use keylane_store::{Access, Connection, HeldFilter, HeldRow, Registration};
pub use list::list;
pub use resolve::resolve;

use crate::cli::Selection;

/// The open records that a command's flags select.
struct Selected {
    config: Config,
    connection: Connection,
    /// `None` before the first run, and after a reset.
    registration: Option<Registration>,
    filter: HeldFilter,
    last: Option<HeldRow>,
}

impl Selected {
    async fn open(path: &Path, selection: Selection) -> anyhow::Result<Self> {
        let config = Config::read(&pipeline_file(path)?, &[Part::Store])?.checked()?;
        let mut connection = config.connection(Access::Inspect)?;
        let registration = connection.pipelines().registration(&config.name).await?;
        let parts = registration.as_ref().map_or(1, |saved| saved.contract.key.len());
        let key =
            selection.key.map(|text| Key::parse(&text, parts).map_err(StartupError::Usage)).transpose()?;
        Ok(Self {
            config,
            connection,
            registration,
            filter: HeldFilter { key, reason: selection.reason, row: selection.row.map(RowId) },
            last: None,
        })
    }

    /// Rows of one reason.
    async fn next_page(&mut self) -> anyhow::Result<Option<Vec<HeldRow>>> {
        let page =
            self.connection.held_rows().list(&self.config.name, &self.filter, self.last.as_ref()).await?;
        self.last = page.last().cloned();
        Ok(self.last.is_some().then_some(page))
    }
}
