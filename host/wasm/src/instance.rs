//! One running instance of a plugin.

use std::sync::Arc;
use std::time::{Duration, Instant};

use keylane_core::contract::Grants;
use keylane_core::failure::EntryFailure;
use keylane_core::guard::{Admitted, Epoch};
use keylane_core::{Cause, Contract, Failure};
use tokio::sync::mpsc;
use wasmtime::Store;

use crate::bindings::{Sink, types};
use crate::call::{CallResult, CallRules, Database, NoDatabase, SqlRequest, drive};
use crate::http::{CheckedStatuses, Client};
use crate::sandbox::Sandbox;
use crate::spec::{Compiled, InstanceSpec};
use crate::{convert, trap};

pub struct Instance {
    guest: Guest,
    contract: Arc<Contract>,
    client: Option<Client>,
}

impl Instance {
    pub(crate) fn new(guest: Guest, contract: Arc<Contract>, client: Option<Client>) -> Self {
        Self { guest, contract, client }
    }

    /// Whether the instance must be replaced, because a call trapped or was cancelled.
    pub fn is_broken(&self) -> bool {
        self.guest.broken
    }

    /// Applies what the guard admitted, in calls of at most the contract's max batch.
    pub async fn write(
        &mut self,
        admitted: &[Admitted<'_>],
        epoch: Epoch,
        database: &mut impl Database,
    ) -> Result<(), Vec<EntryFailure>> {
        for batch in admitted.chunks(self.contract.max_batch) {
            let records: Vec<_> =
                batch.iter().map(|admitted| convert::record(admitted, &self.contract, epoch)).collect();
            let _http = self.guest.store.data_mut().outbound.allow(self.client.clone(), &self.contract);
            let written = self.guest.write(&records, &self.contract.needs, database).await;
            let checked = std::mem::take(&mut self.guest.store.data_mut().checked_statuses);
            // If the call has one record, that record is the cause of any failure.
            let only = if let [only] = batch { Some(only.entry()) } else { None };
            let failures = written
                .flatten()
                .map_err(|failure| vec![EntryFailure { entry: only, failure: checked.restore(failure) }])?;
            if !failures.is_empty() {
                return Err(failures
                    .into_iter()
                    .map(|failed| entry_failure(batch, failed, &checked))
                    .collect());
            }
        }
        Ok(())
    }
}

fn entry_failure(
    batch: &[Admitted<'_>],
    types::RecordFailure { index, failure }: types::RecordFailure,
    checked: &CheckedStatuses,
) -> EntryFailure {
    match batch.get(index as usize) {
        Some(admitted) => {
            EntryFailure { entry: Some(admitted.entry()), failure: checked.restore(failure.into()) }
        }
        None => {
            let message =
                format!("the plugin reports a failure of record {index} in a batch of {}", batch.len());
            EntryFailure { entry: None, failure: Failure::new(Cause::PluginBrokeContract, message) }
        }
    }
}

/// The plugin's three exports. In each result, the outer error is the host's and the inner error is the
/// plugin's.
pub(crate) struct Guest {
    store: Store<Sandbox>,
    exports: Sink,
    requests: mpsc::Receiver<SqlRequest>,
    hash: Arc<str>,
    timeout: Duration,
    broken: bool,
}

impl Guest {
    pub async fn start(spec: &InstanceSpec) -> Result<Self, Failure> {
        let InstanceSpec { compiled: Compiled { component, hash }, limits, log } = spec;
        let (sender, mut requests) = mpsc::channel(1);
        let mut store = Sandbox::store(component.engine(), limits.memory, Arc::clone(log), sender);
        let rules = CallRules { grants: &Grants::default(), may_write: false, timeout: limits.call_timeout };
        let result =
            drive(component.instantiate_async(&mut store), &mut requests, rules, &mut NoDatabase).await;
        let exports = finish_call("its initialisation", result, &mut store)?;
        Ok(Self {
            store,
            exports,
            requests,
            hash: Arc::clone(hash),
            timeout: limits.call_timeout,
            broken: false,
        })
    }

    pub async fn describe(
        &mut self,
        config: &str,
        grants: &Grants,
        database: &mut impl Database,
    ) -> Result<Result<types::Contract, Vec<types::Problem>>, Failure> {
        let call = self.exports.keylane_sink_plugin().call_describe(&mut self.store, config);
        let rules = CallRules { grants, may_write: false, timeout: self.timeout };
        finish_call("`describe`", drive(call, &mut self.requests, rules, database).await, &mut self.store)
    }

    pub async fn open(
        &mut self,
        config: &str,
        grants: &Grants,
        database: &mut impl Database,
    ) -> Result<Result<(), Failure>, Failure> {
        let call = self.exports.keylane_sink_plugin().call_open(&mut self.store, config);
        let rules = CallRules { grants, may_write: false, timeout: self.timeout };
        let opened =
            finish_call("`open`", drive(call, &mut self.requests, rules, database).await, &mut self.store)?;
        Ok(opened.map_err(Into::into))
    }

    async fn write(
        &mut self,
        records: &[types::Record],
        grants: &Grants,
        database: &mut impl Database,
    ) -> Result<Result<Vec<types::RecordFailure>, Failure>, Failure> {
        self.broken = true;
        let started = Instant::now();
        let call = self.exports.keylane_sink_plugin().call_write(&mut self.store, records);
        let result = drive(
            call,
            &mut self.requests,
            CallRules { grants, may_write: true, timeout: self.timeout },
            database,
        )
        .await;
        self.broken = result.returned.is_err();
        tracing::debug!(
            "the plugin {:.12} had {} records for {} µs beside its SQL, and has {} KiB",
            self.hash,
            records.len(),
            started.elapsed().saturating_sub(result.in_database).as_micros(),
            self.store.data().memory() >> 10
        );
        Ok(finish_call("`write`", result, &mut self.store)?.map_err(Into::into))
    }
}

fn finish_call<T>(call: &str, result: CallResult<T>, store: &mut Store<Sandbox>) -> Result<T, Failure> {
    let error_output = store.data_mut().end_call(result.returned.is_err());
    if let Some(failure) = result.host_failure.or(store.data_mut().outbound.violation.take()) {
        return Err(failure);
    }
    let cause = if result.timed_out { Cause::PluginTimedOut } else { Cause::PluginTrapped };
    result.returned.map_err(|error| Failure::new(cause, trap::explain(call, &error, &error_output)))
}
