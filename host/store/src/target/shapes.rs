//! Remembers each table's shape for as long as its definition stays the same.

use std::collections::HashMap;
use std::sync::Arc;

use keylane_core::sql::Table;

use crate::error::DbResult;
use crate::session::Session;

#[derive(Default)]
pub(crate) struct ShapeCache(HashMap<String, CachedShape>);

struct CachedShape {
    definition: String,
    shape: Arc<Table>,
}

impl ShapeCache {
    /// The table's shape as it is now.
    pub(super) async fn current(&mut self, session: &mut Session, table: &str) -> DbResult<Arc<Table>> {
        let quoted = session.dialect.table(table);
        let definition = session.definition(&quoted).await?;
        if let Some(cached) = self.0.get(table).filter(|cached| cached.definition == definition) {
            return Ok(Arc::clone(&cached.shape));
        }
        let shape = Arc::new(session.describe(&quoted, &definition).await?);
        self.0.insert(table.to_owned(), CachedShape { definition, shape: Arc::clone(&shape) });
        Ok(shape)
    }
}
