//! The section `store`.

use std::path::Path;
use std::time::Duration;

use keylane_core::zones::Zone;
use keylane_store::Address;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::reader::Cursor;
use crate::syntax::{DAY, One, Period, SECOND};

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct StoreSection {
    /// The database's URL, such as `mysql://user:password@host:3306/database`.
    url: Option<String>,
    /// How long mode `every` keeps receipts. The default is 14d.
    #[serde(with = "One::<Period<SECOND, { 3_650 * DAY }>>")]
    pub keep_receipts: Duration,
    /// The zone of columns that store local times, such as `DATETIME`. The default is UTC.
    #[serde(with = "One::<Zone>")]
    pub time_zone: Option<Zone>,
}

impl Default for StoreSection {
    fn default() -> Self {
        Self { url: None, keep_receipts: Duration::from_millis(14 * DAY), time_zone: None }
    }
}

impl StoreSection {
    /// Relative paths in the URL start at `folder`.
    pub fn address(&self, section: &Cursor<'_>, folder: &Path) -> Option<Address> {
        section.child("url").check(Address::parse(self.url.as_ref()?, folder))
    }
}
