//! Records that the guard allows a plugin to apply. Only the guard can build these types, and plugins accept no others.

use std::time::Duration;

use crate::guard::{ClaimedRow, Entry, Fence};
use crate::record::message::digest;
use crate::record::{Body, Operation};
use crate::{Key, Record, Version};

/// A claim's lease is this much longer than the timeout of a call.
pub const LEASE_MARGIN: Duration = Duration::from_secs(10);

/// A claim that is older than this is renewed before its call, so that the call ends well within the lease.
pub const CLAIM_FRESH_FOR: Duration = Duration::from_secs(5);

/// A random ID for one generation of a pipeline's guard rows. `keylane guard reset` starts a new epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Epoch(pub [u8; 16]);

/// The guard's permission to apply one record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Admission {
    pub(super) key: Key,
    pub(super) version: Version,
    pub(super) operation: Operation,
    /// An operator asked for the record to be applied out of order.
    pub(super) forced: bool,
    /// Another effect on the key may have the same version, so the token must include the record's offset.
    pub(super) shares_version: bool,
    /// An earlier external call for the record failed, or may have failed.
    pub(super) repeat: bool,
    /// See [`Admitted::overwrites_target`].
    pub(super) overwrites_target: bool,
    pub(super) fence: Option<Fence>,
    /// See [`Entry::expected_row`].
    pub(crate) claimed_row: Option<Box<ClaimedRow>>,
}

/// A record that a plugin may apply.
#[derive(Clone, Debug)]
pub struct Admitted<'a> {
    pub(super) entry: usize,
    pub(super) record: &'a Record,
    pub(super) admission: Admission,
}

impl<'a> Admitted<'a> {
    /// A record that has not been judged, to ask a plugin which tables it wants. The plugin's database must not write.
    /// `None` for a record that would never reach the plugin, and for a tombstone.
    pub fn for_preview(entry: usize, record: &'a Record) -> Option<Self> {
        let has_version = matches!(&record.body, Body::Valid { change, .. } if change.version().is_some());
        Self::for_trial(entry, record).filter(|_| has_version)
    }

    /// A record that has not been judged, for a test of a plugin. `None` if it would never reach the plugin.
    pub fn for_trial(entry: usize, record: &'a Record) -> Option<Self> {
        let Body::Valid { key, change, .. } = &record.body else { return None };
        let admission = Admission {
            key: key.clone(),
            version: change.version().cloned().unwrap_or_default(),
            operation: change.operation(),
            forced: false,
            shares_version: false,
            repeat: false,
            overwrites_target: false,
            fence: None,
            claimed_row: None,
        };
        (!record.filtered && record.invalid_reason().is_none()).then_some(Self { entry, record, admission })
    }

    /// Replaces the fence, for a test of a plugin.
    pub fn with_trial_fence(mut self, fence: Fence) -> Self {
        self.admission.fence = Some(fence);
        self
    }

    /// The index of the record's entry in the batch that was judged.
    pub fn entry(&self) -> usize {
        self.entry
    }

    pub fn record(&self) -> &Record {
        self.record
    }

    pub fn key(&self) -> &Key {
        &self.admission.key
    }

    /// The record's version. For a tombstone with no version, the version that it counts as.
    pub fn version(&self) -> &Version {
        &self.admission.version
    }

    pub fn operation(&self) -> Operation {
        self.admission.operation
    }

    /// Whether the record must be written even if the target's row has a higher version, which is known to be wrong.
    pub fn overwrites_target(&self) -> bool {
        self.admission.overwrites_target
    }

    /// `None` unless the plugin is fenced.
    pub fn fence(&self) -> Option<Fence> {
        self.admission.fence
    }

    /// The idempotency token of this effect. It is the same each time the effect is repeated.
    pub fn token(&self, epoch: Epoch) -> String {
        let version = self.version().identity();
        let message = &self.record.message;
        let event = match &self.record.body {
            Body::Valid { id: Some(id), .. } => id.as_bytes(),
            _ => &version,
        };
        let address = [message.log.id.0, message.offset.0, self.record.index.into()].map(i64::to_be_bytes);
        let pieces = [&epoch.0, self.key().as_bytes(), event, self.operation().name().as_bytes()];
        let pieces =
            pieces.into_iter().chain(self.admission.shares_version.then_some(address.as_flattened()));
        // `hex::encode` builds its text one character at a time, which takes longer than the digest.
        let mut digits = vec![0; 64];
        hex::encode_to_slice(digest::<32>(pieces.map(Some)), &mut digits).expect("two digits for each byte");
        String::from_utf8(digits).expect("hex digits are ASCII")
    }
}

/// A record whose claim is committed, so that its external call may be made. Its lane waits for the call's answer.
#[derive(Debug)]
pub struct Claim {
    pub(crate) entry: Entry,
    pub(crate) admission: Admission,
}

impl Claim {
    /// The record, as the one at `index` in a call.
    pub fn admitted(&self, index: usize) -> Admitted<'_> {
        Admitted { entry: index, record: &self.entry.record, admission: self.admission.clone() }
    }

    pub fn key(&self) -> &Key {
        &self.admission.key
    }

    pub(crate) fn new(mut entry: Entry, mut admission: Admission) -> Self {
        entry.claimed_row = admission.claimed_row.take();
        entry.claimed = true;
        entry.fence = admission.fence;
        entry.last_attempt = None;
        Self { entry, admission }
    }

    /// Whether an earlier call may have failed. Such a record is normally sent alone, so that a new failure points to it.
    pub fn is_repeat(&self) -> bool {
        self.admission.repeat
    }
}
