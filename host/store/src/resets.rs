//! What a guard reset leaves behind: leave to go on from offsets that were committed under other epochs.
//!
//! It holds for the epochs that the first run afterwards finds, and for no others.

use keylane_core::Failure;
use keylane_core::guard::Epoch;
use keylane_core::sql::Value;

use crate::Connection;
use crate::cells::Cells;
use crate::error::DbResult;

impl Connection {
    pub(crate) async fn note_reset(&mut self, name: &str) -> DbResult<()> {
        let template = self.dialect().replacing("keylane_resets", "name", "inherited");
        self.for_rows(&template, vec![vec![name.into(), Value::Null]]).await.map(drop)
    }

    /// The epochs that the pipeline has inherited. `None` if it was reset and has yet to [`inherit`](Self::inherit).
    pub(crate) async fn inherited(&mut self, name: &str) -> Result<Option<Vec<Epoch>>, Failure> {
        if !self.has_tables().await? {
            return Ok(Some(Vec::new()));
        }
        let sql = "SELECT inherited FROM keylane_resets WHERE name = ?";
        let Some(row) = self.query(sql, vec![name.into()]).await?.pop() else { return Ok(Some(Vec::new())) };
        let joined = Cells::new(row).optional(Cells::bytes)?;
        Ok(joined.map(|joined| joined.as_chunks().0.iter().copied().map(Epoch).collect()))
    }

    /// Only the first call after a reset has an effect.
    pub(crate) async fn inherit(&mut self, name: &str, epochs: &[Epoch]) -> Result<(), Failure> {
        let mut epochs: Vec<[u8; 16]> = epochs.iter().map(|epoch| epoch.0).collect();
        epochs.sort_unstable();
        epochs.dedup();
        self.connect().await?;
        let sql = "UPDATE keylane_resets SET inherited = ? WHERE name = ? AND inherited IS NULL";
        self.call(sql, vec![epochs.as_flattened().into(), name.into()]).await?;
        Ok(())
    }
}
