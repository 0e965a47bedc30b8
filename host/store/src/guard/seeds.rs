//! `guard seed`: raises guard rows to the versions that a user's table already has, one page at a time.

use std::collections::BTreeMap;

use keylane_core::contract::Mode;
use keylane_core::sql::Value;
use keylane_core::{Failure, Key, Version, guard};

use super::guard_rows::{self, key_rows};
use super::{GuardStore, Registration, receipts};
use crate::session::{OpenTransaction, damaged};

/// The table and the columns that have the keys and versions.
#[derive(Clone, Debug)]
pub struct SeedSource {
    pub table: String,
    pub key: Vec<String>,
    pub version: Vec<String>,
}

/// The sort columns of the last row that was read, as text. It is empty before the first row and after the last.
pub type Cursor = Vec<String>;

impl SeedSource {
    /// A saved cursor is valid only for a seed with the same identity.
    fn identity(&self, pipeline: &Registration) -> String {
        serde_json::json!([hex::encode(pipeline.epoch.0), self.table, self.key, self.version]).to_string()
    }
}

pub struct Seeds<'a>(pub(crate) GuardStore<'a>);

impl Seeds<'_> {
    /// Where an interrupted seed of `source` should continue.
    pub async fn cursor(&mut self, pipeline: &Registration, source: &SeedSource) -> Result<Cursor, Failure> {
        self.0.session.connect().await?;
        let sql = "SELECT source, last_row FROM keylane_seeds WHERE name = ?";
        let Some(mut cells) = self.0.session.query_row(sql, vec![pipeline.name.as_str().into()]).await?
        else {
            return Ok(Cursor::new());
        };
        let identity = cells.text()?;
        let cursor = serde_json::from_str(&cells.text()?).map_err(|_| damaged("cursor"))?;
        Ok(if identity == source.identity(pipeline) { cursor } else { Cursor::new() })
    }

    /// Raises guard rows to `versions`, and saves `cursor` in the same transaction. Returns how many rows it raised.
    pub async fn raise(
        &mut self,
        pipeline: &Registration,
        source: &SeedSource,
        versions: &BTreeMap<Key, Version>,
        cursor: &Cursor,
    ) -> Result<usize, Failure> {
        let sql = self.0.sql;
        let mut transaction = OpenTransaction::begin(self.0.session).await?;
        let store = &mut GuardStore { session: transaction.session(), sql };
        let now = pipeline.lock_and_check(store, sql.shared_lock).await?.now;
        let rows = guard_rows::lock(store, pipeline, &versions.keys().collect::<Vec<_>>()).await?;
        let writes = guard::seed(versions, rows);
        guard_rows::insert(store, pipeline, &writes.guard_inserts).await?;
        guard_rows::replace(store, pipeline, &writes.guard_updates).await?;

        let raised = || writes.guard_inserts.iter().chain(&writes.guard_updates);
        if pipeline.mode()? == Mode::Every {
            let applied =
                raised().filter_map(|(key, row)| Some((key.clone(), row.applied.clone()?))).collect();
            receipts::set_last_pruned(store, pipeline, applied, now).await?;
        }
        // A queued record may now be stale, or be next in its sequence.
        let queues = key_rows(raised().filter(|(_, row)| row.has_queue).map(|(key, _)| key));
        store.session.for_rows(&sql.make_queues_due, &[now.into(), pipeline.epoch_id()], queues).await?;

        let cursor = serde_json::Value::from(cursor.as_slice()).to_string();
        let row =
            vec![pipeline.name.as_str().into(), Value::Text(source.identity(pipeline)), Value::Text(cursor)];
        store.session.call(sql.save_seed_cursor, row).await?;
        transaction.commit().await?;
        Ok(raised().count())
    }
}
