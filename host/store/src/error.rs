//! A database's errors. Each driver translates its codes into a [`Kind`]. The [`Cause`] then depends on
//! whether the statement was the plugin's or keylane's.

use keylane_core::{Cause, Failure};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The database is unreachable, read-only, full or too busy.
    Unavailable,
    /// A deadlock, or another conflict with a concurrent transaction.
    Race,
    /// A statement timed out while it waited for a lock.
    Locked,
    /// A unique index refused a row.
    Duplicate,
    /// A foreign key refused a row.
    Reference,
    /// A value doesn't fit.
    Data,
    NoTable,
    /// A wrong user or password, or a missing privilege.
    AccessDenied,
    /// A wrong statement, table definition or setting.
    Setup,
    Unknown,
}

#[derive(Clone, Debug)]
pub(crate) struct DbError {
    pub kind: Kind,
    /// MySQL's error number, for callers that treat one error specially.
    pub number: Option<u16>,
    pub message: String,
}

pub(crate) type DbResult<T> = Result<T, DbError>;

impl Kind {
    /// Whether the statement may succeed later, and says nothing about the store's set-up.
    pub fn is_outage(self) -> bool {
        matches!(self, Self::Unavailable | Self::Locked)
    }

    pub fn error(self, message: impl Into<String>) -> DbError {
        DbError { kind: self, number: None, message: message.into() }
    }
}

impl DbError {
    /// The failure, if a statement of the plugin raised this error.
    pub fn on_target(self) -> Failure {
        let cause = match self.kind {
            Kind::Duplicate | Kind::Reference => Cause::ConstraintViolated,
            Kind::Data => Cause::ValueDoesNotFit,
            Kind::NoTable => Cause::TableMissing,
            Kind::Locked => Cause::TargetLocked,
            Kind::Unknown => Cause::UnknownTargetError,
            Kind::Unavailable | Kind::Race | Kind::AccessDenied | Kind::Setup => return self.into(),
        };
        Failure::new(cause, self.message)
    }
}

/// The failure, if a statement on keylane's own tables raised the error. No record can be its cause.
impl From<DbError> for Failure {
    fn from(DbError { kind, message, .. }: DbError) -> Self {
        let cause = match kind {
            Kind::Unavailable | Kind::Locked => Cause::StoreUnavailable,
            Kind::Race => Cause::Deadlock,
            Kind::Duplicate => Cause::DuplicateGuardRow,
            Kind::AccessDenied => Cause::StoreAccessDenied,
            Kind::Reference | Kind::Data | Kind::NoTable | Kind::Setup => Cause::StoreMisconfigured,
            Kind::Unknown => Cause::UnknownStoreError,
        };
        Self::new(cause, message)
    }
}
