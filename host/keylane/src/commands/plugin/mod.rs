//! `keylane plugin`.

mod builds;
mod inspect;
mod inspect_step;
mod project;
mod test;

use std::path::{Path, PathBuf};

pub use inspect::inspect;
use keylane_config::{self as config, Config, Part, StartupError};
use keylane_kit::World;
pub use project::{build, new};
pub use test::test;

/// `path` is a pipeline's file or its folder.
fn read_config(path: &Path) -> Result<Config, StartupError> {
    Config::read(&config::pipeline_file(path)?, &[Part::Plugin])
}

/// Returns the pipeline's folder if the pipeline uses the plugin that is built in that folder, and the plugin is
/// older than its sources.
fn stale_project(config: &Config) -> Option<PathBuf> {
    let folder = folder_of(config);
    let uses_output = folder.join(&config.plugin.as_ref()?.name) == folder.join(keylane_kit::OUTPUT);
    (uses_output && keylane_kit::is_stale(&folder)).then_some(folder)
}

/// Returns the pipeline's folder if that is the project of a transform step.
fn step_project(config: &Config) -> Result<Option<PathBuf>, StartupError> {
    let folder = folder_of(config);
    let world = World::of(&folder).map_err(|error| StartupError::file(&folder, error))?;
    Ok((world == World::Transform).then_some(folder))
}

fn folder_of(config: &Config) -> PathBuf {
    Path::new(".").join(config.path.with_file_name(""))
}
