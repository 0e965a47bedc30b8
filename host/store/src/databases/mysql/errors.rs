//! What MySQL's and MariaDB's error numbers mean.

use mysql_async::{DriverError, Error, IoError, ServerError};

use crate::error::{DbError, Kind};
use crate::tls;

pub(super) const TABLE_ACCESS_DENIED: u16 = 1_142;

impl From<Error> for DbError {
    fn from(error: Error) -> Self {
        match error {
            Error::Server(ServerError { code, state, message }) => Self {
                kind: kind(code, &state),
                number: Some(code),
                message: format!("{message} (error {code})"),
            },
            Error::Driver(
                error @ (DriverError::StmtParamsMismatch { .. }
                | DriverError::Params(_)
                | DriverError::MixedParams
                | DriverError::CleartextPluginDisabled
                | DriverError::MysqlOldPasswordDisabled
                | DriverError::UnknownAuthPlugin { .. }),
            ) => Kind::Setup.error(error.to_string()),
            Error::Driver(DriverError::NoClientSslFlagFromServer) => tls::not_offered(),
            Error::Io(IoError::Io(error)) => tls::transport_error(&error),
            Error::Io(IoError::Tls(error)) => tls::transport_error(&error),
            Error::Driver(error) => Kind::Unavailable.error(error.to_string()),
            other => Kind::Unavailable.error(other.to_string()),
        }
    }
}

fn kind(code: u16, state: &str) -> Kind {
    match (code, state.get(..2)) {
        // A trigger's SIGNAL, whatever else its number or its state may mean: the default numbers, the default
        // state, and the numbers that neither server uses.
        (1643 | 1644 | 5_000..=5_999 | 7_000..=8_999 | 10_000.., _) | (_, Some("45")) => Kind::Data,
        // TLS is required. MariaDB gives this the state of a lost connection.
        (3159, _) => Kind::Setup,
        // A deadlock, a row or table that changed meanwhile, or a lost vote in a cluster.
        (1020 | 1213 | 1412 | 1615 | 3101, _) => Kind::Race,
        // Read-only, as after a failover.
        (1290 | 1792 | 1836 | 3032 | 3100, _) => Kind::Unavailable,
        // Out of connections, prepared statements, memory or disk.
        (1021 | 1037 | 1040 | 1041 | 1114 | 1203 | 1226 | 1461, _) => Kind::Unavailable,
        // A failing storage engine or commit; a full binary log cache or lock table.
        (1030 | 1180 | 1181 | 1197 | 1206, _) => Kind::Unavailable,
        // A lock wait that timed out, or that NOWAIT refused.
        (1205 | 3572, _) => Kind::Locked,
        // A statement or session that was ended.
        (1317 | 1927 | 1969 | 3024 | 4031, _) | (_, Some("08")) => Kind::Unavailable,
        (1062 | 1586, _) => Kind::Duplicate,
        (1216 | 1217 | 1451 | 1452, _) => Kind::Reference,
        // A value that is missing, too long or of the wrong kind; a CHECK.
        (1048 | 1118 | 1265 | 1267 | 1300 | 1364 | 1366 | 1411 | 1525 | 1526 | 3819 | 3854 | 3988, _)
        | (_, Some("22" | "23")) => Kind::Data,
        // A value that a spatial reference system, or a functional or multi-valued index, refuses.
        (3643 | 3751 | 3905 | 3906, _) | (_, Some("SR")) => Kind::Data,
        // A value on which a trigger or a generated column fails, though the state says that the statement is wrong:
        // a regular expression, a query that finds several rows, or a JSON path.
        (1139 | 1172 | 1242 | 3143 | 3149, _) => Kind::Data,
        (1146, _) => Kind::NoTable,
        // A wrong password, a missing privilege, or a host or account that may not connect.
        (1044 | 1045 | TABLE_ACCESS_DENIED | 1143 | 1130 | 1820 | 1862 | 3118 | 4151, _) => {
            Kind::AccessDenied
        }
        // A statement-based binary log; a write to a computed column.
        (1665 | 1906 | 3105, _) => Kind::Setup,
        // A trigger that can't run: it writes its own table, commits, returns rows or recurses, or its definer is gone.
        (1415 | 1422 | 1424 | 1442 | 1449 | 1456, _) => Kind::Setup,
        // With a higher number, such a state is more likely a trigger's own.
        (..2_000, Some("21" | "28" | "3D" | "42")) => Kind::Setup,
        _ => Kind::Unknown,
    }
}
