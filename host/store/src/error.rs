//! A database's errors, and what each means for the pipeline.

use keylane_core::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The database is away, read-only, full or too busy.
    Unavailable,
    /// A deadlock, or the like.
    Race,
    /// A unique index refused a row.
    Duplicate,
    /// A foreign key refused a row.
    Reference,
    /// A value doesn't fit.
    Data,
    NoTable,
    /// A wrong statement, password or privilege.
    Setup,
    Unknown,
}

#[derive(Clone, Debug)]
pub(crate) struct DbError {
    pub kind: Kind,
    pub message: String,
}

pub(crate) type DbResult<T> = Result<T, DbError>;

impl Kind {
    pub fn error(self, message: impl Into<String>) -> DbError {
        DbError { kind: self, message: message.into() }
    }
}

impl DbError {
    /// What it means when the plugin's statement raised it.
    pub fn on_target(self) -> Failure {
        match self.kind {
            // Holding a record takes a commit, so an error that keylane doesn't know holds one only while the database
            // takes other writes. The record is then the likely cause.
            Kind::Duplicate | Kind::Reference | Kind::Unknown => Failure::Doubtful(self.message),
            Kind::Data => Failure::Reject(self.message),
            Kind::Unavailable | Kind::Race | Kind::NoTable | Kind::Setup => self.into(),
        }
    }
}

/// What it means on keylane's own tables, where no record is to blame.
impl From<DbError> for Failure {
    fn from(DbError { kind, message }: DbError) -> Self {
        match kind {
            Kind::Unavailable | Kind::Unknown => Self::Outage { why: message, after: None },
            Kind::Race | Kind::Duplicate => Self::Race(message),
            Kind::Reference | Kind::Data | Kind::NoTable | Kind::Setup => Self::Fatal(message),
        }
    }
}
