//! Seeded random scripts, for checking that a SQL store behaves like the in-memory store.
//!
//! A test runs each [`Step`] on both stores and compares them. Steps refer to held rows by [`RecordAddress`],
//! because each store has its own row IDs.

use std::time::Duration;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::held::{Owner, Reason, RecordAddress, RowId};
use super::memory::Store;
use super::operator::{OperatorCommand, RowChange, SelectedRow};
use super::{Claim, Disposition, Entry, Fence, LastAttempt, OnConflict, Origin, Positions, Rules, judge};
use crate::contract::{Declaration, Effect, Mode};
use crate::fixtures::{entry, identify, message};
use crate::{Contract, LogId, Message, Offset};

const STEPS: usize = 80;

/// The length of a lease, and of a retry delay.
const DELAY: Duration = Duration::from_secs(60 * 60);
const CLOCK_STEP: Duration = Duration::from_secs(25 * 60);

const PARTITIONS: usize = 2;

pub struct Script {
    pub contract: Contract,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub enum Step {
    /// Read a snapshot, judge the batch, and save the writes.
    Judge(Batch),
    /// Make an operator's change to open rows that all have `reason`.
    RowChange {
        change: RowChange,
        reason: Reason,
        rows: Vec<RecordAddress>,
    },
    /// Read the due rows. This changes nothing.
    Poll,
    /// Prune all receipts, except receipts of event IDs.
    Prune,
    AdvanceClock(Duration),
}

/// The entries of one transaction.
#[derive(Clone, Debug)]
pub struct Batch {
    pub rules: Rules,
    /// In a fixed order, so that a script is always printed in the same way.
    positions: Vec<(LogId, Offset)>,
    /// With the row IDs of the store that the script was generated on.
    entries: Vec<Entry>,
}

impl Batch {
    /// For the snapshot.
    pub fn positions(&self) -> Positions {
        self.positions.iter().copied().collect()
    }

    /// The entries for a store in which `row_at` finds the rows. For a deleted row, it may return any unused ID.
    pub fn entries(&self, mut row_at: impl FnMut(&RecordAddress) -> RowId) -> Vec<Entry> {
        let mut entries = self.entries.clone();
        for entry in entries.iter_mut().filter(|entry| entry.held_row().is_some()) {
            entry.origin = Origin::Held(row_at(&RecordAddress::of(&entry.record)));
        }
        entries
    }
}

impl Store {
    /// Runs one step. Only [`Step::Judge`] returns any dispositions.
    pub fn run(&mut self, step: &Step) -> Vec<Disposition> {
        match step {
            Step::Judge(batch) => {
                let entries = batch.entries(|address| self.row_at(address).unwrap_or_default());
                self.positions = batch.positions();
                let judgement = judge(&entries, self.snapshot(&entries, batch.rules.mode), &batch.rules);
                self.write(judgement.writes);
                return judgement.dispositions;
            }
            Step::RowChange { change, reason, rows } => {
                self.change_rows_where(*reason, |row| rows.contains(&row.address), *change);
            }
            Step::Poll => {}
            Step::Prune => self.prune(),
            Step::AdvanceClock(time) => self.now += time.as_millis() as i64,
        }
        Vec::new()
    }
}

impl Script {
    /// Any six consecutive seeds cover each mode with each effect. Any twelve also cover event IDs and a fenced plugin.
    pub fn random(seed: u64) -> Self {
        let mode = [Mode::Latest, Mode::Every, Mode::Sequence][(seed % 3) as usize];
        let effect = [Effect::Transactional, Effect::External][(seed % 2) as usize];
        let id = (mode == Mode::Every && seed % 12 >= 6).then(|| "value.id".into());
        let is_fenced = mode == Mode::Latest && effect == Effect::External && seed % 12 >= 6;
        let declaration =
            Declaration { mode, effect, id, is_fenced, ..Declaration::new(&["key"], &["value.v"]) };
        let mut generator = Generator {
            random: TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_be_bytes().repeat(4)),
            contract: Contract::new(declaration).expect("the declaration is valid"),
            store: Store::default(),
            topic: Vec::new(),
            calls: Vec::new(),
        };
        let steps = (0..STEPS).map(|_| generator.next_step()).collect();
        Self { contract: generator.contract, steps }
    }
}

