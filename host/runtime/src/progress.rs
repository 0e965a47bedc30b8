//! Progress of long jobs, as bars on a terminal and as log lines.

use std::io::{self, Write};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

const PROGRESS_EVERY: Duration = Duration::from_secs(5);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Writes to stderr without tearing a progress bar.
pub struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        BARS.suspend(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// It is drawn only on a terminal.
pub fn progress_bar(name: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} {wide_bar} {percent}%, {eta} left");
    BARS.add(
        ProgressBar::new(0)
            .with_prefix(name.to_owned())
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar())),
    )
}

/// Counts a long job's work, and logs that count now and then, which shows where no bar can be drawn.
pub struct Progress {
    /// What is said before the count, and after it.
    words: [&'static str; 2],
    count: u64,
    logged: Instant,
}

impl Progress {
    pub fn new(verb: &'static str, things: &'static str) -> Self {
        Self { words: [verb, things], count: 0, logged: Instant::now() }
    }

    pub fn add(&mut self, more: u64) {
        self.count += more;
        if self.logged.elapsed() >= PROGRESS_EVERY {
            tracing::info!("{} {} {} so far", self.words[0], self.count, self.words[1]);
            self.logged = Instant::now();
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }
}
