//! Reads the guard's state for `keylane verify`. Nothing here writes.

use std::collections::HashMap;

use keylane_core::guard::GuardRow;
use keylane_core::{Failure, Key};

use super::guard_rows::{key_rows, with_keys};
use super::{Batch, Registration, packed};
use crate::session::Session;

impl Batch<'_> {
    /// Reads the guard rows that exist, without locking them.
    pub async fn read_rows(
        &self,
        session: &mut Session,
        pipeline: &Registration,
        keys: &[&Key],
    ) -> Result<HashMap<Key, GuardRow>, Failure> {
        let wanted = key_rows(keys.iter().copied());
        let rows = session.for_rows(&self.sql.read_guard_rows, &[pipeline.epoch_id()], wanted).await?;
        let mut found = HashMap::new();
        for (key, mut cells) in with_keys(rows, keys.iter().copied())? {
            found.insert(key, packed::read(&mut cells)?);
        }
        Ok(found)
    }
}
