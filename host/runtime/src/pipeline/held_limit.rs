//! `errors.max_held`: stops the pipeline when too many held records need an operator.

use std::time::{Duration, Instant};

use keylane_core::Failure;
use keylane_core::failure::Cause;
use keylane_store::Connection;
use parking_lot::Mutex;

use super::FixedSettings;

/// Other instances hold records too, so an estimate is replaced by the store's count after this time.
const RECOUNT_AFTER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct HeldLimit(Mutex<Option<Estimate>>);

#[derive(Clone, Copy)]
struct Estimate {
    /// The store's last count, plus the records that this instance has held since.
    count: u64,
    counted_at: Instant,
}

impl HeldLimit {
    pub fn add(&self, newly_held: usize) {
        if let Some(estimate) = &mut *self.0.lock() {
            estimate.count += newly_held as u64;
        }
    }

    /// Fails if `max_held` or more records need an operator.
    pub async fn check(
        &self,
        settings: &FixedSettings,
        max_held: u64,
        connection: &mut Connection,
    ) -> Result<(), Failure> {
        let estimate = *self.0.lock();
        if estimate.is_some_and(|estimate| {
            estimate.count < max_held && estimate.counted_at.elapsed() < RECOUNT_AFTER
        }) {
            return Ok(());
        }
        let count = connection.held_rows().count_needing_operator(&settings.name).await?;
        *self.0.lock() = Some(Estimate { count, counted_at: Instant::now() });
        if count >= max_held {
            let cause = Cause::TooManyHeld { pipeline_file: settings.path.clone() };
            return Err(Failure::new(
                cause,
                format!("{count} records are held, and errors.max_held is {max_held}"),
            ));
        }
        Ok(())
    }
}
