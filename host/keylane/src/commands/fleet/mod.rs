//! The commands that act on all instances of a pipeline: `status`, `pause`, `resume`, `offsets` and `rebuild`.

mod offsets;
mod pause;
mod rebuild;
mod status;

use std::path::Path;

use comfy_table::{Table, presets};
use keylane_config::{Config, Part, StartupError, pipeline_file};
use keylane_core::Failure;
use keylane_core::text::one_line;
use keylane_runtime::control::UnfinishedCall;

pub use self::offsets::offsets;
pub use self::pause::{pause, resume};
pub use self::rebuild::rebuild;
pub use self::status::status;
use crate::console;

/// The most calls that the text names. `--json` has no limit.
const MAX_NAMED_CALLS: usize = 100;

fn read_config(path: &Path, parts: &[Part]) -> Result<Config, StartupError> {
    Config::read(&pipeline_file(path)?, parts)?.checked()
}

/// The exit code is 1 if a service is unavailable, and 2 if the command can't work as it is.
fn exit_error(config: &Config, failure: Failure) -> anyhow::Error {
    if failure.is_transient() { failure.into() } else { StartupError::check(&config.path, failure).into() }
}

fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    for row in rows {
        table.add_row(row.map(|cell| one_line(&cell)));
    }
    table.trim_fmt()
}

fn print_unfinished_calls(calls: &[UnfinishedCall]) -> std::io::Result<()> {
    if calls.is_empty() {
        return Ok(());
    }
    let count = console::count(calls.len() as u64, "call");
    console::print(format!("{count} may still take effect, because keylane did not see an answer:"))?;
    for call in calls.iter().take(MAX_NAMED_CALLS) {
        console::print(format!("  {}", one_line(&call.to_string())))?;
    }
    match calls.len().saturating_sub(MAX_NAMED_CALLS) {
        0 => Ok(()),
        more => console::print(format!("  and {more} more, which --json lists")),
    }
}
