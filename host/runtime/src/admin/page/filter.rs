//! The page's selection of held records, as the parameters of a request.

use keylane_config::time;
use keylane_core::Key;
use keylane_core::guard::held::{Reason, RowId};
use keylane_store::{HeldFilter, ListPosition};
use serde::Deserialize;

use super::{ApiError, PipelineView, bad_request, registration};
use crate::operator::criteria::{Criteria, Scan};

#[derive(Deserialize)]
pub(super) struct Filter {
    key: Option<String>,
    reason: Option<String>,
    error: Option<String>,
    pattern: Option<String>,
    topic: Option<String>,
    since: Option<String>,
    until: Option<String>,
    /// Where a list continues, as [`write_position`] gave it.
    after: Option<String>,
}

impl Filter {
    pub fn reason(&self) -> Result<Option<Reason>, ApiError> {
        let read =
            |name| Reason::from_name(name).ok_or_else(|| bad_request("there is no such reason".into()));
        self.reason.as_deref().map(read).transpose()
    }

    pub async fn criteria(&self, view: &PipelineView) -> Result<Criteria, ApiError> {
        let mut filter = HeldFilter { reason: self.reason()?, ..HeldFilter::default() };
        if let Some(key) = &self.key {
            let mut store = view.store().await?;
            let parts = registration(&mut store, &view.pipeline.settings.name).await?.contract.key.len();
            filter.key = Some(Key::parse(key, parts).map_err(bad_request)?);
        }
        let read_time = |text: Option<&str>| text.map(time::absolute_or_ago).transpose().map_err(bad_request);
        Ok(Criteria {
            filter,
            error: self.error.clone(),
            pattern: self.pattern.clone(),
            topic: self.topic.clone(),
            since: read_time(self.since.as_deref())?,
            until: read_time(self.until.as_deref())?,
        })
    }

    pub async fn scan(&self, view: &PipelineView) -> Result<Scan, ApiError> {
        let mut scan = Scan::new(&view.pipeline.settings.name, self.criteria(view).await?);
        if let Some(text) = &self.after {
            scan.position =
                Some(read_position(text).ok_or_else(|| bad_request("there is no such page".into()))?);
        }
        Ok(scan)
    }
}

pub(super) fn write_position(position: ListPosition) -> String {
    format!("{}:{}", position.reason.name(), position.row.0)
}

fn read_position(text: &str) -> Option<ListPosition> {
    let (reason, row) = text.split_once(':')?;
    Some(ListPosition { reason: Reason::from_name(reason)?, row: RowId(row.parse().ok()?) })
}
