//! Terminal output: logs and questions go to stderr, and results go to stdout.

use std::fmt::{self, Display};
use std::io::{self, IsTerminal, Write};

use keylane_core::text::one_line;
use keylane_runtime::progress::AboveBars;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::Layer;
use tracing_subscriber::fmt::format::{DefaultFields, Format, debug_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn start_logging(level: Level, format: LogFormat) {
    fn lines<S>() -> Layer<S, DefaultFields, Format, fn() -> AboveBars> {
        Layer::new().with_writer((|| AboveBars) as fn() -> _).with_target(false).log_internal_errors(false)
    }
    // Control characters are escaped here for every log line, since a line may contain text from a record or a plugin.
    let fields = debug_fn(|line, _, value: &dyn fmt::Debug| line.write_str(&one_line(&format!("{value:?}"))));
    let has_colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    tracing_subscriber::registry()
        .with((format == LogFormat::Text).then(|| lines().with_ansi(has_colour).fmt_fields(fields)))
        .with((format == LogFormat::Json).then(|| lines().json().flatten_event(true).with_span_list(false)))
        .with(Targets::new().with_target("keylane", level))
        .init();
}

/// Prints a result. A closed pipe is not an error, since programs such as `head` stop reading early.
pub fn print(result: impl Display) -> io::Result<()> {
    match writeln!(io::stdout(), "{result}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// A number with its noun, which takes an `s` in the plural: `1 record`, `2 records`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Says what a command will do, and asks whether to continue. Any answer other than yes means no.
pub fn confirm(consequences: &str) -> io::Result<bool> {
    write!(io::stderr(), "{consequences}\nContinue? [y/N] ")?;
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    if !io::stdin().is_terminal() {
        // A terminal would have echoed the newline after the answer.
        writeln!(io::stderr())?;
    }
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Prints the error that ended a command.
pub fn report(error: &anyhow::Error, format: LogFormat) {
    if format == LogFormat::Json {
        return tracing::error!("{error:#}");
    }
    let lines: Vec<String> = format!("{error:#}").lines().map(one_line).collect();
    let _ = writeln!(AboveBars, "error: {}", lines.join("\n"));
}
