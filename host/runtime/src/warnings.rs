//! Rate-limits warnings about conditions that persist or recur.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const REPEAT_AFTER: Duration = Duration::from_secs(30);
const MAX_LINES_PER_PERIOD: usize = 20;

/// Maps each line that was logged recently to the time when it was logged.
#[derive(Default)]
pub struct Warnings(Mutex<HashMap<String, Instant>>);

impl Warnings {
    /// Logs `line`, unless it was logged recently or too many other lines were.
    pub fn say(&self, line: String) {
        let mut recent = self.0.lock();
        recent.retain(|_, logged| logged.elapsed() < REPEAT_AFTER);
        if recent.len() < MAX_LINES_PER_PERIOD && !recent.contains_key(&line) {
            tracing::warn!("{line}");
            recent.insert(line, Instant::now());
            if recent.len() == MAX_LINES_PER_PERIOD {
                tracing::warn!(
                    "there are too many warnings of this kind; only some of the next ones are logged"
                );
            }
        }
    }

    /// Forgets the recent lines, and returns whether there were any.
    pub fn clear(&self) -> bool {
        !std::mem::take(&mut *self.0.lock()).is_empty()
    }
}
