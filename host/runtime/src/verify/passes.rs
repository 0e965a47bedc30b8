//! One pass over keys: reads their records back, cuts them into batches, and isolates a key that fails.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use keylane_core::failure::{Action, backoff};
use keylane_core::guard::{Entry, history};
use keylane_core::{Failure, Key, Record};

use super::check::{Attempt, Checker, Pass};
use super::recorder::blames_record;
use super::report::Finding;
use super::spill::{Place, Spill};
use crate::decoding::Decoding;
use crate::progress::{Progress, progress_bar};

const MAX_QUICK_KEYS: usize = 1_024;

/// A running pipeline may have to wait for a batch that is locked.
const MAX_LOCKED_KEYS: usize = 128;

/// A batch takes no more keys once its records cost this much.
const MAX_BATCH_BYTES: usize = 8 << 20;

/// When the records of one key cost more, they are condensed to half of this.
const MAX_KEY_BYTES: usize = 16 << 20;

/// The limit on the decoded messages that are kept because they have several records.
const MAX_CACHED_BYTES: usize = 16 << 20;

/// The command fails after this many consecutive retries of one transaction.
const MAX_RETRIES: u32 = 8;

/// Gives `each` one finding for each key of `pass`. `total` is the number of records in a quick pass, and otherwise
/// the number of keys.
pub(super) async fn run(
    checker: &mut Checker,
    spill: &Spill,
    pass: Pass,
    total: u64,
    mut each: impl FnMut(Finding) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let (title, verb, max_keys) = match pass {
        Pass::Quick => ("comparing", "compared", MAX_QUICK_KEYS),
        Pass::Locked => ("checking", "checked", MAX_LOCKED_KEYS),
        Pass::Repair => ("repairing", "went through", MAX_LOCKED_KEYS),
    };
    let bar = progress_bar(title);
    bar.set_length(total);
    let mut progress = Progress::new(verb, "keys");
    let mut reader = Reader { spill, decoding: checker.decoding(), cache: HashMap::new(), cached_bytes: 0 };
    let mut selection = spill.select(pass)?;
    let mut places = selection.places()?;
    let mut batch = Batch::default();
    loop {
        let record = match places.next().transpose()? {
            Some(place) => match reader.record(place).await? {
                Some(record) => Some(record),
                None => continue,
            },
            None => None,
        };
        let is_full = batch.keys >= max_keys || batch.bytes >= MAX_BATCH_BYTES;
        if record.as_ref().is_none_or(|record| is_full && batch.starts_key(record)) {
            let batch = std::mem::take(&mut batch);
            check_batch(checker, &batch, pass).await?.into_iter().try_for_each(&mut each)?;
            progress.add(batch.keys as u64);
            bar.inc(if pass == Pass::Quick { batch.records } else { batch.keys as u64 });
        }
        let Some(record) = record else { break };
        batch.push(record);
        if batch.last_key_bytes > MAX_KEY_BYTES {
            batch.condense_last_key(checker).await?;
        }
    }
    bar.finish_and_clear();
    Ok(())
}

/// A batch that fails is cut in two, until the key that causes the failure is alone.
async fn check_batch(checker: &mut Checker, batch: &Batch, pass: Pass) -> Result<Vec<Finding>, Failure> {
    let mut findings = Vec::new();
    let mut parts = vec![(batch.entries.as_slice(), Attempt::First)];
    while let Some((entries, attempt)) = parts.pop().filter(|(entries, _)| !entries.is_empty()) {
        let checked = patiently(async || checker.check(entries, &batch.condensed, pass, attempt).await).await;
        let failure = match checked {
            Ok(found) => {
                findings.extend(found);
                continue;
            }
            Err(failure) => failure,
        };
        let is_row_locked = pass == Pass::Repair && matches!(failure.action(), Action::RetryKey { .. });
        if !blames_record(&failure) && !is_row_locked {
            return Err(failure);
        }
        let keys: Vec<&[Entry]> = entries.chunk_by(|a, b| a.record.lane() == b.record.lane()).collect();
        if pass != Pass::Quick && keys.len() > 1 {
            let middle: usize = keys[..keys.len() / 2].iter().map(|key| key.len()).sum();
            parts.extend([(&entries[middle..], attempt), (&entries[..middle], attempt)]);
        } else if pass != Pass::Quick && attempt == Attempt::First && !is_row_locked {
            parts.push((entries, Attempt::Second));
        } else {
            findings.extend(
                keys.iter().filter_map(|key| Some(Finding::refused(key[0].record.lane()?, &failure))),
            );
        }
    }
    Ok(findings)
}

async fn patiently<T>(mut transaction: impl AsyncFnMut() -> Result<T, Failure>) -> Result<T, Failure> {
    let mut retries = 0;
    loop {
        match transaction().await {
            Err(failure) if failure.is_transient() && retries < MAX_RETRIES => {
                retries += 1;
                tracing::debug!("trying again: {failure}");
                tokio::time::sleep(backoff(retries)).await;
            }
            result => return result,
        }
    }
}

#[derive(Default)]
struct Batch {
    entries: Vec<Entry>,
    condensed: HashSet<Key>,
    keys: usize,
    /// How many records were read, including those that were condensed away.
    records: u64,
    bytes: usize,
    last_key_start: usize,
    last_key_bytes: usize,
}

impl Batch {
    fn starts_key(&self, record: &Record) -> bool {
        self.entries.last().is_none_or(|last| last.record.lane() != record.lane())
    }

    fn push(&mut self, record: Record) {
        if self.starts_key(&record) {
            self.keys += 1;
            self.last_key_start = self.entries.len();
            self.last_key_bytes = 0;
        }
        let entry = history::entry(record);
        self.records += 1;
        self.bytes += history::cost(&entry);
        self.last_key_bytes += history::cost(&entry);
        self.entries.push(entry);
    }

    async fn condense_last_key(&mut self, checker: &mut Checker) -> Result<(), Failure> {
        let mut entries = self.entries.split_off(self.last_key_start);
        let snapshot = patiently(async || checker.snapshot(&entries).await).await?;
        let before = entries.len();
        history::condense(&mut entries, &snapshot, checker.rules(), MAX_KEY_BYTES / 2);
        if entries.len() < before {
            self.condensed.extend(entries.first().and_then(|entry| entry.record.lane()).cloned());
        }
        self.last_key_bytes = entries.iter().map(history::cost).sum();
        self.entries.append(&mut entries);
        Ok(())
    }
}

/// Decodes the saved messages again.
struct Reader<'a> {
    spill: &'a Spill,
    decoding: Arc<Decoding>,
    cache: HashMap<i64, Vec<Record>>,
    cached_bytes: usize,
}

impl Reader<'_> {
    async fn record(&mut self, place: Place) -> Result<Option<Record>, Failure> {
        let find = |records: &[Record]| records.iter().find(|record| record.index == place.index).cloned();
        if let Some(records) = self.cache.get(&place.message) {
            return Ok(find(records));
        }
        let message = self.spill.message(place.message)?;
        let records = self.decoding.decode(&message).await?;
        let record = find(&records);
        if records.len() > 1 {
            if self.cached_bytes > MAX_CACHED_BYTES {
                self.cache.clear();
                self.cached_bytes = 0;
            }
            // The records have a decoded copy of the message between them, and about as much again each.
            self.cached_bytes += 2 * message.size() + records.len() * 2 * size_of::<Record>();
            self.cache.insert(place.message, records);
        }
        Ok(record)
    }
}
