//! Keeps a project's latest build under the digest of its sources, so that `plugin test` builds only after they change.

use std::io;
use std::path::{Path, PathBuf};

use keylane_kit::OUTPUT;

/// The folder in a project that has the build.
const FOLDER: &str = ".keylane";

/// Where the build of the project's present sources is kept.
pub(super) fn path_for(project: &Path) -> io::Result<PathBuf> {
    Ok(std::path::absolute(project)?
        .join(FOLDER)
        .join(format!("{}.wasm", keylane_kit::sources_digest(project))))
}

/// Saves `component` at `path`, which is from [`path_for`], and deletes the earlier builds.
pub(super) fn keep(path: &Path, component: &[u8]) -> io::Result<()> {
    let folder = path.with_file_name("");
    std::fs::create_dir_all(&folder)?;
    std::fs::write(folder.join(".gitignore"), "*\n")?;
    // Another command may be reading this folder, and must not see a partial file.
    let temporary = tempfile::NamedTempFile::new_in(&folder)?;
    std::fs::write(&temporary, component)?;
    temporary.persist(path)?;
    for file in folder.read_dir()?.flatten().map(|entry| entry.path()) {
        if file != path && file.extension().is_some_and(|extension| extension == "wasm") {
            let _ = std::fs::remove_file(file);
        }
    }
    Ok(())
}

/// Returns the build of the project's present sources, and builds it if necessary. An existing plugin.wasm stays as
/// it is, because a running pipeline would load a new one before it has been tested.
pub(super) fn for_test(project: &Path) -> anyhow::Result<PathBuf> {
    let output = std::path::absolute(project)?.join(OUTPUT);
    if !keylane_kit::is_stale(project) {
        return Ok(output);
    }
    if !output.exists() {
        tracing::info!("building first");
        super::project::build_to(project, &output)?;
        return Ok(output);
    }
    let kept = path_for(project)?;
    if !kept.exists() {
        tracing::info!("building first; only `plugin build` replaces the older plugin.wasm");
        keep(&kept, &super::project::compile(project)?)?;
    }
    Ok(kept)
}
