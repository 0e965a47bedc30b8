//! Notices that files have changed.
//!
//! It polls what their paths lead to, so it makes no difference whether a file is overwritten,
//! renamed into place, or behind a link that is moved, nor which file system it is on.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::waits;

const INTERVAL: Duration = Duration::from_millis(100);

/// A file that has changed within this time is taken to be still on its way.
const QUIET: Duration = Duration::from_secs(1);

/// Which file it is, its length, and when it last changed. `None` if there is no file.
type Stamp = Option<((u64, u64), u64, (i64, i64))>;

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Watched(Vec<(PathBuf, Stamp)>);

impl Watched {
    /// Call it before reading the file, so that no change is missed.
    pub fn add(&mut self, path: &Path) {
        self.0.push((path.to_owned(), stamp(path)));
    }

    pub fn has_changed(&self) -> bool {
        self.now() != *self
    }

    /// Waits until the files have changed, and then been left alone.
    pub async fn await_change(&self) {
        let (mut seen, mut since) = (self.now(), Instant::now());
        while seen == *self || since.elapsed() < waits::scaled(QUIET) {
            tokio::time::sleep(INTERVAL).await;
            if seen.has_changed() {
                (seen, since) = (self.now(), Instant::now());
            }
        }
    }

    fn now(&self) -> Self {
        Self(self.0.iter().map(|(path, _)| (path.clone(), stamp(path))).collect())
    }
}

/// The time is the inode's, since `cp -p` sets the other one back.
fn stamp(path: &Path) -> Stamp {
    let file = path.metadata().ok()?;
    Some(((file.dev(), file.ino()), file.len(), (file.ctime(), file.ctime_nsec())))
}
