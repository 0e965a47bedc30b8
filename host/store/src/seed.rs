//! `guard seed`: reads a live table's keys and versions a page at a time, and raises guard rows to them.

use std::collections::BTreeMap;

use keylane_core::guard::{self, Writes};
use keylane_core::sql::{Row, Value};
use keylane_core::{Failure, Key, Version};

use crate::cells::{Cells, damaged};
use crate::guard_rows::{self, indexed};
use crate::statement::Template;
use crate::target::Target;
use crate::transaction::Share;
use crate::{Connection, Registration, receipts};

const PAGE_ROWS: usize = 2_048;

/// Where the keys and versions are.
#[derive(Clone, Debug)]
pub struct SeedSource {
    pub table: String,
    pub key: Vec<String>,
    pub version: Vec<String>,
}

/// Where in the table's order a seed has come to, as text. The start is empty.
pub type Cursor = Vec<String>;

impl SeedSource {
    /// A cursor means something only to the same seed.
    fn name(&self, pipeline: &Registration) -> String {
        serde_json::json!([hex::encode(pipeline.epoch.0), self.table, self.key, self.version]).to_string()
    }
}

impl Connection {
    /// Where a seed that was interrupted had come to.
    pub(crate) async fn seed_cursor(
        &mut self,
        pipeline: &Registration,
        source: &SeedSource,
    ) -> Result<Cursor, Failure> {
        self.connect().await?;
        let sql = "SELECT source, last_row FROM keylane_seeds WHERE name = ?";
        let Some(mut cells) =
            self.query(sql, vec![pipeline.name.as_str().into()]).await?.pop().map(Cells::new)
        else {
            return Ok(Cursor::new());
        };
        let (name, cursor) =
            (cells.text()?, serde_json::from_str(&cells.text()?).map_err(|_| damaged("cursor"))?);
        Ok(if name == source.name(pipeline) { cursor } else { Cursor::new() })
    }

    /// The rows after `cursor`, each as its key and then its version, and the cursor after them. It locks nothing.
    pub async fn seed_page(
        &mut self,
        source: &SeedSource,
        cursor: &Cursor,
    ) -> Result<(Vec<Row>, Cursor), Failure> {
        self.connect().await?;
        let (shape, columns) =
            (self.shape(&source.table).await?, [&source.key[..], &source.version].concat());
        Ok(Target::new(self, &source.table, &shape, &columns)?
            .page(source.key.len(), cursor, PAGE_ROWS)
            .await?)
    }

    /// Saves `cursor` in the same transaction. Returns how many guard rows were raised.
    pub(crate) async fn seed(
        &mut self,
        pipeline: &Registration,
        source: &SeedSource,
        versions: &BTreeMap<Key, Version>,
        cursor: &Cursor,
    ) -> Result<usize, Failure> {
        let mut transaction = self.begin().await?;
        let now = transaction.check_epoch(pipeline, Share::Shared).await?;
        let rows =
            guard_rows::lock(transaction.connection, pipeline, &versions.keys().collect::<Vec<_>>()).await?;
        let writes = Writes { now, ..guard::seed(versions, rows) };
        transaction.write(pipeline, &writes).await?;

        let (connection, raised) =
            (&mut *transaction.connection, || writes.created.iter().chain(&writes.changed));
        if pipeline.mode()? == keylane_core::contract::Mode::Every {
            let marks = raised().filter_map(|(key, row)| Some((key.clone(), row.applied.clone()?)));
            receipts::set_horizons(connection, pipeline, marks, now).await?;
        }
        // What waited in a queue may now be stale, or next.
        let head = format!(
            "UPDATE keylane_held {} SET due_at = {now} WHERE epoch_id = ? AND turn IS NOT NULL AND due_at IS NULL AND guard_key IN (",
            connection.dialect().index("by_turn")
        );
        let queued = raised().filter(|(_, row)| row.has_queue).map(|(key, _)| vec![indexed(key)]).collect();
        connection.for_rows(&Template::list(head).leading(vec![pipeline.epoch_id()]), queued).await?;

        let cursor = serde_json::Value::from(cursor.as_slice()).to_string();
        let row =
            vec![pipeline.name.as_str().into(), Value::Text(source.name(pipeline)), Value::Text(cursor)];
        let template = connection.dialect().replacing("keylane_seeds", "name", "source, last_row");
        connection.for_rows(&template, vec![row]).await?;
        transaction.commit().await?;
        Ok(raised().count())
    }
}
