//! Notices that files have changed.
//!
//! This polls the metadata of whatever each path leads to. So it works on any file system, and whether a file is
//! overwritten, renamed into place, or behind a symbolic link that is moved.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::waits;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A file that has changed within this time may still be half written.
const QUIET_PERIOD: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq, Eq)]
struct FileState {
    device: u64,
    inode: u64,
    length: u64,
    /// The inode's change time, in seconds and nanoseconds. `cp -p` sets the modification time back, but not this one.
    changed: (i64, i64),
}

/// Each path with the state that its file had, or `None` if there was no file.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct WatchedFiles(Vec<(PathBuf, Option<FileState>)>);

impl WatchedFiles {
    /// Call this before reading the file, so that no change is missed.
    pub fn add(&mut self, path: &Path) {
        self.0.push((path.to_owned(), file_state(path)));
    }

    pub fn has_changed(&self) -> bool {
        self.current() != *self
    }

    /// Waits until the files have changed, and have then stayed the same for the quiet period.
    pub async fn await_change(&self) {
        let mut last_seen = self.current();
        let mut unchanged_since = Instant::now();
        while last_seen == *self || unchanged_since.elapsed() < waits::scaled(QUIET_PERIOD) {
            tokio::time::sleep(POLL_INTERVAL).await;
            if last_seen.has_changed() {
                last_seen = self.current();
                unchanged_since = Instant::now();
            }
        }
    }

    fn current(&self) -> Self {
        Self(self.0.iter().map(|(path, _)| (path.clone(), file_state(path))).collect())
    }
}

fn file_state(path: &Path) -> Option<FileState> {
    let file = path.metadata().ok()?;
    Some(FileState {
        device: file.dev(),
        inode: file.ino(),
        length: file.len(),
        changed: (file.ctime(), file.ctime_nsec()),
    })
}
