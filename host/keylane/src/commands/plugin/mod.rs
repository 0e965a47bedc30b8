//! `keylane plugin`.

mod builds;
mod inspect;
mod project;
mod test;

use std::path::{Path, PathBuf};

pub use inspect::inspect;
use keylane_config::{self as config, Config, Part, StartupError};
pub use project::{build, new};
pub use test::test;

/// `path` is a pipeline's file or its folder.
fn read_config(path: &Path) -> Result<Config, StartupError> {
    Config::read(&config::pipeline_file(path)?, &[Part::Plugin])
}

/// Returns the pipeline's folder if the pipeline uses the plugin that is built in that folder, and the plugin is
/// older than its sources.
fn stale_project(config: &Config) -> Option<PathBuf> {
    let folder = Path::new(".").join(config.path.with_file_name(""));
    let uses_output = folder.join(&config.plugin.as_ref()?.name) == folder.join(keylane_kit::OUTPUT);
    (uses_output && keylane_kit::is_stale(&folder)).then_some(folder)
}
