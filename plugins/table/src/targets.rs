//! The tables that a batch goes to, each laid out as it is now.

use std::collections::HashMap;
use std::rc::Rc;

use keylane_sdk::{Failure, sql};

use crate::Config;
use crate::layout::Layout;

/// Past so many, all are laid out anew.
const MAX_LAYOUTS: usize = 1_024;

/// A table's name, and the names of the source's primary key.
type Target = (String, Vec<String>);

#[derive(Default)]
pub struct Targets {
    known: HashMap<Target, Rc<Layout>>,
    /// Those that have been described in this call.
    current: HashMap<Target, Result<Rc<Layout>, String>>,
}

impl Targets {
    /// At the start of a call, since a table may have been altered.
    pub fn expire(&mut self) {
        self.current.clear();
        if self.known.len() > MAX_LAYOUTS {
            self.known.clear();
        }
    }

    /// A table that won't do is a mistake in the set-up if the settings alone led to it. If a record
    /// did, that record is rejected, and the other tables go on.
    pub fn layout(&mut self, config: &Config, target: Target) -> Result<Rc<Layout>, Failure> {
        let blame = if config.routing.fixed().is_some() && target.1.is_empty() {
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
        layout.clone().map_err(blame)
    }
}
