//! The host's side of the interface `fence`: gives a call its fences, and collects the target's refusals.

use std::collections::BTreeMap;
use std::time::Duration;

use keylane_core::{Cause, Failure};

use crate::bindings::fence;
use crate::sandbox::Sandbox;

/// The fences of one call of a fenced plugin's `write`. In any other call there are none.
#[derive(Default)]
pub(crate) struct Fences {
    sent: Vec<u64>,
    /// The target's fence for each record that it refused, by the record's index.
    found: BTreeMap<usize, u64>,
    /// The first report that can't be true. It stops the pipeline, since no retry can fix it.
    pub violation: Option<Failure>,
}

impl Fences {
    pub fn new(sent: Vec<u64>) -> Self {
        Self { sent, ..Self::default() }
    }

    fn refuse(&mut self, index: usize, found: u64) {
        let count = self.sent.len();
        let fault = match self.sent.get(index) {
            Some(&sent) if found > sent => {
                let highest = self.found.entry(index).or_default();
                *highest = found.max(*highest);
                return;
            }
            Some(sent) => format!(
                "says that its target refused the fence {sent} because it has {found}, but a target may refuse only a \
                 fence that is lower than its own"
            ),
            None if count == 0 => {
                "reports a refused fence, but only the `write` of a fenced plugin has fences".to_owned()
            }
            None => format!("reports a refused fence for record {index} in a batch of {count}"),
        };
        self.violation.get_or_insert(Failure::new(Cause::PluginBrokeContract, format!("the plugin {fault}")));
    }

    /// Adds the refused records to those that the plugin listed as failed. If it did both, its own failure counts.
    pub fn add_refusals(mut self, failures: &mut Vec<(usize, Failure)>) {
        for (index, _) in failures.iter() {
            self.found.remove(index);
        }
        failures.extend(self.found.into_iter().map(|(index, found)| {
            let message =
                format!("the target refused the fence {}, because it has {found}", self.sent[index]);
            (index, Failure::new(Cause::FenceRefused { found }, message))
        }));
    }
}

/// A request starts within one `call_timeout` of its record's admission, and ends within another.
pub(crate) fn window(call_timeout: Duration) -> Duration {
    call_timeout.saturating_mul(2)
}

impl fence::Host for Sandbox {
    fn fences(&mut self) -> Vec<u64> {
        self.fences.sent.clone()
    }

    fn refused(&mut self, index: u32, found: u64) {
        self.fences.refuse(index as usize, found);
    }

    fn window_ms(&mut self) -> u64 {
        self.fence_window.as_millis().try_into().unwrap_or(u64::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_record_fails_once_with_the_highest_fence_found() {
        let mut fences = Fences::new(vec![10, 20, 30]);
        for (index, found) in [(2, 35), (2, 31), (0, 11)] {
            fences.refuse(index, found);
        }
        assert_eq!(fences.violation, None);
        let mut failures = vec![(0, Failure::new(Cause::PluginAskedToStop, "wrong password"))];
        fences.add_refusals(&mut failures);
        let causes: Vec<_> = failures.into_iter().map(|(index, failure)| (index, failure.cause)).collect();
        assert_eq!(causes, [(0, Cause::PluginAskedToStop), (2, Cause::FenceRefused { found: 35 })]);
    }

    #[test]
    fn a_refusal_that_cannot_be_true_breaks_the_contract() {
        for (sent, index, found, expected) in [
            (vec![10], 0, 10, "refused the fence 10 because it has 10"),
            (vec![10], 0, 9, "refused the fence 10 because it has 9"),
            (vec![10], 1, 11, "record 1 in a batch of 1"),
            (vec![], 0, 11, "only the `write` of a fenced plugin"),
        ] {
            let mut fences = Fences::new(sent);
            fences.refuse(index, found);
            let violation = fences.violation.unwrap();
            assert_eq!(violation.cause, Cause::PluginBrokeContract);
            assert!(violation.message.contains(expected), "{violation}");
        }
    }
}
