//! The circuit breaker of an external plugin: tells a target that is down from keys that are bad.
//!
//! ```text
//! Closed ── calls of several keys fail, and none succeeds ──▶ Open ── a probe fails too ──▶ Open, with an outage
//!    ▲                                                          │                                  │
//!    └───────────────────────── the target answers any call ────┴──────────────────────────────────┘
//! ```
//!
//! While the breaker is open, only probes are sent. A probe is an ordinary call of one key. The probes come from
//! different parts of the backlog, so that neither one bad key nor a long run of them can keep the breaker open.
//!
//! A few keys make too few calls to need a breaker. If nothing else happens but their failures, that is a *stall*,
//! which is only reported.

#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::time::Duration;

use super::retry_state::MAX_DELAY_IN_MEMORY;
use crate::failure::{Action, Cause, backoff};
use crate::guard::LaneId;
use crate::{Failure, Key};

/// The breaker opens when this many keys have begun to fail since the target last answered.
const NEWLY_FAILING_KEYS: usize = 8;

/// The same limit for a target that has never answered, which probably has a wrong URL or is down.
const NEWLY_FAILING_KEYS_AT_START: usize = 2;

/// The same limit for all failing keys. It is high because bad keys keep failing while a healthy pipeline is idle.
const FAILING_KEYS: usize = 128;

/// If the breaker opens again before the target has given this many answers, it was opened by a long run of bad keys.
const ANSWERS_OF_A_RECOVERY: u32 = 8;

/// Each such false alarm multiplies the limits on failing keys by 4, so that a long run costs only a few of them.
const MAX_FALSE_ALARMS: u32 = 4;

/// One probe of each kind. The interval between probes doubles with each round.
const PROBES_PER_ROUND: u32 = 4;

/// The longest time between two probes, unless the target asks for more.
const MAX_PROBE_INTERVAL: Duration = Duration::from_secs(2);

/// How long every call must have failed before that is a stall.
const STALLED_AFTER: Duration = Duration::from_secs(10);

/// A streak is forgotten after this long with no failure, as when its records were skipped.
const STREAK_EXPIRES_AFTER: Duration = Duration::from_secs(120);

/// Above this many, the keys that are known to be bad are learned again.
const MAX_BAD_KEYS: usize = 4_096;

/// Multiples of this number, modulo 1, spread evenly between 0 and 1.
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;

#[derive(Debug, Default)]
pub(super) struct CircuitBreaker {
    has_had_an_answer: bool,
    /// How often the breaker has closed since the target last gave [`ANSWERS_OF_A_RECOVERY`] answers in between.
    false_alarms: u32,
    answers_since_closing: u32,
    /// How many lanes have been chosen as probes. It goes on counting, so that each outage probes other places.
    choices: u32,
    /// The keys that were failing when the target answered another key. Their failures don't show a stall.
    bad_keys: HashSet<Key>,
    streak: Option<Streak>,
    /// `None` while the breaker is closed.
    probing: Option<Probing>,
}

/// The calls that have failed since the target last answered. The sets stop growing when the breaker opens.
#[derive(Debug)]
struct Streak {
    since: Duration,
    last_at: Duration,
    keys: HashSet<Key>,
    new_keys: HashSet<Key>,
}

#[derive(Debug)]
struct Probing {
    next_at: Duration,
    /// The lane that was chosen for the next probe, until its call starts or it turns out to need none.
    chosen: Option<LaneId>,
    sent: u32,
    outage: Option<Failure>,
}

/// Which lane the next probe is taken from, if there is a lane of that kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ProbeChoice {
    /// The ready lane at this position, from 0 for the oldest to 1 for the newest.
    Ready(f64),
    /// The lane whose retry delay ended first.
    Retry,
}

/// A call in which no record got an answer.
pub(super) struct FailedCall<'a> {
    /// Of the first record. A call counts once, because one bad record may fail all others in it.
    pub key: &'a Key,
    pub failure: &'a Failure,
    pub is_repeat: bool,
    pub is_probe: bool,
}

