//! `keylane plugin`.

mod inspect;
mod project;
mod test;

use std::path::{Path, PathBuf};

pub use inspect::inspect;
use keylane_config::{self as config, Config, Part, StartupError};
pub use project::{build, new};
pub use test::test;

/// The pipeline that `path` is or holds.
fn read_config(path: &Path) -> Result<Config, StartupError> {
    Config::read(&config::pipeline_file(path)?, &[Part::Plugin])
}

/// The pipeline's folder, if it uses the plugin that is built there, and that is out of date.
fn stale_project(config: &Config) -> Option<PathBuf> {
    let folder = Path::new(".").join(config.path.with_file_name(""));
    let uses_output = folder.join(&config.plugin.as_ref()?.name) == folder.join(keylane_kit::OUTPUT);
    (uses_output && keylane_kit::is_stale(&folder)).then_some(folder)
}

fn refuse(path: &Path, why: impl std::fmt::Display) -> StartupError {
    StartupError::file(path, why)
}
