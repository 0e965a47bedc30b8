//! Progress of long jobs, as bars on a terminal and as log lines.

use std::io::{self, Write};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

const LOG_INTERVAL: Duration = Duration::from_secs(5);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Writes to stderr above the progress bars, so that it does not overwrite them.
pub struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        BARS.suspend(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The bar is drawn only if stderr is a terminal.
pub fn progress_bar(name: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} {wide_bar} {percent}%, {eta} left");
    BARS.add(
        ProgressBar::new(0)
            .with_prefix(name.to_owned())
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar())),
    )
}

/// Counts a long job's work, and logs the count periodically. This shows progress where no bar can be drawn.
pub struct Progress {
    verb: &'static str,
    noun: &'static str,
    count: u64,
    last_logged: Instant,
}

impl Progress {
    /// The log line is, for example, `read 5000 rows so far`.
    pub fn new(verb: &'static str, noun: &'static str) -> Self {
        Self { verb, noun, count: 0, last_logged: Instant::now() }
    }

    pub fn add(&mut self, more: u64) {
        self.count += more;
        if self.last_logged.elapsed() >= LOG_INTERVAL {
            tracing::info!("{} {} {} so far", self.verb, self.count, self.noun);
            self.last_logged = Instant::now();
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }
}
