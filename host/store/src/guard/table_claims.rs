//! Remembers which source a table of the target belongs to, so that two sources never share its rows by accident.
//!
//! A claim is a guard row whose version is the source's name. So it commits with the table's first rows, all instances
//! see it, and it ends with the epoch.

use std::collections::HashMap;

use keylane_core::guard::seed;
use keylane_core::record::version::Part;
use keylane_core::sql::{Reply, Value};
use keylane_core::{Key, Version};

use super::guard_rows::{READ_ROW, guard_key};
use super::{Batch, packed};
use crate::error::{DbResult, Kind};
use crate::session::Session;

/// The first part of a claim's key. A record's key starts with a part of its table's name, which can't have a NUL.
const CLAIM: &str = "\0table";

/// The lowest and the highest `guard_key` that a claim could have.
pub(super) fn key_range() -> [Value; 2] {
    let lowest = Key::new(&[CLAIM, ""]).as_bytes().to_vec();
    let highest = [&lowest[..], &[u8::MAX]].concat();
    [lowest, highest].map(Value::Bytes)
}

impl Batch<'_> {
    /// If two transactions claim a new table, one INSERT fails, and that transaction runs again.
    pub async fn claim(&self, session: &mut Session, table: &str, source: String) -> DbResult<Reply> {
        let epoch_id =
            self.epoch_id.clone().ok_or_else(|| Kind::Setup.error("only `write` can claim a table"))?;
        let key = Key::new(&[CLAIM, table]);
        let address = vec![epoch_id, guard_key(&key)];
        let version = Version::from_iter([Part::Text(source)]);
        if let Some(mut cells) = session.query_row(READ_ROW, address.clone()).await? {
            let other = packed::read(&mut cells)?.applied.filter(|claim| claim.version != version);
            return Ok(other.map_or(Reply::Written, |claim| Reply::Claimed(claim.version.to_string())));
        }
        let inserts = seed(&[(key, version)].into(), HashMap::new()).guard_inserts;
        let rows = inserts.iter().map(|(_, row)| [&address[..], &packed::values(row)].concat()).collect();
        session.for_rows(&self.sql.insert_guard_rows, &[], rows).await?;
        Ok(Reply::Written)
    }
}
