//! The plugin instance of one worker or caller.

use keylane_core::Failure;
use keylane_core::engine::Call;
use keylane_core::failure::{Cause, EntryFailure};
use keylane_core::guard::Epoch;
use keylane_core::sql::{Reply, Request};
use keylane_store::{Connection, Transaction};
use keylane_wasm::{Database, Instance, NoDatabase, Plugin};

/// An instance is opened when there is first work for it, and again after it has trapped.
#[derive(Default)]
pub struct InstanceSlot(Option<Instance>);

impl InstanceSlot {
    pub fn is_open(&self) -> bool {
        self.0.as_ref().is_some_and(|instance| !instance.is_broken())
    }

    /// Opens an instance, unless one is open. The plugin's `open` runs in a transaction that is rolled back, so that
    /// it can have no effect outside the guard.
    pub async fn open(&mut self, plugin: &Plugin, connection: &mut Connection) -> Result<(), Failure> {
        if !self.is_open() {
            self.0 = None;
            let mut transaction = connection.begin_reading().await?;
            let opened = plugin.open(&mut PluginSql(&mut transaction)).await;
            transaction.rollback().await;
            self.0 = Some(opened?);
        }
        Ok(())
    }

    /// Like [`InstanceSlot::open`], for a caller, which has no connection.
    pub async fn open_for_calls(&mut self, plugin: &Plugin) -> Result<(), Failure> {
        if !self.is_open() {
            self.0 = None;
            self.0 = Some(plugin.open(&mut NoDatabase).await?);
        }
        Ok(())
    }

    /// Makes a call of an external plugin.
    pub async fn call(&mut self, call: &Call, token_epoch: Epoch) -> Result<(), Vec<EntryFailure>> {
        self.instance()?.write(&call.admitted(), token_epoch, &mut NoDatabase).await
    }

    pub fn instance(&mut self) -> Result<&mut Instance, Failure> {
        self.0.as_mut().ok_or_else(|| Failure::new(Cause::Internal, "the plugin was not opened"))
    }
}

/// A transaction, as a plugin sees it.
pub(super) struct PluginSql<'a, 'b>(pub &'a mut Transaction<'b>);

impl Database for PluginSql<'_, '_> {
    async fn serve(&mut self, request: Request) -> Result<Reply, Failure> {
        self.0.serve(request).await
    }

    fn take_misfits(&mut self) -> Vec<(usize, Failure)> {
        self.0.take_misfits()
    }
}
