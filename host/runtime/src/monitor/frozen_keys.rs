//! Notices keys whose every update is stale, which is what a far-too-high version does to a key.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use keylane_core::guard::{Disposition, Entry};
use keylane_core::{Key, Outcome};
use parking_lot::Mutex;

/// Ordinary disorder makes one or two updates stale, and then a newer one is applied.
pub const STALE_UPDATES_IN_A_ROW: u32 = 3;

/// A key that gets no update for this long is dropped, since it may have moved to another instance.
const REMEMBERED_FOR: Duration = Duration::from_secs(3_600);
const MAX_KEYS: usize = 10_000;

struct Streak {
    stale_updates: u32,
    last_at: Instant,
}

impl Streak {
    fn is_frozen(&self) -> bool {
        self.stale_updates >= STALE_UPDATES_IN_A_ROW && self.last_at.elapsed() < REMEMBERED_FOR
    }
}

#[derive(Default)]
pub struct FrozenKeys(Mutex<HashMap<Key, Streak>>);

impl FrozenKeys {
    /// Takes in a committed transaction. Returns the keys that it has shown to be frozen.
    pub fn observe(
        &self,
        entries: &[Entry],
        dispositions: &[Disposition],
        stale_updates: &[usize],
    ) -> Vec<Key> {
        let mut streaks = self.0.lock();
        if streaks.is_empty() && stale_updates.is_empty() {
            return Vec::new();
        }
        if streaks.len() >= MAX_KEYS {
            streaks.retain(|_, streak| streak.is_frozen());
        }
        let mut is_stale_update = vec![false; entries.len()];
        stale_updates.iter().for_each(|index| is_stale_update[*index] = true);
        let mut frozen = Vec::new();
        for ((entry, disposition), is_stale_update) in entries.iter().zip(dispositions).zip(is_stale_update) {
            let Some(key) = entry.record.lane() else { continue };
            // A duplicate ends a connector's repeat of old changes.
            if matches!(disposition, Disposition::Done(Outcome::Applied | Outcome::Duplicate)) {
                streaks.remove(key);
            } else if is_stale_update && (streaks.len() < MAX_KEYS || streaks.contains_key(key)) {
                let now = Instant::now();
                let streak = streaks.entry(key.clone()).or_insert(Streak { stale_updates: 0, last_at: now });
                *streak = Streak { stale_updates: streak.stale_updates.saturating_add(1), last_at: now };
                frozen.extend((streak.stale_updates == STALE_UPDATES_IN_A_ROW).then(|| key.clone()));
            }
        }
        frozen.retain(|key| streaks.get(key).is_some_and(Streak::is_frozen));
        frozen
    }

    pub fn count(&self) -> usize {
        self.0.lock().values().filter(|streak| streak.is_frozen()).count()
    }
}