/// What the calls have shown.
impl CircuitBreaker {
    /// The target has accepted or refused a record in the call of these `keys`.
    pub fn note_answer<'k>(&mut self, keys: impl Iterator<Item = &'k Key>) {
        if let Some(streak) = self.streak.take() {
            if self.bad_keys.len() > MAX_BAD_KEYS {
                self.bad_keys.clear();
            }
            self.bad_keys.extend(streak.keys);
        }
        for key in keys {
            self.bad_keys.remove(key);
        }
        self.has_had_an_answer = true;
        if self.is_open() {
            self.false_alarms = (self.false_alarms + 1).min(MAX_FALSE_ALARMS);
            self.answers_since_closing = 0;
        }
        self.answers_since_closing = self.answers_since_closing.saturating_add(1);
        if self.answers_since_closing >= ANSWERS_OF_A_RECOVERY {
            self.false_alarms = 0;
        }
        self.close();
    }

    pub fn close(&mut self) {
        self.streak = None;
        self.probing = None;
    }

    pub fn note_failure(&mut self, call: FailedCall<'_>, now: Duration) {
        if self.probing.is_none() && self.add_to_streak(&call, now) {
            let next_at = now + backoff(1);
            self.choices =
                self.choices.wrapping_sub(self.choices % PROBES_PER_ROUND).wrapping_add(PROBES_PER_ROUND);
            self.probing = Some(Probing { next_at, chosen: None, sent: 0, outage: None });
        }
        let failure = call.failure;
        let Some(probing) = &mut self.probing else { return };
        let asked_delay = match failure.action() {
            Action::RetryKey { after } => after,
            _ => None,
        };
        if let Some(delay) = asked_delay {
            probing.next_at = probing.next_at.max(now + delay.min(MAX_DELAY_IN_MEMORY));
        }
        // Failures may arrive sooner than answers, so the failures that opened the breaker don't prove an outage.
        if call.is_probe || asked_delay.is_some() {
            probing.outage = Some(of_every_call(failure));
        }
    }

    /// Returns whether the streak is now long enough to open the breaker.
    fn add_to_streak(&mut self, call: &FailedCall<'_>, now: Duration) -> bool {
        self.streak.take_if(|streak| now > streak.last_at + STREAK_EXPIRES_AFTER);
        let streak = self.streak.get_or_insert_with(|| Streak {
            since: now,
            last_at: now,
            keys: HashSet::new(),
            new_keys: HashSet::new(),
        });
        streak.last_at = now;
        streak.keys.insert(call.key.clone());
        // After a restart with the same wrong URL, the first calls are all repeats.
        let suggests_wrong_url = !self.has_had_an_answer && call.failure.cause == Cause::HttpNotFound;
        if !call.is_repeat || suggests_wrong_url {
            streak.new_keys.insert(call.key.clone());
        }
        let max_new_keys =
            if self.has_had_an_answer { NEWLY_FAILING_KEYS } else { NEWLY_FAILING_KEYS_AT_START };
        let factor = 4_usize.pow(self.false_alarms);
        streak.new_keys.len() >= factor * max_new_keys || streak.keys.len() >= factor * FAILING_KEYS
    }

    pub fn is_open(&self) -> bool {
        self.probing.is_some()
    }

    pub fn outage(&self) -> Option<&Failure> {
        self.probing.as_ref()?.outage.as_ref()
    }

    /// What the pipeline waits for, if the breaker is closed and `failure` is the latest of a stall.
    pub fn stall(&self, failure: &Failure, now: Duration) -> Option<Failure> {
        let streak =
            self.streak.as_ref().filter(|streak| !self.is_open() && now >= streak.since + STALLED_AFTER)?;
        streak.keys.difference(&self.bad_keys).nth(1).map(|_| of_every_call(failure))
    }

    /// Since when every call has failed.
    pub fn failing_since(&self) -> Option<Duration> {
        self.streak.as_ref().map(|streak| streak.since)
    }
}

/// Which calls may start.
impl CircuitBreaker {
    /// When a lane may next be taken for a call. `None` while a probe is being prepared.
    pub fn next_call_at(&self) -> Option<Duration> {
        match &self.probing {
            None => Some(Duration::ZERO),
            Some(probing) => probing.chosen.is_none().then_some(probing.next_at),
        }
    }

    /// `None` if no probe is due. The newest lane has the first turn, so that new records wait least for old failures.
    pub fn due_probe(&self, now: Duration) -> Option<ProbeChoice> {
        self.probing.as_ref().filter(|probing| probing.chosen.is_none() && now >= probing.next_at)?;
        Some(match self.choices % PROBES_PER_ROUND {
            0 => ProbeChoice::Ready(1.0),
            1 | 2 => ProbeChoice::Ready((f64::from(self.choices) * GOLDEN_RATIO).fract()),
            _ => ProbeChoice::Retry,
        })
    }

    pub fn choose_probe(&mut self, lane: LaneId) {
        if let Some(probing) = &mut self.probing {
            probing.chosen = Some(lane);
            self.choices = self.choices.wrapping_add(1);
        }
    }

    pub fn chosen_probe(&self) -> Option<&LaneId> {
        self.probing.as_ref()?.chosen.as_ref()
    }

    /// The chosen lane makes no call, for example because its record was a duplicate. Another lane can go at once.
    pub fn cancel_probe(&mut self) {
        if let Some(probing) = &mut self.probing {
            probing.chosen = None;
        }
    }

    pub fn start_probe(&mut self, now: Duration) {
        if let Some(probing) = &mut self.probing {
            probing.chosen = None;
            probing.sent = probing.sent.saturating_add(1);
            let interval = backoff(1 + probing.sent / PROBES_PER_ROUND).min(MAX_PROBE_INTERVAL);
            probing.next_at = probing.next_at.max(now + interval);
        }
    }
}

fn of_every_call(failure: &Failure) -> Failure {
    Failure::new(failure.cause.clone(), format!("every call is failing: {}", failure.message))
}
