//! A fenced target, the other writers that raise its numbers, and the guard reset that its fences must survive.

use std::collections::BTreeMap;
use std::time::Duration;

use keylane_checker::Event;
use keylane_core::guard::memory::Store;
use keylane_core::guard::{CLAIM_FRESH_FOR, Fence};
use keylane_core::{Cause, Failure};

use crate::plan::{CALL_TIMEOUT, pick};
use crate::producer::KEYS;
use crate::target::Request;
use crate::world::World;

/// How long the target remembers a delete.
const WINDOW: Duration = CALL_TIMEOUT.saturating_mul(2);

/// A request that takes longer than this may revive a deleted key. That is a stated limit of fences.
const MAX_FLIGHT: Duration = WINDOW.saturating_sub(CLAIM_FRESH_FOR);

#[derive(Default)]
pub struct Fences {
    /// How many guard resets there have been.
    pub epoch: u32,
    keys: BTreeMap<String, FencedKey>,
    highest_sent: Option<Fence>,
    highest_of_old_epochs: Option<Fence>,
    /// The highest fence with which each event was rejected.
    rejected: BTreeMap<Event, Fence>,
}

#[derive(Default)]
struct FencedKey {
    number: u64,
    deleted_at: Option<Duration>,
    /// The last request that was accepted.
    last: Option<Request>,
}

impl Fences {
    pub fn last_event(&self, key: &str) -> Option<&Event> {
        Some(&self.keys.get(key)?.last.as_ref()?.event)
    }

    /// The target loses all that it has.
    pub fn clear(&mut self) {
        self.keys.clear();
    }
}

impl World {
    /// The target refuses a lower number than it has, and accepts an equal one. It ignores tokens.
    pub fn receive_fenced(&mut self, request: Request) -> Result<(), Failure> {
        let now = self.now();
        let Fence(fence) = request.fence.expect("a fenced plugin's record has a fence");
        let event = &request.event;
        let key = self.target.fences.keys.entry(event.key.clone()).or_default();
        let is_forgotten = key.deleted_at.is_some_and(|deleted_at| now > deleted_at + WINDOW);
        if is_forgotten && now > request.started_at + MAX_FLIGHT {
            self.trace.note("request too late", || event.to_string());
            return Err(Failure::new(Cause::PluginTimedOut, "timed out"));
        }
        if is_forgotten {
            self.trace.count("delete forgotten");
        } else if fence < key.number {
            let what = match &key.last {
                Some(last) if last.epoch > request.epoch => "refused after a reset",
                Some(last) if last.event.version > event.version && key.deleted_at.is_some() => {
                    "refused after a delete"
                }
                Some(last) if last.event.version > event.version => "refused after a newer",
                _ => "fence refused",
            };
            self.trace.note(what, || format!("{event} with fence {fence}, below {}", key.number));
            return Err(Failure::new(Cause::FenceRefused { found: key.number }, "refused"));
        }
        key.number = fence;
        key.deleted_at = request.document.is_empty().then_some(now);
        let last = key.last.replace(request.clone());
        self.note_accepted(&request, last);
        self.target.documents.insert(request.event.key, request.document);
        Ok(())
    }

    /// Adds the request to the history, unless it only repeats an effect. `last` is its key's request before it.
    fn note_accepted(&mut self, request: &Request, last: Option<Request>) {
        let event = &request.event;
        if last.as_ref().is_some_and(|last| last.epoch > request.epoch) {
            return self.violate(format!("{event} is accepted after a record of a later epoch"));
        }
        // The history starts again at a guard reset.
        if request.epoch < self.target.fences.epoch {
            return;
        }
        if self.target.fences.rejected.get(event).copied() >= request.fence {
            // The other stated limit: the rejection may be the answer that counts, and the key can then step back.
            self.trace.note("rejected, then accepted", || event.to_string());
            self.forced.insert(event.clone());
            self.excused.insert(event.clone());
        }
        let last = last.filter(|last| last.epoch == request.epoch).map(|last| last.event);
        let undoes_forced = request.is_replay && last.as_ref().is_some_and(|last| self.forced.contains(last));
        let may_come_again = undoes_forced || self.forced.contains(event);
        if last.as_ref() == Some(event) || (may_come_again && self.target.effects.contains(event)) {
            let what = if request.is_replay { "replay accepted" } else { "fenced repeat accepted" };
            self.trace.note(what, || event.to_string());
        } else {
            if self.forced.contains(event) {
                self.trace.count("fenced effect out of order");
            }
            self.take_effect(event.clone());
        }
    }

    /// A request of an old epoch may arrive at any time, so every fence must be above those.
    pub fn check_fence(&mut self, Request { event, fence, .. }: &Request) {
        let fences = &mut self.target.fences;
        fences.highest_sent = fences.highest_sent.max(*fence);
        if fence.is_some() && *fence <= fences.highest_of_old_epochs {
            self.violate(format!("{event} is sent with a fence that an earlier epoch has passed"));
        }
    }

    pub fn note_failed_request(&mut self, Request { event, fence, .. }: &Request) {
        if let Some(fence) = fence.filter(|_| self.target.poison.contains(event) && !self.target.is_fixed) {
            let highest = self.target.fences.rejected.entry(event.clone()).or_default();
            *highest = fence.max(*highest);
        }
    }

    /// Another writer raises a key's number and keeps its content, as `_update_by_query` does.
    pub fn raise_number(&mut self) {
        let name = KEYS[self.random.usize(..self.plan.keys)];
        let key = self.target.fences.keys.entry(name.to_owned()).or_default();
        if key.deleted_at.is_none() {
            key.number += pick(&mut self.random, &[1, 2, 1 << 20, 1 << 40]);
            self.trace.note("number raised", || format!("{name}: to {}", key.number));
        }
    }

    /// `rebuild`: a new epoch reads the whole topic, while requests of the old one are still under way.
    pub fn reset_guard(&mut self) {
        if !self.is_unlocked() || self.random.u8(..4) > 0 {
            return;
        }
        self.trace.note("guard reset", String::new);
        self.stop_replay();
        (0..self.instances.len()).for_each(|at| self.crash(at));
        let fences = self.store.rows.values().filter_map(|row| row.fence);
        let fence_floor = fences.fold(self.store.fence_floor, Fence::max);
        let now = self.store.now;
        self.store = Store::default();
        self.store.now = now;
        self.store.fence_floor = fence_floor;
        self.rewind();
        self.target.fences.epoch += 1;
        self.target.fences.highest_of_old_epochs = self.target.fences.highest_sent;
        self.forget_history();
    }
}
