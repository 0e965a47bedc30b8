//! The error policy: what happens after each cause of a failure, and what the operator should do.

use std::borrow::Cow;
use std::time::Duration;

use super::Cause;

/// What the pipeline does after a failure. With no `after`, a wait lasts as long as the backoff.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Run the transaction again almost at once: it lost a race with another writer.
    RunAgain,
    /// Pause the whole pipeline and retry, indefinitely.
    Wait { after: Option<Duration> },
    /// Pause the record's key and retry, indefinitely. Other keys continue.
    RetryKey { after: Option<Duration> },
    /// Try the record up to `errors.attempts` times, then hold it.
    RetryThenHold,
    /// Hold the record.
    Hold,
    /// Stop the pipeline.
    Stop,
}

pub(super) struct Policy {
    pub action: Action,
    /// Absent if there is nothing to do, or if only the message can say what to do, as with a plugin's
    /// own errors. The advice for a held record comes from the reason for which it is held.
    pub advice: Option<Cow<'static, str>>,
}

pub(super) fn policy(cause: &Cause) -> Policy {
    use Cause::*;

    let just = |action| Policy { action, advice: None };
    let stop = |advice: Cow<'static, str>| Policy { action: Action::Stop, advice: Some(advice) };
    match cause {
        Deadlock | DuplicateGuardRow | ConcurrentReset | TableChanged => just(Action::RunAgain),

        NeedsArrivalOrder | TableNeedsChange | FenceRefused { .. } => just(Action::RunAgain),

        // No record can be the cause of an error on keylane's own tables.
        StoreUnavailable | UnknownStoreError => just(Action::Wait { after: None }),
        KafkaUnavailable | RegistryUnavailable | HttpUnreachable | TargetSilent => just(Action::Wait { after: None }),
        PluginAskedToWait { after } | HttpRateLimited { after } => just(Action::Wait { after: *after }),
        TokenUnavailable { after } => just(Action::Wait { after: *after }),

        // A slow database or server is no evidence that the record is bad.
        SlowTarget | HttpNoResponse => just(Action::RetryKey { after: None }),
        PluginAskedToRetry { after } | HttpServerError { after } => just(Action::RetryKey { after: *after }),

        TargetLocked => just(Action::RetryKey { after: None }),

        HttpRetryLater { after } => just(Action::RetryKey { after: *after }),
        HttpNotFound => Policy {
            action: Action::RetryKey { after: None },
            advice: Some("if all keys get this answer, check the URL".into()),
        },

        // Redis runs one command at a time, so a server that is silent for one key is silent for all of them.
        RedisUnavailable | RedisNoResponse => just(Action::Wait { after: None }),
        RedisAccessDenied => {
            stop("check the user and the password in the URL or in `redis`, and that user's ACL".into())
        }
        RedisMisconfigured => stop("check the URL, and that the server is Redis or Valkey".into()),

        HttpConflict => just(Action::RetryThenHold),
        // A write for another key may satisfy the constraint.
        ConstraintViolated => just(Action::RetryThenHold),
        // Holding a record takes a commit, so an unknown error holds a record only while the database
        // accepts other writes. The record is then the likely cause.
        UnknownTargetError => just(Action::RetryThenHold),
        // The retries send each record alone, which shows which record is bad.
        PluginTrapped | PluginTimedOut | PluginRejectedCall => just(Action::RetryThenHold),

        ValueDoesNotFit | PluginRejectedRecord | HttpRequestMalformed | HttpClientError => just(Action::Hold),

        StoreAccessDenied => {
            stop("check the user and the password in `store`, and that user's privileges".into())
        }
        MigrationDenied { print_command } => {
            stop(format!("have an administrator run the statements from: {print_command}").into())
        }
        EpochChanged => stop("start the pipeline again".into()),
        StoreMigrated | OffsetsReset => stop("run the command again".into()),
        CommandRefused => just(Action::Stop),
        NotPaused { pause_command } => stop(format!("first run `{pause_command}`").into()),
        TableMissing => stop("create it first".into()),
        TablesMissing { pipeline_file } => stop(
            format!("run the statements from `keylane ddl {}`, or set the plugin's `schema: create`", pipeline_file.display())
                .into(),
        ),
        TableChangeBlocked => Policy {
            action: Action::Wait { after: None },
            advice: Some("keylane tries again; if this lasts, end the transaction that is using the table".into()),
        },
        TableChangeDenied => stop(
            "let the store's user create and alter the table, or have an administrator run the statements from `keylane ddl`"
                .into(),
        ),
        HttpRedirect => stop("redirects are not followed, so use the URL that it leads to".into()),
        HttpAccessDenied => stop("check the credentials".into()),
        ProxyRefused => stop("check the credentials in `http.proxy`, and the proxy's rules".into()),
        TokenRefused => stop("check the URL, the credentials and the scope in `http.oauth`".into()),
        HttpWrongUrl => stop("check the URL and the method".into()),
        RegistryRefused => stop("check the URL and the credentials in `source.schema_registry`".into()),
        TopicMissing => stop("create it, or send it records".into()),
        ContractChanged { pipeline_file } => stop(
            format!(
                "Change it back, or forget every key's version with `keylane guard reset {}`",
                pipeline_file.display()
            )
            .into(),
        ),
        TooManyHeld { pipeline_file } => {
            stop(format!("see `keylane held list {}`, or raise the limit", pipeline_file.display()).into())
        }
        TooManyBadRecords => stop("`keylane held list` shows their errors".into()),
        StoreMisconfigured | RegistryMisconfigured | InvalidConfig | NeedsRestart => just(Action::Stop),
        PluginAskedToStop | PluginFailedToOpen | PluginBrokeContract => just(Action::Stop),
        KafkaAccessDenied | RecordsMissed | OffsetsUnknown | OffsetsFromOtherEpoch => just(Action::Stop),
        DeadLetterRefused | Internal => just(Action::Stop),
    }
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;
    use crate::Failure;

    /// Every cause, with its action and its advice.
    const TABLE: &str = include_str!("policy.txt");

    #[test]
    fn each_cause_has_its_action_and_its_advice() {
        let row = |cause: Cause| {
            let cause = match cause {
                Cause::MigrationDenied { .. } => Cause::MigrationDenied { print_command: "COMMAND".into() },
                Cause::ContractChanged { .. } => Cause::ContractChanged { pipeline_file: "FILE".into() },
                Cause::TablesMissing { .. } => Cause::TablesMissing { pipeline_file: "FILE".into() },
                Cause::TooManyHeld { .. } => Cause::TooManyHeld { pipeline_file: "FILE".into() },
                Cause::NotPaused { .. } => Cause::NotPaused { pause_command: "COMMAND".into() },
                other => other,
            };
            let Policy { action, advice } = policy(&cause);
            let [cause, action] = [format!("{cause:?}"), format!("{action:?}")]
                .map(|text| text.split(' ').next().unwrap().to_owned());
            format!("{cause:<22}{action:<14}{}", advice.unwrap_or_default()).trim_end().to_owned()
        };
        assert_eq!(Vec::from_iter(Cause::iter().map(row)), Vec::from_iter(TABLE.lines()));
    }

    #[test]
    fn a_requested_delay_reaches_the_action() {
        let after = Some(Duration::from_secs(7));
        for cause in [Cause::PluginAskedToWait { after }, Cause::HttpRateLimited { after }] {
            assert_eq!(policy(&cause).action, Action::Wait { after });
        }
        for cause in [Cause::PluginAskedToRetry { after }, Cause::HttpServerError { after }] {
            assert_eq!(policy(&cause).action, Action::RetryKey { after });
        }
    }

    #[test]
    fn the_advice_follows_the_message() {
        let shown = |cause, message| Failure::new(cause, message).to_string();
        assert_eq!(shown(Cause::TableMissing, "no table"), "no table; create it first");
        assert_eq!(shown(Cause::TableMissing, "no\ntable"), "no\ntable\ncreate it first");
        assert_eq!(shown(Cause::Deadlock, "deadlock"), "deadlock");
    }
}
