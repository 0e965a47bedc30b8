//! A cache of the target tables' layouts, which follows `ALTER TABLE`.

use std::collections::HashMap;
use std::rc::Rc;

use keylane_sdk::{Failure, sql};

use crate::Config;
use crate::layout::Layout;

/// When the cache has more layouts than this, it is cleared.
const MAX_LAYOUTS: usize = 1_024;

/// A table's name, and the names of the source's primary key.
type Target = (String, Vec<String>);

#[derive(Default)]
pub struct Targets {
    known: HashMap<Target, Rc<Layout>>,
    /// The targets that have been described during this call of `write`.
    current: HashMap<Target, Result<Rc<Layout>, String>>,
}

impl Targets {
    /// Call this at the start of each `write`, since a table may have been altered.
    pub fn expire(&mut self) {
        self.current.clear();
        if self.known.len() > MAX_LAYOUTS {
            self.known.clear();
        }
    }

    /// An unusable table stops the pipeline if the settings alone chose it. If a record chose the table, only that
    /// record is rejected, and writes to other tables continue.
    pub fn layout(&mut self, config: &Config, target: Target) -> Result<Rc<Layout>, Failure> {
        let to_failure = if config.routing.fixed().is_some() && target.1.is_empty() {
            Failure::Fatal
        } else {
            Failure::Reject
        };
        let layout = self.current.entry(target).or_insert_with_key(|target @ (name, primary)| {
            let table = sql::describe_table(name)?;
            let layout = match self.known.remove(target) {
                Some(layout) if layout.table == table => layout,
                _ => Rc::new(Layout::new(config, name, table, primary)?),
            };
            self.known.insert(target.clone(), Rc::clone(&layout));
            Ok(layout)
        });
        layout.clone().map_err(to_failure)
    }
}
