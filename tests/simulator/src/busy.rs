//! A key whose records arrive faster than its calls end. If it gets a queue in the store, that queue must end.

use keylane_core::Key;
use keylane_core::contract::{Effect, Mode};
use keylane_core::engine::Settings;

use crate::instance::DEFAULT_LIMITS;
use crate::plan::{Upserts, Versions};
use crate::producer::KEYS;
use crate::schedule::Step;
use crate::world::World;

const KEY: &str = KEYS[0];
/// A round has time for one call, and brings this many records.
const RECORDS_PER_ROUND: usize = 3;
const MAX_ROUNDS: usize = 60;

impl World {
    /// Only a key whose records supersede each other can be faster than its calls.
    pub fn may_have_busy_key(&self) -> bool {
        let plan = &self.plan;
        (plan.mode, plan.effect, plan.versions) == (Mode::Latest, Effect::External, Versions::Offsets)
            && plan.upserts == Upserts::Replace
            && !plan.is_quiet
    }

    pub fn check_busy_key(&mut self) -> Result<(), String> {
        self.trace.note("busy key", String::new);
        self.has_busy_key = true;
        // The tiny limits of other instances may allow only one record in a transaction.
        let settings = Settings { callers: 1, ..Settings::external(DEFAULT_LIMITS, &self.plan.contract()) };
        self.instances = vec![self.instance_with(settings)];
        let has_queue =
            |world: &Self| world.store.rows.get(&Key::new(&[KEY])).is_some_and(|row| row.has_queue);

        // The key gets its queue behind a call that has failed, and whose instance has then died.
        self.target.down.insert(KEY);
        self.busy_rounds_until(has_queue, "is down, and gets no queue")?;
        self.target.down.clear();
        self.instances = vec![self.instance_with(settings)];
        // Records arrive during the last seconds of the lease, and from then on.
        let lease_end = self.store.held.values().filter_map(|row| row.columns.due_at).max();
        self.store.now = self.store.now.max(lease_end.unwrap_or(0) - 2_000);
        self.busy_rounds_until(|world| !has_queue(world), "is busy, and its queue never ends")?;
        self.has_busy_key = false;
        Ok(())
    }

    fn busy_rounds_until(&mut self, is_done: impl Fn(&Self) -> bool, error: &str) -> Result<(), String> {
        use Step::*;
        for _ in 0..MAX_ROUNDS {
            self.step(Rejoin, 0)?;
            // A transaction takes three steps, and so does a call.
            let mut parts = [[PollHeldRows; 3], [Worker; 3], [Worker; 3], [Worker; 3], [Caller; 3]].to_vec();
            parts.extend([[Read; 3]; RECORDS_PER_ROUND]);
            self.random.shuffle(&mut parts);
            for part in parts {
                if part[0] == Read {
                    self.send_newest(KEY);
                }
                part.into_iter().try_for_each(|step| self.step(step, 0))?;
                if is_done(self) {
                    return Ok(());
                }
            }
            self.store.now += 400;
        }
        Err(format!("{KEY}: {error}"))
    }
}
