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

        // No record can be the cause of an error on keylane's own tables.
        StoreUnavailable | UnknownStoreError => just(Action::Wait { after: None }),
        KafkaUnavailable | RegistryUnavailable | HttpUnreachable => just(Action::Wait { after: None }),
        PluginAskedToWait { after } | HttpRateLimited { after } => just(Action::Wait { after: *after }),

        // A slow database or server is no evidence that the record is bad.
        SlowTarget | HttpNoResponse => just(Action::RetryKey { after: None }),
        PluginAskedToRetry { after } | HttpServerError { after } => just(Action::RetryKey { after: *after }),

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
        StoreMigrated => stop("run the command again".into()),
        TableMissing => stop("create it first".into()),
        HttpRedirect => stop("redirects are not followed, so use the URL that it leads to".into()),
        HttpAccessDenied => stop("check the credentials".into()),
        HttpNotFound => stop("check the URL and the method".into()),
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
        StoreMisconfigured | RegistryMisconfigured | InvalidConfig | NeedsRestart => just(Action::Stop),
        PluginAskedToStop | PluginFailedToOpen | PluginBrokeContract => just(Action::Stop),
        KafkaAccessDenied | RecordsMissed | OffsetsUnknown | OffsetsFromOtherEpoch => just(Action::Stop),
        DeadLetterRefused | TooManyBadRecords | Internal => just(Action::Stop),
    }
}
