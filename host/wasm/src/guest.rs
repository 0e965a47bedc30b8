//! Calls a plugin's exports, each under its own rules.

use std::sync::Arc;
use std::time::{Duration, Instant};

use keylane_core::contract::Grants;
use keylane_core::{Cause, Failure};
use tokio::sync::mpsc;
use wasmtime::Store;

use crate::bindings::{Sink, types};
use crate::call::{CallResult, CallRules, Database, NoDatabase, SqlRequest, drive};
use crate::sandbox::Sandbox;
use crate::spec::{Compiled, InstanceSpec};
use crate::{fence, trap};

/// The plugin's three exports. In each result, the outer error is the host's and the inner error is the
/// plugin's.
pub(crate) struct Guest {
    pub store: Store<Sandbox>,
    exports: Sink,
    requests: mpsc::Receiver<SqlRequest>,
    hash: Arc<str>,
    pub timeout: Duration,
    pub broken: bool,
}

impl Guest {
    pub async fn start(spec: &InstanceSpec) -> Result<Self, Failure> {
        let InstanceSpec { compiled: Compiled { component, hash }, limits, log } = spec;
        let (sender, mut requests) = mpsc::channel(1);
        let mut store = Sandbox::store(component.engine(), limits.memory, Arc::clone(log), sender);
        store.data_mut().fence_window = fence::window(limits.call_timeout);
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
        let call = self.exports.keylane_sink1_0_0_plugin().call_describe(&mut self.store, config);
        let rules = CallRules { grants, may_write: false, timeout: self.timeout };
        finish_call("`describe`", drive(call, &mut self.requests, rules, database).await, &mut self.store)
    }

    pub async fn open(
        &mut self,
        config: &str,
        grants: &Grants,
        database: &mut impl Database,
    ) -> Result<Result<(), Failure>, Failure> {
        let call = self.exports.keylane_sink1_0_0_plugin().call_open(&mut self.store, config);
        let rules = CallRules { grants, may_write: false, timeout: self.timeout };
        let opened =
            finish_call("`open`", drive(call, &mut self.requests, rules, database).await, &mut self.store)?;
        Ok(opened.map_err(Into::into))
    }

    /// Also returns the first record that the plugin listed as failed, even if the host's own failure overrides the list.
    pub async fn write(
        &mut self,
        records: &[types::Record],
        grants: &Grants,
        database: &mut impl Database,
    ) -> (Result<Result<Vec<types::RecordFailure>, Failure>, Failure>, Option<usize>) {
        self.broken = true;
        let started = Instant::now();
        let call = self.exports.keylane_sink1_0_0_plugin().call_write(&mut self.store, records);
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
        let listed = result.returned.iter().flatten().flatten();
        let first_listed = listed.map(|failed| failed.index as usize).min();
        let written = finish_call("`write`", result, &mut self.store);
        (written.map(|written| written.map_err(Into::into)), first_listed)
    }
}

pub(crate) fn finish_call<T>(
    call: &str,
    result: CallResult<T>,
    store: &mut Store<Sandbox>,
) -> Result<T, Failure> {
    let error_output = store.data_mut().end_call(result.returned.is_err());
    let sandbox = store.data_mut();
    let violation = sandbox.outbound.violation.take().or(sandbox.fences.violation.take());
    if let Some(failure) = result.host_failure.or(violation) {
        return Err(failure);
    }
    let cause = if result.timed_out { Cause::PluginTimedOut } else { Cause::PluginTrapped };
    result.returned.map_err(|error| Failure::new(cause, trap::explain(call, &error, &error_output)))
}
