//! Tells the operator of held records, and stops the pipeline when too many are waiting.

use std::time::{Duration, Instant};

use keylane_config::Config;
use keylane_core::guard::HeldNotice;
use keylane_core::guard::held::Reason;
use keylane_core::text::quote;
use keylane_core::{Cause, Failure};
use keylane_store::Connection;
use parking_lot::Mutex;

use crate::warnings::Warnings;

/// Other instances hold records too, so the estimate is replaced by a count this often.
const RECOUNT_AFTER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct HeldWatch {
    /// The last count plus what this instance has held since, and when that count was made.
    estimate: Mutex<Option<(u64, Instant)>>,
    warnings: Warnings,
}

impl HeldWatch {
    /// After their transaction has committed. It logs the first of each reason, after the words `as_what`.
    pub fn note(&self, notices: &[HeldNotice], as_what: &str) {
        for reason in Reason::ALL {
            let mut alike = notices.iter().filter(|notice| notice.reason == *reason);
            let Some(HeldNotice { record, key, error, .. }) = alike.next() else { continue };
            let key =
                key.as_ref().map(|key| format!(", key {}", quote(&key.to_string()))).unwrap_or_default();
            let more = Some(alike.count())
                .filter(|more| *more > 0)
                .map(|more| format!(" (and {more} more)"))
                .unwrap_or_default();
            let (log, offset) = (&record.message.log, record.message.offset.0);
            self.warnings
                .say(format!("{as_what} {}: {log} offset {offset}{key}: {error}{more}", reason.name()));
        }
        if let Some((estimate, _)) = &mut *self.estimate.lock() {
            *estimate += notices.len() as u64;
        }
    }

    /// Fails if `errors.max_held` records await an operator.
    pub async fn check(&self, config: &Config, connection: &mut Connection) -> Result<(), Failure> {
        let max = config.errors.max_held;
        if self
            .estimate
            .lock()
            .is_some_and(|(estimate, counted)| estimate < max && counted.elapsed() < RECOUNT_AFTER)
        {
            return Ok(());
        }
        let count = connection.held_rows().count_needing_operator(&config.name).await?;
        *self.estimate.lock() = Some((count, Instant::now()));
        if count >= max {
            return Err(Failure::new(
                Cause::TooManyHeld { pipeline_file: config.path.clone() },
                format!("{count} records are held, and errors.max_held is {max}"),
            ));
        }
        Ok(())
    }
}
