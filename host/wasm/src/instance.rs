//! One running instance of a plugin.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use keylane_core::contract::Effect;
use keylane_core::failure::{EntryFailure, Refusal};
use keylane_core::guard::{Admitted, Epoch};
use keylane_core::{Cause, Contract, Failure};

use crate::attribution::Attribution;
use crate::bindings::types;
use crate::call::{Database, NoDatabase};
use crate::convert;
use crate::fence::Fences;
use crate::guest::Guest;
use crate::http::{CheckedStatuses, Client};
use crate::zoned::Zoned;

/// The order of the records of an attempt. In both, a key's records are in version order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// A key's records are next to each other.
    ByKey,
    /// The order in which the records were read. The plugin is told that order.
    ByArrival,
}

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

    /// `limits.call_timeout`.
    pub fn call_timeout(&self) -> Duration {
        self.guest.timeout
    }

    pub fn contract(&self) -> &Contract {
        &self.contract
    }

    /// Applies what the guard admitted, in one [`attempt`](Self::attempt).
    pub async fn write(
        &mut self,
        admitted: &[Admitted<'_>],
        epoch: Epoch,
        database: &mut impl Database,
    ) -> Result<(), Vec<EntryFailure>> {
        let records: Vec<&Admitted<'_>> = admitted.iter().collect();
        let failures = match self.attempt(&records, Order::ByKey, epoch, database).await {
            Ok(_) => return Ok(()),
            Err(Refusal::Unnamed { failure, .. }) => return Err(failure.into()),
            Err(Refusal::Named { failures, .. }) => failures.into_iter(),
        };
        Err(failures
            .map(|(index, failure)| EntryFailure { entry: Some(admitted[index].entry()), failure })
            .collect())
    }

    /// Applies `records`, in calls of at most the contract's max batch, until a call fails. Returns the indexes of the
    /// records that had no effect, because the target has higher versions.
    pub async fn attempt(
        &mut self,
        records: &[&Admitted<'_>],
        order: Order,
        epoch: Epoch,
        database: &mut impl Database,
    ) -> Result<Vec<usize>, Refusal> {
        let mut kept_out = Vec::new();
        let mut calls = calls(records, order, &self.contract).into_iter().peekable();
        while let Some(indexes) = calls.next() {
            let batch: Vec<&Admitted<'_>> = indexes.iter().map(|&index| records[index]).collect();
            let arrivals = (order == Order::ByArrival).then_some(indexes.as_slice());
            let in_attempt =
                |in_call: Vec<usize>| Vec::from_iter(in_call.into_iter().map(|index| indexes[index]));
            match self.call(&batch, arrivals, epoch, database).await {
                Ok(stale) => kept_out.extend(in_attempt(stale)),
                // If the call has one record, that record is the cause of any failure.
                Err(Refusal::Unnamed { failure, .. }) if indexes.len() == 1 => {
                    return Err(Refusal::Named { failures: vec![(indexes[0], failure)], is_complete: false });
                }
                Err(Refusal::Unnamed { failure, suspects }) => {
                    return Err(Refusal::Unnamed { failure, suspects: in_attempt(suspects) });
                }
                Err(Refusal::Named { failures, is_complete }) => {
                    let failures =
                        failures.into_iter().map(|(index, failure)| (indexes[index], failure)).collect();
                    return Err(Refusal::Named {
                        failures,
                        is_complete: is_complete && calls.peek().is_none(),
                    });
                }
            }
        }
        Ok(kept_out)
    }

    /// Runs the `open` that checks the target. Returns the plugin's warnings, even if the check then fails.
    pub(crate) async fn check(mut self, config: &str) -> (Vec<String>, Result<(), Failure>) {
        self.guest.store.data_mut().check_warnings = Some(Vec::new());
        let _reach = self.reach_target();
        let opened = self.guest.open(config, &self.contract.needs, &mut NoDatabase).await.flatten();
        let sandbox = self.guest.store.data_mut();
        let verdict = sandbox.outbound.take_untold_failure().map_or(opened, Err);
        (sandbox.check_warnings.take().unwrap_or_default(), verdict)
    }

    /// Lets an external plugin reach its target, until the returned value is dropped.
    fn reach_target(&mut self) -> impl Drop + use<> {
        let timeout = self.guest.timeout;
        self.guest.store.data_mut().outbound.allow(self.client.clone(), &self.contract, timeout)
    }

    /// Makes one call of `write`. The indexes in the result are those of `batch`.
    async fn call(
        &mut self,
        batch: &[&Admitted<'_>],
        arrivals: Option<&[usize]>,
        epoch: Epoch,
        database: &mut impl Database,
    ) -> Result<Vec<usize>, Refusal> {
        let mut records: Vec<_> =
            batch.iter().map(|admitted| convert::record(admitted, &self.contract, epoch)).collect();
        for (record, arrival) in records.iter_mut().zip(arrivals.unwrap_or_default()) {
            record.extensions.push(("arrival".into(), arrival.to_string()));
        }
        if self.contract.is_fenced {
            self.guest.store.data_mut().fences = fences_of(batch)?;
        }
        let _reach = self.reach_target();
        let mut database = Zoned::new(database, &self.contract.zones);
        let mut attribution = Attribution::new(&mut database, batch, &self.contract);
        let (written, first_listed) =
            self.guest.write(&records, &self.contract.needs, &mut attribution).await;
        let checked = std::mem::take(&mut self.guest.store.data_mut().checked_statuses);
        let fences = std::mem::take(&mut self.guest.store.data_mut().fences);
        if let Some(failure) = self.guest.store.data().outbound.take_untold_failure() {
            return Err(failure.into());
        }
        if let Some(refusal) = attribution.take_refusal() {
            return Err(refusal);
        }
        match written.flatten() {
            Ok(listed) => {
                let mut failures = failures_of(listed, batch.len(), &checked)?;
                // A plugin that lists one record may have stopped at its first failure.
                let is_complete = failures.len() > 1;
                fences.add_refusals(&mut failures);
                match failures.is_empty() {
                    true => Ok(attribution.kept_out()),
                    false => Err(Refusal::Named { failures, is_complete }),
                }
            }
            Err(failure) => {
                // A plugin that writes record by record lists first the record whose SQL failed.
                let mut suspects = attribution.into_suspects();
                suspects.extend(first_listed.filter(|index| *index < batch.len()));
                Err(Refusal::Unnamed { failure: checked.restore(failure), suspects })
            }
        }
    }
}

/// The indexes of each call's records. A key's records are next to each other in a call, and the records of a call
/// either all overwrite a higher version in the target, or none does.
///
/// Only SQL can overwrite a version. An external plugin's records must stay in one call, because they share one time
/// limit, and those that it doesn't list as failed count as done.
fn calls(records: &[&Admitted<'_>], order: Order, contract: &Contract) -> Vec<Vec<usize>> {
    let overwrites =
        |index: usize| contract.effect == Effect::Transactional && records[index].overwrites_target();
    let all: Vec<usize> = (0..records.len()).collect();
    let alike = all.chunk_by(|&a, &b| overwrites(a) == overwrites(b));
    let mut calls: Vec<Vec<usize>> =
        alike.flat_map(|run| run.chunks(contract.max_batch)).map(Vec::from).collect();
    if order == Order::ByArrival {
        for call in &mut calls {
            let first_of_key: HashMap<_, _> =
                call.iter().rev().map(|&index| (records[index].key(), index)).collect();
            call.sort_by_key(|&index| first_of_key[records[index].key()]);
        }
    }
    calls
}

fn fences_of(batch: &[&Admitted<'_>]) -> Result<Fences, Failure> {
    let fences: Option<Vec<u64>> = batch.iter().map(|admitted| Some(admitted.fence()?.0)).collect();
    let message = "the plugin is fenced, but a record was admitted without a fence";
    fences.map(Fences::new).ok_or_else(|| Failure::new(Cause::Internal, message))
}

/// The failures that the plugin has `listed` for a batch of `count` records.
fn failures_of(
    listed: Vec<types::RecordFailure>,
    count: usize,
    checked: &CheckedStatuses,
) -> Result<Vec<(usize, Failure)>, Failure> {
    if let Some(types::RecordFailure { index, .. }) =
        listed.iter().find(|failed| failed.index as usize >= count)
    {
        let message = format!("the plugin reports a failure of record {index} in a batch of {count}");
        return Err(Failure::new(Cause::PluginBrokeContract, message));
    }
    let named =
        |failed: types::RecordFailure| (failed.index as usize, checked.restore(failed.failure.into()));
    Ok(listed.into_iter().map(named).collect())
}
