//! Decodes delivered messages into the engine, in order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use keylane_core::Message;
use keylane_core::failure::backoff;
use keylane_core::guard::AssignmentId;

use crate::decoding::Decoding;
use crate::engine::{DecodedMessage, SharedEngine};
use crate::monitor::Waiter;

/// Slow steps are interrupted after this time, so that the consumer still polls, commits and notices a stop.
const MAX_DECODING_TIME: Duration = Duration::from_secs(1);

pub(super) struct DecodeBuffer<'a> {
    decoding: &'a Decoding,
    engine: &'a SharedEngine,
    /// Messages stay here between polls only while the schema registry is unavailable, or a step is slow.
    undecoded: VecDeque<(AssignmentId, Arc<Message>)>,
    /// The number of consecutive registry failures, and the time of the next attempt.
    registry_wait: Option<(u32, Instant)>,
}

impl<'a> DecodeBuffer<'a> {
    pub fn new(decoding: &'a Decoding, engine: &'a SharedEngine) -> Self {
        Self { decoding, engine, undecoded: VecDeque::new(), registry_wait: None }
    }

    pub fn add(&mut self, assignment_id: AssignmentId, message: Arc<Message>) {
        self.undecoded.push_back((assignment_id, message));
    }

    /// Whether every delivered message is in the engine.
    pub fn is_empty(&self) -> bool {
        self.undecoded.is_empty()
    }

    pub fn last(&self) -> Option<&Message> {
        self.undecoded.back().map(|(_, message)| &**message)
    }

    /// Decodes messages into the engine. If a message's schema can't be fetched yet, all later messages wait
    /// too.
    pub fn decode(&mut self) -> anyhow::Result<()> {
        if self.registry_wait.is_some_and(|(_, until)| Instant::now() < until) {
            return Ok(());
        }
        let mut chunk = Vec::with_capacity(self.undecoded.len());
        let deadline = self.decoding.may_be_slow.then(|| Instant::now() + MAX_DECODING_TIME);
        while let Some((assignment_id, message)) = self.undecoded.front()
            && deadline.is_none_or(|deadline| Instant::now() < deadline)
        {
            match self.decoding.decode_blocking(message) {
                Ok(records) => chunk.push(DecodedMessage {
                    assignment_id: *assignment_id,
                    offset: message.offset,
                    records,
                }),
                Err(failure) if failure.is_transient() => {
                    let failures = self.registry_wait.map_or(1, |(failures, _)| failures.saturating_add(1));
                    self.registry_wait = Some((failures, Instant::now() + backoff(failures)));
                    self.engine.monitor.waits.report(Waiter::Decoder, failure.to_string());
                    break;
                }
                Err(failure) => anyhow::bail!(failure),
            }
            self.undecoded.pop_front();
            if self.registry_wait.take().is_some() {
                self.engine.monitor.waits.end(Waiter::Decoder);
            }
        }
        self.engine.push(chunk);
        Ok(())
    }
}