/// Runs each step as it is generated, so that the next step can refer to rows and claims that exist.
struct Generator {
    random: TestRng,
    contract: Contract,
    store: Store,
    topic: Vec<Message>,
    /// Claimed entries that have no answer yet, each with its owner's rules.
    calls: Vec<(Rules, Entry)>,
}

impl Generator {
    fn below(&mut self, bound: usize) -> usize {
        self.random.random_range(0..bound)
    }

    fn next_step(&mut self) -> Step {
        let step = match self.below(20) {
            0..=4 => self.answer_call(),
            5..=9 => self.judge_due_rows(),
            10..=12 => self.operator_step(),
            13 => Some(Step::Poll),
            14 => Some(Step::AdvanceClock(CLOCK_STEP * (1 + self.below(3) as u32))),
            15 if self.below(2) == 0 => Some(Step::Prune),
            16 => self.take_over(),
            _ => None,
        };
        let step = step.unwrap_or_else(|| self.read_topic());
        let dispositions = self.store.run(&step);
        if let Step::Judge(batch) = &step {
            for (entry, disposition) in batch.entries.iter().zip(dispositions) {
                if let Disposition::Claimed(admission) = disposition {
                    self.calls.push((batch.rules, Claim::new(entry.clone(), *admission).entry));
                }
            }
        }
        step
    }

    /// New messages, and sometimes a redelivered one before them.
    fn read_topic(&mut self) -> Step {
        let start = self.topic.len();
        for _ in 0..=self.below(4) {
            let message = self.new_message();
            self.topic.push(message);
        }
        let redelivered = Some(self.below(3 * start + 1)).filter(|index| *index < start);
        let indexes = redelivered.into_iter().chain(start..self.topic.len());
        let entries = indexes.map(|index| entry(identify(&self.contract, self.topic[index].clone())));
        self.batch_of(entries.collect())
    }

