//! Drives one call into a plugin: serves its SQL, enforces its timeout, and remembers its first error.

use std::pin::pin;
use std::time::Duration;

use keylane_core::contract::Grants;
use keylane_core::failure::Action;
use keylane_core::sql::{Reply, Request};
use keylane_core::text::quote;
use keylane_core::{Cause, Failure};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

/// An SQL request, and the channel for its reply.
pub(crate) type SqlRequest = (Request, oneshot::Sender<Result<Reply, String>>);

/// Runs the SQL of a call.
pub trait Database: Send {
    fn serve(&mut self, request: Request) -> impl Future<Output = Result<Reply, Failure>> + Send;

    /// Every row of the last request that has a value which does not fit, by its index. Once there has been such a
    /// row, later writes are checked in the same way, and fail.
    fn take_misfits(&mut self) -> Vec<(usize, Failure)> {
        Vec::new()
    }
}

/// The database of a call that has no transaction.
pub struct NoDatabase;

impl Database for NoDatabase {
    async fn serve(&mut self, _: Request) -> Result<Reply, Failure> {
        Err(Failure::new(Cause::PluginBrokeContract, "the plugin uses `sql` where it has no transaction"))
    }
}

/// What one call may do.
#[derive(Clone, Copy)]
pub(crate) struct CallRules<'a> {
    pub grants: &'a Grants,
    pub may_write: bool,
    pub timeout: Duration,
}

pub(crate) struct CallResult<T> {
    /// After an error the instance is unusable.
    pub returned: wasmtime::Result<T>,
    /// A failure that the host saw during the call. It overrides whatever the plugin returns.
    pub host_failure: Option<Failure>,
    pub timed_out: bool,
    pub in_database: Duration,
}

pub(crate) async fn drive<T>(
    call: impl Future<Output = wasmtime::Result<T>>,
    requests: &mut mpsc::Receiver<SqlRequest>,
    rules: CallRules<'_>,
    database: &mut impl Database,
) -> CallResult<T> {
    let mut call = pin!(call);
    let mut deadline = pin!(tokio::time::sleep(rules.timeout));
    let mut host_failure = None;
    let mut in_database = Duration::ZERO;
    loop {
        let (request, reply) = tokio::select! {
            biased;
            returned = &mut call => return CallResult { returned, host_failure, timed_out: false, in_database },
            () = &mut deadline => break,
            Some(received) = requests.recv() => received,
        };
        let started = Instant::now();
        // If only a pattern grants the table, a record chose its name. An unusable table is then not a
        // configuration error, so the plugin decides what follows.
        let is_left_to_plugin = matches!(&request, Request::Describe { table }
            if host_failure.is_none() && rules.grants.allows_table(table) && (table.contains('*') || !rules.grants.tables.contains(table)));
        let may_create =
            rules.grants.ddl && host_failure.is_none() && matches!(request, Request::Describe { .. });
        let served = match host_failure.take().or_else(|| rules.violation(&request)) {
            Some(failure) => Err(failure),
            None => database.serve(request).await,
        };
        in_database += started.elapsed();
        let _ = reply.send(served.map_err(|failure| match failure {
            failure if is_left_to_plugin && failure.action() == Action::Stop => failure.to_string(),
            failure if may_create && failure.cause == Cause::TableMissing => failure.to_string(),
            failure => host_failure.insert(failure).to_string(),
        }));
    }
    let message = format!("it ran for longer than limits.call_timeout, {:?}", rules.timeout);
    if in_database > rules.timeout / 2 {
        // A slow database is no evidence that the record is bad.
        host_failure
            .get_or_insert(Failure::new(Cause::SlowTarget, format!("the plugin's SQL is slow: {message}")));
    }
    CallResult { returned: Err(wasmtime::Error::msg(message)), host_failure, timed_out: true, in_database }
}

impl CallRules<'_> {
    fn violation(&self, request: &Request) -> Option<Failure> {
        let reads = match request {
            Request::Describe { .. } | Request::Query { .. } => true,
            Request::Insert { rows, .. }
            | Request::Upsert { rows, .. }
            | Request::Update { rows, .. }
            | Request::Delete { rows, .. }
            | Request::SoftDelete { rows, .. } => rows.is_empty(),
            Request::Execute { .. } | Request::Claim { .. } | Request::EnsureTables(_) => false,
        };
        let wanted = if let Request::EnsureTables(wanted) = request { Some(&wanted.tables) } else { None };
        let mut tables =
            request.table().into_iter().chain(wanted.into_iter().flatten().map(|table| table.name.as_str()));
        let message = match tables.find(|table| !self.grants.allows_table(table)) {
            Some(table) => {
                format!("the plugin uses the table {}, which is not among its contract's needs", quote(table))
            }
            None if wanted.is_some() && !self.grants.ddl => {
                "the plugin creates tables, and `ddl` is not among its contract's needs".into()
            }
            None if wanted.is_none() && request.table().is_none() && !self.grants.raw_sql => {
                "the plugin uses raw SQL, which is not among its contract's needs".into()
            }
            _ if !reads && !self.may_write => "the plugin writes in `open`; only `write` may".into(),
            _ => return None,
        };
        Some(Failure::new(Cause::PluginBrokeContract, message))
    }
}
