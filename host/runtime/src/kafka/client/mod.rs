//! What all of keylane's Kafka clients share: settings, metadata, offsets and the explanation of errors.

pub mod commit_epoch;
pub mod describe;
pub mod diagnosis;
pub mod ffi;
pub mod message;
pub mod metadata;
pub mod partition;
pub mod position;
pub mod settings;
pub mod topics;

use std::time::Duration;

/// The default timeout of a request.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// The timeout of a request that delays other brokers' partitions, and that is repeated if it fails.
pub const SHORT_TIMEOUT: Duration = Duration::from_secs(3);
