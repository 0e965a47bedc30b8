//! Far-too-high versions, and `guard forget`.

use keylane_checker::Event;
use keylane_core::contract::Mode;
use keylane_core::guard::forget::{ForgetRule, WrongVersions};
use keylane_core::record::version::Part;
use keylane_core::{Key, Version};

use crate::producer::KEYS;
use crate::world::World;

/// Every honest number is below this, and every too-high number above it.
pub const HIGHEST_HONEST: u64 = 500;
pub const MAX_JUMP: u64 = 100;

/// The checker's versions are twice the numbers.
fn is_too_high(event: &Event) -> bool {
    event.version > 2 * HIGHEST_HONEST
}

impl World {
    fn has_sent_too_high(&self) -> bool {
        self.plan.has_too_high_versions() && self.topic.events().any(|(event, _)| is_too_high(event))
    }

    fn forget(&mut self) {
        self.trace.note("guard forget", String::new);
        let versions = WrongVersions::Above(Version::from_iter([Part::Integer(HIGHEST_HONEST.into())]));
        let ends = self.topic.partitions.iter().map(|partition| (partition.log.id, partition.end)).collect();
        self.store.forget(ForgetRule { versions, ends }, self.plan.mode);
    }

    /// Only a fence can keep out a request for a version that has been forgotten.
    pub fn may_forget_during_calls(&self) -> bool {
        self.plan.is_fenced && self.has_sent_too_high() && self.is_unlocked()
    }

    /// Forgets the too-high versions while records are pending and requests are under way. Each key must end at its
    /// next record.
    pub fn forget_during_calls_and_check(&mut self) -> Result<(), String> {
        self.trace.count("guard forget during calls");
        self.forget();
        let newest: Vec<Event> = KEYS[..self.plan.keys].iter().map(|key| self.send_newest(key)).collect();
        self.settle()?;
        match newest.iter().find(|event| self.target.fences.last_event(&event.key) != Some(event)) {
            Some(event) => Err(format!("{event} is not in the target after guard forget")),
            None => Ok(()),
        }
    }

    /// Forgets the too-high versions, reads the topic again, and checks that the keys have recovered.
    pub fn forget_and_check(&mut self) -> Result<(), String> {
        if !self.has_sent_too_high() {
            return Ok(());
        }
        self.forget();
        let effect_count = self.target.effects.len();
        self.read_again()?;

        let (before, after) = self.target.effects.split_at(effect_count);
        if let Some(event) = after.iter().find(|event| is_too_high(event)) {
            return Err(format!("{event} took effect although it was forgotten"));
        }
        if self.plan.mode == Mode::Latest {
            return KEYS.iter().try_for_each(|key| self.check_recovered(key));
        }
        // Without receipts, a copy that was sent after the too-high version can't be recognised.
        match after.iter().find(|event| !self.has_pruned && before.contains(event)) {
            Some(event) => Err(format!("{event} took effect again after guard forget")),
            None => Ok(()),
        }
    }

    fn can_be_read(&self, event: &Event) -> bool {
        let mut partitions = self.topic.partitions.iter();
        partitions.any(|partition| {
            partition.events_between(partition.start, partition.end).any(|kept| kept == event)
        })
    }

    /// The key must be at an honest version, and at least at the highest one that was never held.
    fn check_recovered(&self, key: &str) -> Result<(), String> {
        let was_held = |event: &Event| self.store.held.values().any(|row| self.event_of(row) == event);
        let events = self.topic.events().map(|(event, _)| event).filter(|event| event.key == key);
        let wanted = events
            .filter(|event| !is_too_high(event) && !was_held(event) && self.can_be_read(event))
            .map(|event| event.version / 2)
            .max();
        let applied = self.store.rows.get(&Key::new(&[key])).and_then(|row| row.applied.as_ref());
        let reached = applied.and_then(|applied| applied.version.to_string().parse::<u64>().ok());
        if reached < wanted || reached > Some(HIGHEST_HONEST) {
            return Err(format!("{key}: is at {reached:?} after guard forget, and should be at {wanted:?}"));
        }
        Ok(())
    }
}