    /// Versions rise slowly and with much noise, which gives repeats, conflicts, gaps and late records.
    fn new_message(&mut self) -> Message {
        let offset = self.topic.len();
        let version = 1 + offset / 12 + self.below(4);
        let content = self.below(5) / 4;
        let value = match self.below(16) {
            0 => None,
            1 => Some("{}".to_owned()),
            _ => Some(format!(r#"{{"v":{version},"id":"{version}-{content}"}}"#)),
        };
        let key = Some(["a", "b", "c"][self.below(3)].into());
        Message {
            key,
            ..message(self.below(PARTITIONS) as i32, offset as i64, offset as i64 / 2, value.as_deref())
        }
    }

    fn judge_due_rows(&mut self) -> Option<Step> {
        let with_queued = self.below(2) == 0;
        let rows = self.store.due_rows(with_queued).into_iter().take(1 + self.below(12));
        let entries: Vec<Entry> = rows
            .map(|due| {
                let origin = Origin::Held(due.row);
                Entry::new(due.into_record(|message| vec![identify(&self.contract, message)]), origin)
            })
            .collect();
        (!entries.is_empty()).then(|| self.batch_of(entries))
    }

    /// A batch for one of two instances. With a transactional plugin, some entries have already failed.
    fn batch_of(&mut self, mut entries: Vec<Entry>) -> Step {
        let owner = Owner(1 + self.below(2) as i64);
        if self.contract.effect == Effect::Transactional {
            entries.iter_mut().for_each(|entry| entry.last_attempt = self.failure().map(Box::new));
        }
        let max_version_jump = (owner == Owner(2)).then_some(2);
        let rules = Rules { max_version_jump, ..Rules::new(&self.contract, OnConflict::Hold, owner, DELAY) };
        self.judge(rules, entries)
    }

    /// Each partition is unread, or committed to its end, or no longer read. So pending records are often lost.
    fn judge(&mut self, rules: Rules, entries: Vec<Entry>) -> Step {
        let end = Offset(self.topic.len() as i64);
        let position = |partition| {
            let offset = [Some(Offset(0)), Some(end), Some(end), None][self.below(4)];
            Some((message(partition, 0, 0, None).log.id, offset?))
        };
        let positions = (0..PARTITIONS as i32).filter_map(position).collect();
        Step::Judge(Batch { rules, positions, entries })
    }

    /// An instance reads a record whose call has no answer, or looks whether that record is lost.
    fn take_over(&mut self) -> Option<Step> {
        let index = self.below(self.calls.len().max(1));
        let record = self.calls.get(index)?.1.record.clone();
        let probe =
            record.lane().and_then(|key| Some(self.store.rows.get(key)?.pending.as_ref()?.probe(key)));
        let entry = probe.filter(|_| self.below(2) == 0).unwrap_or_else(|| entry(record));
        Some(self.batch_of(vec![entry]))
    }

    fn answer_call(&mut self) -> Option<Step> {
        if self.calls.is_empty() {
            return None;
        }
        let index = self.below(self.calls.len());
        let (rules, mut entry) = self.calls.swap_remove(index);
        match (self.below(8), entry.fence) {
            (0 | 1, Some(Fence(sent))) => entry.refused = Some(Fence(sent + 1_000)),
            _ => entry.last_attempt = Some(Box::new(self.failure().unwrap_or(LastAttempt::Done))),
        }
        Some(self.judge(rules, vec![entry]))
    }

    fn failure(&mut self) -> Option<LastAttempt> {
        match self.below(12) {
            0 | 1 => Some(LastAttempt::Rejected("rejected".into())),
            2 => Some(LastAttempt::MoveToStore { error: "unavailable".into(), delay: DELAY }),
            _ => None,
        }
    }

    /// A change that the commands allow, to one open row or to all rows of its key and reason.
    fn operator_step(&mut self) -> Option<Step> {
        let index = self.below(self.store.open().count().max(1));
        let chosen = self.store.open().nth(index)?.clone();
        let reason = chosen.columns.reason;
        let selected = SelectedRow { reason, orphaned: false, by_reason: true, is_retried_call: false };
        let commands = [
            OperatorCommand::Retry { force: true },
            OperatorCommand::Skip { gap: true },
            OperatorCommand::Skip { gap: false },
        ];
        let changes: Vec<RowChange> =
            commands.iter().filter_map(|command| command.change_for(selected).ok()).collect();
        let change = changes[self.below(changes.len())];
        let is_alone = self.below(2) == 0;
        let rows = self.store.open().filter(|row| {
            row.columns.reason == reason
                && if is_alone { row.address == chosen.address } else { row.key == chosen.key }
        });
        Some(Step::RowChange { change, reason, rows: rows.map(|row| row.address.clone()).collect() })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::guard::held::{HeldRecord, Request, State};

    #[test]
    fn the_scripts_reach_every_state_reason_and_request_and_store_only_valid_columns() {
        let mut states = HashSet::new();
        let mut reasons = HashSet::new();
        let mut requests = HashSet::new();
        for seed in 0..24 {
            let mut store = Store::default();
            for step in Script::random(seed).steps {
                store.run(&step);
                for columns in store.held.values().map(|row| &row.columns) {
                    assert_eq!(HeldRecord::from_columns(columns).into_columns(), *columns, "seed {seed}");
                    states.insert((columns.state, columns.queue_position.is_some()));
                    reasons.insert(columns.reason);
                    requests.extend(columns.request);
                }
            }
        }
        let queued = [State::Open, State::Claimed, State::Skipped].map(|state| (state, true));
        let unqueued = [State::Open, State::Released, State::Skipped].map(|state| (state, false));
        assert_eq!(states, queued.into_iter().chain(unqueued).collect());
        assert_eq!(reasons, Reason::ALL.iter().copied().collect());
        assert_eq!(requests, [Request::Retry, Request::Force, Request::Gap].into());
    }

    /// The stores' tests use these seeds.
    #[test]
    fn the_fenced_scripts_have_pending_records_refusals_and_lost_records() {
        let mut seen = HashSet::new();
        for seed in [9, 21] {
            let mut store = Store::default();
            for step in Script::random(seed).steps {
                store.run(&step);
                if let Step::Judge(batch) = &step {
                    seen.extend(batch.entries.iter().filter_map(|entry| entry.refused.map(|_| "refusal")));
                }
                for row in store.rows.values() {
                    seen.extend(row.pending.as_ref().and(row.fence).map(|_| "pending"));
                    seen.extend(row.has_lost.then_some("lost"));
                }
            }
        }
        assert_eq!(seen, ["pending", "refusal", "lost"].into());
    }

    #[test]
    fn a_seed_always_gives_the_same_script() {
        let steps = |seed| format!("{:?}", Script::random(seed).steps);
        assert_eq!(steps(1), steps(1));
        assert_ne!(steps(1), steps(13));
    }
}
