//! The host's side of the interface `check`, through which a plugin checks its target.

use keylane_core::text::clip;

use crate::bindings::check;
use crate::bindings::log::Level;
use crate::log::MAX_LINE_BYTES;
use crate::sandbox::Sandbox;

/// Later warnings of one check are dropped.
const MAX_WARNINGS: usize = 100;

impl check::Host for Sandbox {
    fn requested(&mut self) -> bool {
        self.check_warnings.is_some()
    }

    fn warn(&mut self, message: String) {
        let line = clip(&message, MAX_LINE_BYTES);
        match &mut self.check_warnings {
            Some(warnings) if warnings.len() < MAX_WARNINGS && !warnings.contains(&line) => {
                warnings.push(line)
            }
            Some(_) => {}
            None => self.log.write(Level::Warn, &line),
        }
    }
}
