//! What people see: logs on stderr, and results on stdout.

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
