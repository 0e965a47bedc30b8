//! What `keylane verify` reads in a transaction. None of it writes.

use std::collections::HashMap;

use keylane_core::guard::GuardRow;
use keylane_core::{Failure, Key};

use super::Transaction;
use crate::guard::Registration;

impl Transaction<'_> {
    /// Reads the guard rows of `keys`, without locking them.
    pub async fn read_rows(
        &mut self,
        pipeline: &Registration,
        keys: &[&Key],
    ) -> Result<HashMap<Key, GuardRow>, Failure> {
        self.batch.read_rows(self.open.session(), pipeline, keys).await
    }
}
