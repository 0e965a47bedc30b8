//! What the guard lets through. Only the guard makes these, and a plugin takes nothing else.

use std::time::Duration;

use super::Epoch;
use crate::guard::Entry;
use crate::record::message::digest;
use crate::record::{Body, Operation};
use crate::{Key, Record, Version};

/// A claim's lease is this much longer than a call may take.
pub const LEASE_MARGIN: Duration = Duration::from_secs(10);

/// An older claim is renewed before its call, which therefore ends well within the lease.
pub const CLAIM_FRESH_FOR: Duration = Duration::from_secs(5);

/// The guard's leave to apply one record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Admission {
    pub(super) key: Key,
    pub(super) version: Version,
    pub(super) operation: Operation,
    /// An operator has waived its order.
    pub(super) forced: bool,
    /// Another effect on its key may have the same version, so its token needs its place in Kafka too.
    pub(super) shares_version: bool,
    /// Its external call has failed before, or may have.
    pub(super) repeat: bool,
}

#[derive(Clone, Debug)]
pub struct Admitted<'a> {
    pub(super) entry: usize,
    pub(super) record: &'a Record,
    pub(super) pass: Admission,
}

impl Admitted<'_> {
    /// Its place among the entries that were judged.
    pub fn entry(&self) -> usize {
        self.entry
    }

    pub fn record(&self) -> &Record {
        self.record
    }

    pub fn key(&self) -> &Key {
        &self.pass.key
    }

    /// Its own version or, for a tombstone without one, the one that it counts as.
    pub fn version(&self) -> &Version {
        &self.pass.version
    }

    pub fn operation(&self) -> Operation {
        self.pass.operation
    }

    /// Names this effect, the same on every repeat.
    pub fn token(&self, epoch: Epoch) -> String {
        let (version, message) = (self.version().identity(), &self.record.message);
        let event = match &self.record.body {
            Body::Valid { id: Some(id), .. } => id.as_bytes(),
            _ => &version,
        };
        let place = [message.log.id.0, message.offset.0, self.record.index.into()].map(i64::to_be_bytes);
        let pieces = [&epoch.0, self.key().as_bytes(), event, self.operation().name().as_bytes()];
        let pieces = pieces.into_iter().chain(self.pass.shares_version.then_some(place.as_flattened()));
        hex::encode(digest::<32>(pieces.map(Some)))
    }
}

/// A record whose claim is committed, on its way to an external plugin. Its lane waits until it
/// comes back through [`Backlog::answer`](crate::Backlog::answer).
#[derive(Debug)]
pub struct Claim {
    pub(crate) entry: Entry,
    pub(crate) pass: Admission,
}

impl Claim {
    /// As the `place`th record of a call.
    pub fn admitted(&self, place: usize) -> Admitted<'_> {
        Admitted { entry: place, record: &self.entry.record, pass: self.pass.clone() }
    }

    pub fn key(&self) -> &Key {
        &self.pass.key
    }

    /// A repeat is called alone, so that a failure of its call is known to be its own.
    pub fn is_repeat(&self) -> bool {
        self.pass.repeat
    }
}
