//! Writes a plugin's lines to the host's log. Repeated warnings and lines above a rate limit are dropped.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::bindings::log::Level;

pub(crate) const MAX_LINE_BYTES: usize = 4_000;
const MAX_LINES_A_SECOND: u32 = 100;
const MAX_REMEMBERED_WARNINGS: usize = 1_000;

/// Shared by a plugin's instances.
#[derive(Default)]
pub(crate) struct PluginLog(Mutex<Recent>);

#[derive(Default)]
struct Recent {
    warnings: HashSet<String>,
    second: Option<Instant>,
    lines: u32,
}

impl PluginLog {
    pub fn write(&self, level: Level, line: &str) {
        let mut recent = self.0.lock();
        if (level == Level::Warn && recent.warnings.contains(line))
            || (level == Level::Debug && !tracing::enabled!(tracing::Level::DEBUG))
        {
            return;
        }
        if recent.second.is_none_or(|start| start.elapsed() >= Duration::from_secs(1)) {
            recent.second = Some(Instant::now());
            recent.lines = 0;
        }
        recent.lines = recent.lines.saturating_add(1);
        if recent.lines > MAX_LINES_A_SECOND {
            if recent.lines == MAX_LINES_A_SECOND + 1 {
                tracing::warn!(
                    "the plugin logs more than {MAX_LINES_A_SECOND} lines a second; the rest are dropped"
                );
            }
            return;
        }
        if level == Level::Warn && recent.warnings.len() < MAX_REMEMBERED_WARNINGS {
            recent.warnings.insert(line.to_owned());
        }
        match level {
            Level::Debug => tracing::debug!("plugin: {line}"),
            Level::Info => tracing::info!("plugin: {line}"),
            Level::Warn => tracing::warn!("plugin: {line}"),
            Level::Error => tracing::error!("plugin: {line}"),
        }
    }
}
