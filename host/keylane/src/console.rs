//! What people see: logs and progress on stderr, and results on stdout.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use keylane_core::text::one_line;
use parking_lot::Mutex;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::Layer;
use tracing_subscriber::fmt::format::{DefaultFields, Format, debug_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

const REPEAT_AFTER: Duration = Duration::from_secs(30);
const MAX_LINES_PER_PERIOD: usize = 20;
const PROGRESS_EVERY: Duration = Duration::from_secs(5);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    /// One object a line
    Json,
}

pub fn start_logging(level: Level, format: LogFormat) {
    fn lines<S>() -> Layer<S, DefaultFields, Format, fn() -> AboveBars> {
        Layer::new().with_writer((|| AboveBars) as fn() -> _).with_target(false).log_internal_errors(false)
    }
    // Escaping here covers every log line, whoever's text is in it.
    let fields = debug_fn(|line, _, value: &dyn fmt::Debug| line.write_str(&one_line(&format!("{value:?}"))));
    let has_colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    tracing_subscriber::registry()
        .with((format == LogFormat::Text).then(|| lines().with_ansi(has_colour).fmt_fields(fields)))
        .with((format == LogFormat::Json).then(|| lines().json().flatten_event(true).with_span_list(false)))
        .with(Targets::new().with_target("keylane", level))
        .init();
}

struct AboveBars;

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

/// Prints a result. A reader that has had enough, as `head` does, is no failure.
pub fn print(result: impl Display) -> io::Result<()> {
    match writeln!(io::stdout(), "{result}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// Asks on stderr. Anything but a yes is a no.
pub fn confirm(question: &str) -> io::Result<bool> {
    write!(io::stderr(), "{question} [y/N] ")?;
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

pub fn report(error: &anyhow::Error, format: LogFormat) {
    if format == LogFormat::Json {
        return tracing::error!("{error:#}");
    }
    let lines: Vec<String> = format!("{error:#}").lines().map(one_line).collect();
    let _ = writeln!(AboveBars, "error: {}", lines.join("\n"));
}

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
