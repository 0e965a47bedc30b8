//! How far the pipeline has read the partitions of abandoned pending records. The guard needs that to tell whether
//! such a record is lost.
//!
//! A transaction never waits for Kafka. It takes the last answers, and the source looks up new ones in the background.
//! An old answer is safe, because a position only rises during a run. The guard looks again a few seconds later.
//! Once the source has ended, `pipeline/awaited_records.rs` does the look-ups.
//!
//! | the partition | its position |
//! | --- | --- |
//! | has not been looked up, as while a file is read | 0: all its records may come again |
//! | is read by the consumer group | where the group would continue |
//! | belongs to a topic that was deleted or re-created, or that the pipeline doesn't read | none |
//! | belongs to a file, once the run has reached its end | none |

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use keylane_core::guard::Positions;
use keylane_core::{Log, LogId, Offset};
use parking_lot::Mutex;
use tokio::sync::Notify;

/// A partition is looked up for this long after the last question about it.
const WANTED_FOR: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct ReadPositions {
    state: Mutex<State>,
    skipped: Notify,
}

#[derive(Default)]
struct State {
    questions: HashMap<LogId, Question>,
    /// How often the source has skipped records.
    skips: u64,
    /// How many of those skips a finished sweep has covered.
    swept_skips: u64,
}

struct Question {
    log: Arc<Log>,
    asked_at: Instant,
    answer: Answer,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Answer {
    NotYet,
    Next(Offset),
    NotRead,
}

/// For the guard's transactions.
impl ReadPositions {
    /// The last known positions of `logs`. The source will look them up again.
    pub fn of<'a>(&self, logs: impl IntoIterator<Item = &'a Arc<Log>>) -> Positions {
        let position = |log: &Arc<Log>| match self.ask(log) {
            Answer::NotYet => Some((log.id, Offset(0))),
            Answer::Next(offset) => Some((log.id, offset)),
            Answer::NotRead => None,
        };
        logs.into_iter().filter_map(position).collect()
    }

    pub fn is_known(&self, log: &Arc<Log>) -> bool {
        self.ask(log) != Answer::NotYet
    }

    fn ask(&self, log: &Arc<Log>) -> Answer {
        let mut state = self.state.lock();
        let asked_at = Instant::now();
        let new = || Question { log: Arc::clone(log), asked_at, answer: Answer::NotYet };
        let question = state.questions.entry(log.id).or_insert_with(new);
        question.asked_at = asked_at;
        question.answer
    }
}

/// For the source.
impl ReadPositions {
    /// The partitions to look up now.
    pub fn wanted(&self) -> Vec<Arc<Log>> {
        let state = self.state.lock();
        let recent = state.questions.values().filter(|question| question.asked_at.elapsed() < WANTED_FOR);
        recent.map(|question| Arc::clone(&question.log)).collect()
    }

    /// `found` has those of `logs` that the pipeline reads.
    pub fn answer(&self, logs: &[Arc<Log>], found: &Positions) {
        let mut state = self.state.lock();
        for log in logs {
            if let Some(question) = state.questions.get_mut(&log.id) {
                question.answer = found.get(&log.id).map_or(Answer::NotRead, |next| Answer::Next(*next));
            }
        }
    }

    /// A partition starts beyond the records that the pipeline is known to have finished.
    pub fn note_skip(&self) {
        let mut state = self.state.lock();
        state.skips += 1;
        // The sweep looks only once at a record that can come again, so it needs answers from after the skip.
        state.questions.clear();
        self.skipped.notify_one();
    }
}

/// For the sweep that follows a skip.
impl ReadPositions {
    pub fn needs_sweep(&self) -> bool {
        let state = self.state.lock();
        state.skips > state.swept_skips
    }

    /// Waits until a sweep is needed. Returns the argument of [`Self::end_sweep`].
    pub async fn begin_sweep(&self) -> u64 {
        while !self.needs_sweep() {
            self.skipped.notified().await;
        }
        self.state.lock().skips
    }

    pub fn end_sweep(&self, skips: u64) {
        self.state.lock().swept_skips = skips;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_counts_as_unread_until_a_look_up_that_followed_the_question_says_otherwise() {
        let positions = ReadPositions::default();
        let logs = [0, 1, 2].map(|partition| Log::new("t", 1, partition));
        let known = || {
            let known = positions.of(&logs);
            logs.each_ref().map(|log| known.get(&log.id).map(|offset| offset.0))
        };
        positions.of(&logs[..2]);
        let wanted = positions.wanted();
        assert_eq!(known(), [Some(0); 3]);

        positions.answer(&wanted, &[(logs[0].id, Offset(7))].into());
        assert_eq!(known(), [Some(7), None, Some(0)]);
        positions.note_skip();
        assert!(!positions.is_known(&logs[0]));
    }
}
