//! Every cause of a failure. A cause carries the details that its action or its advice needs.

use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(test, derive(strum::EnumIter))]
pub enum Cause {
    // The store.
    /// The database aborted a transaction because of a concurrent transaction.
    Deadlock,
    /// Another writer inserted the same row into one of keylane's tables.
    DuplicateGuardRow,
    /// The guard was reset while the pipeline was registering.
    ConcurrentReset,
    /// The database is unreachable, read-only, full or too busy.
    StoreUnavailable,
    /// A statement on keylane's tables raised an error that keylane doesn't know.
    UnknownStoreError,
    /// The database refused the user, the password or a privilege.
    StoreAccessDenied,
    /// A statement, a table's definition, or a setting of the database or its connection is wrong.
    StoreMisconfigured,
    /// keylane's tables must be created or migrated, and the store's user lacks the privileges.
    MigrationDenied {
        print_command: String,
    },
    /// The store no longer has the epoch that the running pipeline started with.
    EpochChanged,
    /// The store was migrated or reset while a command was using it in an older format.
    StoreMigrated,
    /// An operator reset the offsets after the run had started. A run that reads Kafka then starts again by itself.
    OffsetsReset,
    /// An operator's command doesn't fit the pipeline's state or topics. The message says what to do.
    CommandRefused,
    /// An operator's command needs the whole fleet paused.
    NotPaused {
        pause_command: String,
    },

    // The plugin's tables.
    /// The table was altered after a statement for it was built.
    TableChanged,
    TableMissing,
    /// The topics have records for tables that don't exist, and that the plugin won't create.
    TablesMissing {
        pipeline_file: PathBuf,
    },
    /// A table must be created or altered, which can't happen inside the batch's transaction.
    TableNeedsChange,
    /// Creating or altering a table timed out while it waited for a lock.
    TableChangeBlocked,
    /// The store's user may not create or alter a table.
    TableChangeDenied,
    /// A column's type, a CHECK or a trigger refused a value.
    ValueDoesNotFit,
    /// A unique index or a foreign key refused a row.
    ConstraintViolated,
    /// A statement of the plugin raised an error that keylane doesn't know.
    UnknownTargetError,
    /// A call timed out after spending most of its time in the database.
    SlowTarget,
    /// A statement of the plugin timed out while it waited for another client's lock.
    TargetLocked,
    /// Foreign keys join the tables that the plugin writes, and the batch is not in arrival order.
    NeedsArrivalOrder,

    // The plugin.
    PluginTrapped,
    /// A call ran for longer than `limits.call_timeout`.
    PluginTimedOut,
    /// The plugin asked to retry one record.
    PluginAskedToRetry {
        after: Option<Duration>,
    },
    /// The plugin asked for all records to wait.
    PluginAskedToWait {
        after: Option<Duration>,
    },
    /// A fenced target refused the record, because the key's fence there is `found`.
    FenceRefused {
        found: u64,
    },
    PluginRejectedRecord,
    /// An external plugin rejected a whole call, without naming the bad record.
    PluginRejectedCall,
    /// A request got no response, and the plugin takes that for an outage of the whole target.
    TargetSilent,
    PluginAskedToStop,
    /// The plugin's `open` trapped, or failed in a way that only makes sense for a record.
    PluginFailedToOpen,
    /// The plugin did something that its contract or the plugin interface doesn't allow.
    PluginBrokeContract,

    // The plugin's HTTP requests.
    HttpRequestMalformed,
    /// No connection to the server could be made.
    HttpUnreachable,
    /// The request was sent, and no complete response arrived.
    HttpNoResponse,
    /// Status 3xx.
    HttpRedirect,
    /// Status 401 or 407, or 403 without `Retry-After`.
    HttpAccessDenied,
    /// Status 404. Only the answers for other keys can show whether the URL is wrong.
    HttpNotFound,
    /// Status 405, or a 404 in a run that must end and so can't wait.
    HttpWrongUrl,
    /// Status 409. A receiver may send it for a repeat, while it still works on the first request.
    HttpConflict,
    /// Status 425, or 403 with `Retry-After`.
    HttpRetryLater {
        after: Option<Duration>,
    },
    /// Status 429.
    HttpRateLimited {
        after: Option<Duration>,
    },
    /// Status 1xx, 408 or 5xx.
    HttpServerError {
        after: Option<Duration>,
    },
    /// Any other status 4xx.
    HttpClientError,
    /// The proxy refused its credentials, or a tunnel to the server.
    ProxyRefused,
    /// The OAuth token endpoint is unreachable, too busy or failing.
    TokenUnavailable {
        after: Option<Duration>,
    },
    /// The OAuth token endpoint refused the request, or is no token endpoint.
    TokenRefused,

    // The plugin's commands to Redis.
    /// The server is unreachable, loading, busy, read-only, full, or moving its keys.
    RedisUnavailable,
    /// The commands were sent, and not all of their replies arrived.
    RedisNoResponse,
    /// The server refused the user, the password or a permission.
    RedisAccessDenied,
    /// The server is not Redis, or lacks the database or a command.
    RedisMisconfigured,

    // The schema registry.
    RegistryUnavailable,
    /// The server refused the credentials, redirected, or doesn't know the registry's paths.
    RegistryRefused,
    /// The TLS handshake failed, or the server's answers are not those of a schema registry.
    RegistryMisconfigured,

    // Kafka.
    KafkaUnavailable,
    /// Kafka refused the client's credentials or certificate, or an ACL is missing.
    KafkaAccessDenied,
    TopicMissing,
    /// Kafka deleted records that the pipeline had not read.
    RecordsMissed,
    /// The group has no offsets, and the store can't say whether it once had some.
    OffsetsUnknown,
    /// The group's offsets were committed under an epoch that this store doesn't know.
    OffsetsFromOtherEpoch,
    /// The dead-letter topic will never accept a message.
    DeadLetterRefused,

    // The pipeline.
    InvalidConfig,
    /// The plugin's contract differs from the contract that the guard rows were written under.
    ContractChanged {
        pipeline_file: PathBuf,
    },
    /// A reload changes something that a running pipeline can't change.
    NeedsRestart,
    /// `errors.max_held` was reached.
    TooManyHeld {
        pipeline_file: PathBuf,
    },
    /// So many records are bad that the pipeline's configuration is the likely cause.
    TooManyBadRecords,
    /// A task crashed, or the operating system refused a resource.
    Internal,
}
