//! Drives one call into a plugin: serves its SQL, keeps its time, and remembers its first error.

use std::pin::pin;
use std::time::Duration;

use keylane_core::contract::Grants;
use keylane_core::failure::Action;
use keylane_core::sql::{Reply, Request};
use keylane_core::text::quote;
use keylane_core::{Cause, Failure};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

/// A request, and where its answer goes.
pub(crate) type Asked = (Request, oneshot::Sender<Result<Reply, String>>);

/// Whatever answers a call's SQL.
pub trait Database: Send {
    fn serve(&mut self, request: Request) -> impl Future<Output = Result<Reply, Failure>> + Send;
}

/// For calls that have no transaction.
pub struct NoDatabase;

impl Database for NoDatabase {
    async fn serve(&mut self, _: Request) -> Result<Reply, Failure> {
        Err(Failure::new(Cause::PluginBrokeContract, "the plugin uses `sql` where it has no transaction"))
    }
}

/// What one call may do.
#[derive(Clone, Copy)]
pub(crate) struct Rules<'a> {
    pub grants: &'a Grants,
    pub may_write: bool,
    pub timeout: Duration,
}

pub(crate) struct Ended<T> {
    /// An error here leaves the instance unusable.
    pub returned: wasmtime::Result<T>,
    /// What the host knows to have gone wrong. It overrules whatever the plugin says.
    pub doom: Option<Failure>,
    pub timed_out: bool,
    pub in_database: Duration,
}

pub(crate) async fn drive<T>(
    call: impl Future<Output = wasmtime::Result<T>>,
    requests: &mut mpsc::Receiver<Asked>,
    rules: Rules<'_>,
    database: &mut impl Database,
) -> Ended<T> {
    let (mut call, mut deadline) = (pin!(call), pin!(tokio::time::sleep(rules.timeout)));
    let (mut doom, mut in_database) = (None, Duration::ZERO);
    loop {
        let (request, reply) = tokio::select! {
            biased;
            returned = &mut call => return Ended { returned, doom, timed_out: false, in_database },
            () = &mut deadline => break,
            Some(asked) = requests.recv() => asked,
        };
        let started = Instant::now();
        // A table that only a pattern grants was named by a record, so it is no fault of the set-up if it won't do.
        let is_harmless = matches!(&request, Request::Describe { table }
            if doom.is_none() && rules.grants.allows_table(table) && (table.contains('*') || !rules.grants.tables.contains(table)));
        let served = match doom.take().or_else(|| rules.refusal(&request)) {
            Some(failure) => Err(failure),
            None => database.serve(request).await,
        };
        in_database += started.elapsed();
        let _ = reply.send(served.map_err(|failure| match failure {
            failure if is_harmless && failure.action() == Action::Stop => failure.to_string(),
            failure => doom.insert(failure).to_string(),
        }));
    }
    let why = format!("it ran for longer than limits.call_timeout, {:?}", rules.timeout);
    if in_database > rules.timeout / 2 {
        // A slow database says nothing against the record.
        doom.get_or_insert(Failure::new(Cause::SlowTarget, format!("the plugin's SQL is slow: {why}")));
    }
    Ended { returned: Err(wasmtime::Error::msg(why)), doom, timed_out: true, in_database }
}

impl Rules<'_> {
    fn refusal(&self, request: &Request) -> Option<Failure> {
        let reads = match request {
            Request::Describe { .. } | Request::Query { .. } => true,
            Request::Insert { rows, .. } | Request::Upsert { rows, .. } | Request::Delete { rows, .. } => {
                rows.is_empty()
            }
            Request::Execute { .. } => false,
        };
        let why = match request.table() {
            Some(table) if !self.grants.allows_table(table) => {
                format!("the plugin uses the table {}, which is not among its contract's needs", quote(table))
            }
            None if !self.grants.raw_sql => {
                "the plugin uses raw SQL, which is not among its contract's needs".into()
            }
            _ if !reads && !self.may_write => "the plugin writes in `open`; only `write` may".into(),
            _ => return None,
        };
        Some(Failure::new(Cause::PluginBrokeContract, why))
    }
}
