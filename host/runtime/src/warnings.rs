//! Warnings that last or recur, logged without flooding the log.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const REPEAT_AFTER: Duration = Duration::from_secs(30);
const MAX_LINES_PER_PERIOD: usize = 20;

/// Warns of trouble that lasts or recurs, without flooding the log.
#[derive(Default)]
pub struct Warnings(Mutex<HashMap<String, Instant>>);

impl Warnings {
    pub fn say(&self, line: String) {
        let mut recent = self.0.lock();
        recent.retain(|_, said| said.elapsed() < REPEAT_AFTER);
        if recent.len() < MAX_LINES_PER_PERIOD && !recent.contains_key(&line) {
            tracing::warn!("{line}");
            recent.insert(line, Instant::now());
            if recent.len() == MAX_LINES_PER_PERIOD {
                tracing::warn!("more warnings of this kind follow, and only some are shown");
            }
        }
    }

    /// Forgets what was said, and returns whether there was anything.
    pub fn clear(&self) -> bool {
        !std::mem::take(&mut *self.0.lock()).is_empty()
    }
}
