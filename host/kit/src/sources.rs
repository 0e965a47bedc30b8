//! Tells whether a project's sources have changed since a build.

use std::path::Path;
use std::time::SystemTime;

use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use crate::{Language, OUTPUT};

/// Whether `folder` is a project whose [`OUTPUT`] is missing, or older than one of its sources or folders. Folders
/// count because deleting a file changes only its folder's time. Saving any other file may change that time too, so
/// only [`sources_digest`] shows whether a source has really changed.
pub fn is_stale(folder: &Path) -> bool {
    let modified =
        |path: &Path| path.metadata().and_then(|file| file.modified()).unwrap_or(SystemTime::UNIX_EPOCH);
    let built = modified(&folder.join(OUTPUT));
    Language::of(folder).is_some_and(|language| {
        own_entries(folder).any(|file| {
            (file.file_type().is_dir() || language.reads(file.path())) && modified(file.path()) > built
        })
    })
}

/// A digest of the names and the contents of the files that a build may read, and of this release's version.
pub fn sources_digest(folder: &Path) -> String {
    let language = Language::of(folder);
    let is_source = |file: &DirEntry| {
        // The first build writes npm's lock file.
        language.is_some_and(|language| language.reads(file.path()))
            && file.file_name() != "package-lock.json"
    };
    let mut hasher = Sha256::new_with_prefix(env!("CARGO_PKG_VERSION"));
    for file in own_entries(folder).filter(|file| file.path().is_file() && is_source(file)) {
        let name = file.path().strip_prefix(folder).unwrap_or(file.path());
        hasher.update(Sha256::digest(name.as_os_str().as_encoded_bytes()));
        // The compiler reports a source that can't be read.
        hasher.update(Sha256::digest(std::fs::read(file.path()).unwrap_or_default()));
    }
    format!("{:x}", hasher.finalize())
}

/// The project's files and folders, without those that tools write, in a fixed order.
fn own_entries(folder: &Path) -> impl Iterator<Item = DirEntry> {
    let is_own = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || ["node_modules", "sdk", "target"].contains(&&*name))
    };
    WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_own).flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_change_of_the_sources_changes_the_digest() {
        let folder = tempfile::tempdir().unwrap();
        let digest_with = |name: &str, text: &str| {
            std::fs::write(folder.path().join(name), text).unwrap();
            sources_digest(folder.path())
        };
        let first = digest_with("plugin.c", "a");
        for name in ["pipeline.yaml", "events.jsonl", "answers.jsonl", "schema.sql", "plugin.c"] {
            assert_eq!(digest_with(name, "a"), first);
        }
        assert_ne!(digest_with("other.h", ""), first);
        std::fs::remove_file(folder.path().join("other.h")).unwrap();
        assert_eq!(sources_digest(folder.path()), first);
        assert_ne!(digest_with("plugin.c", "b"), first);
    }
}
