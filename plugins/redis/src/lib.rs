//! The bundled `redis` plugin: each key is a hash or a string in Redis or Valkey, behind a fence.
//!
//! A record becomes a [`Change`], which the script in `write.lua` applies.

mod change;
#[cfg(test)]
mod change_tests;
mod check;
mod config;
mod fence_key;
mod fields;
mod script;

use keylane_sdk::redis::{self, Reply};
use keylane_sdk::{Contract, Failure, Plugin, Record, RecordFailure, Settings, Written, fence};

use crate::change::Change;
use crate::config::Config;
use crate::script::{Exception, Script};

/// A batch goes out in pieces of about this size, so that the plugin never has a second copy of all of it.
const MAX_PIECE_BYTES: usize = 4 << 20;

struct Redis {
    config: Config,
    script: Script,
}

impl Plugin for Redis {
    fn new(settings: &mut Settings) -> Self {
        Self { config: Config::read(settings), script: Script::new() }
    }

    fn contract(&self) -> Contract {
        self.config.contract.clone()
    }

    fn open(&mut self) -> Result<(), Failure> {
        if keylane_sdk::check::requested() { check::server(&self.config) } else { Ok(()) }
    }

    fn write(&mut self, batch: &[Record]) -> Written {
        let mut failures = Vec::new();
        let mut piece = Vec::new();
        let mut bytes = 0;
        for ((index, record), fence) in (0..).zip(batch).zip(fence::fences()) {
            match Change::new(&self.config, record, index, fence) {
                Ok(change) => piece.push(change),
                Err(failure) => failures.push(RecordFailure { index, failure }),
            }
            bytes += record.bytes().len();
            if bytes < MAX_PIECE_BYTES && (index as usize) < batch.len() - 1 {
                continue;
            }
            bytes = 0;
            let indexes = Vec::from_iter(piece.iter().map(|change| change.index));
            match self.apply(std::mem::take(&mut piece)) {
                Ok(failed) => failures.extend(failed),
                // A reply was too large, for example. The host then sends each record alone.
                Err(failure @ (Failure::Reject(_) | Failure::Fatal(_))) => return Err(failure),
                Err(failure @ Failure::Retry(_)) => {
                    let unfinished = indexes.into_iter().chain(index + 1..batch.len() as u32);
                    failures
                        .extend(unfinished.map(|index| RecordFailure { index, failure: failure.clone() }));
                    break;
                }
            }
        }
        Ok(failures)
    }
}

impl Redis {
    /// Returns the changes that failed. An error is about all of them.
    fn apply(&mut self, changes: Vec<Change<'_>>) -> Written {
        let mut failures = Vec::new();
        let changes = self.complete(changes, &mut failures)?;
        for (change, exception) in self.script.run(&self.config, &changes)? {
            match exception {
                Exception::Refused { found } => fence::refused(change.index, found),
                Exception::Failed(failure) => failures.push(RecordFailure { index: change.index, failure }),
            }
        }
        Ok(failures)
    }

    /// Reads the keys that the changes merge with, and returns the changes that can be written.
    ///
    /// The key may change before the write, but only by a record with a higher fence, which then refuses this one, or by
    /// a late copy of an earlier record.
    fn complete<'a>(
        &self,
        changes: Vec<Change<'a>>,
        failures: &mut Vec<RecordFailure>,
    ) -> Result<Vec<Change<'a>>, Failure> {
        let reads = Vec::from_iter(changes.iter().filter_map(|change| change.read_command(&self.config)));
        if reads.is_empty() {
            return Ok(changes);
        }
        let mut replies = redis::send(&self.config.url, reads)?.into_iter();
        let mut complete = Vec::with_capacity(changes.len());
        for mut change in changes {
            let merged = match change.merges(&self.config).then(|| replies.next()).flatten() {
                None => Ok(()),
                Some(Reply::Error(error)) => Err(script::wrong_type(&error, &change, &self.config)
                    .unwrap_or_else(|| script::about_server(&error))),
                Some(stored) => change.merge_with(stored, &self.config),
            };
            match merged {
                Ok(()) => complete.push(change),
                Err(failure) => failures.push(RecordFailure { index: change.index, failure }),
            }
        }
        Ok(complete)
    }
}

keylane_sdk::export!(Redis);
