//! What PostgreSQL's error codes mean.

use std::error::Error as _;
use std::io;

use tokio_postgres::Error;

use crate::error::{DbError, Kind};
use crate::tls;

impl From<Error> for DbError {
    fn from(error: Error) -> Self {
        if let Some(server) = error.as_db_error() {
            let code = server.code().code();
            let kind = match (kind(code), server.routine(), server.file()) {
                // A prepared statement whose table has changed is prepared again.
                (_, Some("RevalidateCachedQuery"), _) => Kind::Race,
                // A trigger may RAISE any code. If the code means "try again", the record gets a limited number of attempts.
                (Kind::Race | Kind::Unavailable | Kind::Locked, Some("exec_stmt_raise"), _) => Kind::Unknown,
                (
                    Kind::Unknown | Kind::Setup | Kind::AccessDenied | Kind::NoTable,
                    Some("exec_stmt_raise"),
                    _,
                ) => Kind::Data,
                // Older versions report a bad hstore as an internal error.
                (Kind::Unknown, _, Some("hstore_io.c")) => Kind::Data,
                _ if is_pooler_login_error(code, server.message()) => Kind::Setup,
                (kind, ..) => kind,
            };
            // The context of a lock's timeout names its table.
            let detail = server.detail().or(server.where_().filter(|_| code == "55P03"));
            let detail = detail.map(|detail| format!(": {detail}")).unwrap_or_default();
            return kind.error(format!("{}{detail} (error {code})", server.message()));
        }
        match error.source() {
            None => Kind::Unavailable.error(error.to_string()),
            Some(cause) if cause.is::<io::Error>() || cause.is::<native_tls::Error>() => {
                tls::transport_error(cause)
            }
            Some(cause) if cause.to_string().contains("does not support TLS") => tls::not_offered(),
            // No password, a way of signing in that the driver lacks, or a value that can't be read.
            Some(cause) => Kind::Setup.error(format!("{error}: {cause}")),
        }
    }
}

/// Once a statement is prepared, a syntax error outside any function is in a value, such as a `tsvector`.
pub(super) fn from_execution(error: Error) -> DbError {
    let is_in_value = error
        .as_db_error()
        .is_some_and(|server| server.code().code() == "42601" && server.where_().is_none());
    let error = DbError::from(error);
    if is_in_value { Kind::Data.error(error.message) } else { error }
}

/// PgBouncer uses the same code for a refused login and for an outage.
fn is_pooler_login_error(code: &str, message: &str) -> bool {
    let signs = ["authentication failed", "SSL required", "no such database", "no such user"];
    code == "08P01" && signs.iter().any(|sign| message.contains(sign))
}

fn kind(code: &str) -> Kind {
    match (code, code.get(..2).unwrap_or_default()) {
        (_, "40") => Kind::Race,
        // Read-only, as after a failover; a session that was ended.
        ("25006" | "25P03" | "25P04", _) => Kind::Unavailable,
        ("55P03", _) => Kind::Locked,
        // The connection; out of memory, disk or connections; starting or stopping; a failing disk.
        (_, "08" | "53" | "57" | "58") => Kind::Unavailable,
        // A unique or exclusion constraint, or two rows of one upsert that the table treats as the same row.
        ("23505" | "23P01" | "21000", _) => Kind::Duplicate,
        ("23001" | "23503", _) => Kind::Reference,
        // A value that is missing, too long or of the wrong kind; a CHECK; a trigger's RAISE; a generated column's.
        ("54000" | "428C9", _) | (_, "22" | "23" | "P0") => Kind::Data,
        ("42P01", _) => Kind::NoTable,
        ("42501", _) | (_, "28") => Kind::AccessDenied,
        // 55000 includes a published table that has no replica identity.
        ("55000", _) | (_, "0A" | "3D" | "3F" | "42") => Kind::Setup,
        _ => Kind::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_poolers_login_error_is_told_from_its_outage() {
        assert!(is_pooler_login_error("08P01", "SASL authentication failed"));
        assert!(!is_pooler_login_error("08P01", "no more connections allowed (max_client_conn)"));
    }
}
