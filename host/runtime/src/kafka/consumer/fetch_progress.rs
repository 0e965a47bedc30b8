//! Notices a partition whose records don't arrive. librdkafka retries a failing fetch indefinitely, and often
//! reports no error.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use keylane_core::Offset;

use crate::kafka::client::partition::PartitionName;
use crate::waits;

/// How long a partition may have records that don't arrive.
const STUCK_AFTER: Duration = Duration::from_secs(15);

/// How long a producer's transaction may block a partition. This is the default `transaction.timeout.ms`.
const BLOCKED_AFTER: Duration = Duration::from_secs(60);

/// What one inspection found out about a partition that is being fetched.
pub(super) struct Sample {
    pub name: PartitionName,
    /// The next offset to read.
    pub next: Offset,
    pub end: End,
}

#[derive(Clone, Copy)]
pub(super) enum End {
    /// The partition was moving, so its leader was not asked.
    NotAsked,
    NoAnswer,
    /// Records can be read up to `stable`. Those from there up to `written` are behind an open transaction.
    At {
        stable: Offset,
        written: Offset,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Obstacle {
    SilentLeader,
    FailingFetch,
    OpenTransaction,
}

struct Observed {
    next: Offset,
    /// Whether `next` was the same in the last two inspections.
    is_still: bool,
    /// What keeps the partition at `next`, and since when.
    obstacle: Option<(Obstacle, Instant)>,
}

#[derive(Default)]
pub(super) struct FetchProgress(BTreeMap<PartitionName, Observed>);

impl FetchProgress {
    /// The partitions whose ends the next inspection must ask for.
    pub fn still_partitions(&self) -> BTreeSet<PartitionName> {
        self.0.iter().filter(|(_, observed)| observed.is_still).map(|(name, _)| name.clone()).collect()
    }

    /// A partition with no sample is forgotten: it is paused, or no longer assigned.
    pub fn observe(&mut self, samples: impl IntoIterator<Item = Sample>, now: Instant) {
        let earlier = std::mem::take(&mut self.0);
        for Sample { name, next, end } in samples {
            let unmoved = earlier.get(&name).filter(|observed| observed.next == next);
            let obstacle = match end {
                End::NoAnswer => Some(Obstacle::SilentLeader),
                End::At { stable, .. } if next < stable => Some(Obstacle::FailingFetch),
                End::At { written, .. } if next < written => Some(Obstacle::OpenTransaction),
                End::At { .. } | End::NotAsked => None,
            };
            let obstacle = unmoved.zip(obstacle).map(|(observed, obstacle)| {
                observed.obstacle.filter(|(earlier, _)| *earlier == obstacle).unwrap_or((obstacle, now))
            });
            self.0.insert(name, Observed { next, is_still: unmoved.is_some(), obstacle });
        }
    }

    /// Describes the first partition that is stuck. `error_since` gives the client's last error after a time.
    pub fn wait_reason(
        &self,
        now: Instant,
        error_since: impl Fn(Instant) -> Option<String>,
    ) -> Option<String> {
        self.0.iter().find_map(|(name, observed)| {
            let (obstacle, since) = observed.obstacle?;
            let limit = if obstacle == Obstacle::OpenTransaction { waits::scaled(BLOCKED_AFTER) } else { STUCK_AFTER };
            let offset = observed.next.0;
            let error = || error_since(since).map(|error| format!(": {error}")).unwrap_or_default();
            (now.duration_since(since) >= limit).then(|| match obstacle {
                Obstacle::SilentLeader => format!("the leader of {name} doesn't answer{}", error()),
                Obstacle::FailingFetch => {
                    format!("{name} has records from offset {offset} on, but fetches return none{}", error())
                }
                Obstacle::OpenTransaction => format!(
                    "a producer's transaction is still open at offset {offset} of {name}, so later records can't be read"
                ),
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The reason after these samples of one partition, which are 10 s apart. `None` stands for a pause.
    fn reason_after(samples: &[Option<(i64, End)>]) -> String {
        let mut progress = FetchProgress::default();
        let mut now = Instant::now();
        for sample in samples {
            now += Duration::from_secs(10);
            let sample = sample.map(|(next, end)| Sample {
                name: PartitionName::new("t", 0),
                next: Offset(next),
                end,
            });
            progress.observe(sample, now);
        }
        progress.wait_reason(now, |_| None).unwrap_or_default()
    }

    fn at(next: i64, stable: i64, written: i64) -> Option<(i64, End)> {
        Some((next, End::At { stable: Offset(stable), written: Offset(written) }))
    }

    #[test]
    fn only_a_partition_that_stays_behind_without_moving_is_stuck() {
        assert_eq!(
            reason_after(&[at(3, 9, 9); 4]),
            "t/0 has records from offset 3 on, but fetches return none"
        );
        assert_eq!(reason_after(&[Some((3, End::NoAnswer)); 4]), "the leader of t/0 doesn't answer");
        assert!(reason_after(&[at(3, 3, 9); 8]).contains("transaction is still open at offset 3 of t/0"));

        assert_eq!(reason_after(&[at(3, 3, 3); 8]), "");
        assert_eq!(reason_after(&[at(3, 3, 9); 4]), "");
        assert_eq!(reason_after(&[at(3, 3, 3), at(3, 3, 3), at(3, 3, 3), at(3, 9, 9)]), "");
        assert_eq!(reason_after(&[at(3, 9, 9), at(3, 9, 9), at(3, 9, 9), at(4, 9, 9)]), "");
        assert_eq!(reason_after(&[at(3, 9, 9), at(3, 9, 9), None, at(3, 9, 9), at(3, 9, 9)]), "");
    }
}
