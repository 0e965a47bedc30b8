//! Keeps the cause of a status, or of a missing response, from being lost on its way through the plugin.
//!
//! The plugin interface can say only `retry`, `reject` or `fatal`. What follows a 404 or a 409 depends on earlier
//! answers, so the engine needs the cause itself. `keylane pause` needs to know which calls got no response.

use keylane_core::{Cause, Failure};

use crate::bindings::types;

/// A later failure of the same call has only the meaning that the plugin interface gives it.
const MAX_FAILURES: usize = 4_096;

/// The failures that `http.send`, `http.check` and `redis.send` have given the plugin during one call.
#[derive(Default)]
pub(crate) struct CheckedStatuses(Vec<Checked>);

struct Checked {
    original: Failure,
    /// What comes back if the plugin returns the failure unchanged.
    echo: Failure,
}

impl CheckedStatuses {
    /// Remembers `failure`, and returns it as the plugin sees it.
    pub fn give(&mut self, failure: Failure) -> types::Failure {
        let is_needed = matches!(
            failure.cause,
            Cause::HttpNotFound | Cause::HttpConflict | Cause::HttpNoResponse | Cause::RedisNoResponse
        );
        if is_needed && self.0.len() < MAX_FAILURES {
            let echo = types::Failure::from(failure.clone()).into();
            self.0.push(Checked { original: failure.clone(), echo });
        }
        failure.into()
    }

    /// Gives a failure its cause back, if the plugin has passed it on. The plugin may have added words to it.
    pub fn restore(&self, returned: Failure) -> Failure {
        let is_silence = |Checked { original, echo }: &Checked| {
            matches!(original.cause, Cause::HttpNoResponse | Cause::RedisNoResponse)
                && returned.message.contains(&echo.message)
        };
        if returned.cause == (Cause::PluginAskedToWait { after: None }) && self.0.iter().any(is_silence) {
            return Failure::new(Cause::TargetSilent, returned.message);
        }
        let is_passed_on = |Checked { echo, .. }: &&Checked| {
            echo.cause == returned.cause && returned.message.contains(&echo.message)
        };
        let Some(Checked { original, echo }) = self.0.iter().find(is_passed_on) else { return returned };
        Failure::new(original.cause.clone(), returned.message.replacen(&echo.message, &original.message, 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_comes_back_unless_the_plugin_chose_another_meaning() {
        let mut checked = CheckedStatuses::default();
        let not_found = Failure::new(Cause::HttpNotFound, "404");
        let returned = checked.give(not_found.clone()).into();
        assert_eq!(checked.restore(returned), not_found);

        checked.give(Failure::new(Cause::HttpConflict, "409"));
        let with_context = Failure::new(Cause::PluginRejectedRecord, "the order: 409");
        assert_eq!(checked.restore(with_context), Failure::new(Cause::HttpConflict, "the order: 409"));
        let fatal = Failure::new(Cause::PluginAskedToStop, "409");
        assert_eq!(checked.restore(fatal.clone()), fatal);
    }

    #[test]
    fn a_wait_for_a_missing_response_is_still_known_as_one() {
        let mut checked = CheckedStatuses::default();
        checked.give(Failure::new(Cause::HttpNoResponse, "silent"));
        let wait = |message| Failure::new(Cause::PluginAskedToWait { after: None }, message);
        assert_eq!(checked.restore(wait("silent")), Failure::new(Cause::TargetSilent, "silent"));
        assert_eq!(checked.restore(wait("full")), wait("full"));
    }
}
