//! The recent calls that this instance gave up on without an answer. `keylane pause` names them, because they may
//! still take effect.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use keylane_core::Cause;
use keylane_core::engine::{Answer, Call};
use parking_lot::Mutex;

use crate::control::UnfinishedCall;

const MAX_CALLS: usize = 1_000;
const MAX_KEY_BYTES: usize = 256;
const FORGET_AFTER: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct UnansweredCalls(Mutex<BTreeMap<UnfinishedCall, Instant>>);

impl UnansweredCalls {
    /// A record stays listed until a later call for it is answered.
    pub fn note(&self, call: &Call, answers: &[Answer]) {
        let is_unanswered = |answer: &Answer| matches!(answer, Answer::Failed(failure) if matches!(failure.cause, Cause::HttpNoResponse | Cause::RedisNoResponse | Cause::TargetSilent | Cause::PluginTimedOut));
        let mut calls = self.0.lock();
        if calls.is_empty() && !answers.iter().any(is_unanswered) {
            return;
        }
        calls.retain(|_, since| since.elapsed() < FORGET_AFTER);
        for (admitted, answer) in call.admitted().iter().zip(answers) {
            let message = &admitted.record().message;
            let call = UnfinishedCall {
                topic: message.log.topic.clone(),
                partition: message.log.partition,
                offset: message.offset.0,
                key: keylane_core::text::clip(&admitted.key().to_string(), MAX_KEY_BYTES),
            };
            calls.remove(&call);
            if is_unanswered(answer) && calls.len() < MAX_CALLS {
                calls.insert(call, Instant::now());
            }
        }
    }

    pub fn list(&self) -> Vec<UnfinishedCall> {
        let calls = self.0.lock();
        calls
            .iter()
            .filter(|(_, since)| since.elapsed() < FORGET_AFTER)
            .map(|(call, _)| call.clone())
            .collect()
    }
}
