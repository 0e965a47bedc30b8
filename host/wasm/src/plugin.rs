//! A compiled plugin with its configuration and its contract.

use std::sync::Arc;
use std::time::Duration;

use keylane_core::contract::{Effect, Grants, Problem};
use keylane_core::failure::Action;
use keylane_core::sql::Request;
use keylane_core::{Cause, Contract, Failure};
use sha2::{Digest, Sha256};

use crate::bindings::SinkPre;
use crate::call::{Database, NoDatabase};
use crate::http::Client;
use crate::instance::Guest;
use crate::log::PluginLog;
use crate::sandbox::Sandbox;
use crate::{Instance, Recorder, Runtime, Tls};

/// The memory limit of each instance, and the time limit of each call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub memory: usize,
    pub call_timeout: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{0}")]
    Unusable(String),
    #[error("the plugin refuses its configuration")]
    Misconfigured(Vec<Problem>),
}

/// A `.wasm` that implements the world.
#[derive(Clone)]
pub struct Compiled {
    pub(crate) component: SinkPre<Sandbox>,
    pub(crate) hash: Arc<str>,
}

impl Compiled {
    /// Compiles on separate threads, so that running plugins continue. The threads end afterwards, because an
    /// idle thread would keep tens of megabytes that the compiler has freed.
    pub async fn new(runtime: &Arc<Runtime>, wasm: Vec<u8>) -> Result<Self, LoadError> {
        let runtime = Arc::clone(runtime);
        let compile = move || {
            let threads = rayon::ThreadPoolBuilder::new().build().map_err(|error| {
                LoadError::Unusable(format!("can't start the compiler's threads: {error}"))
            })?;
            let component = threads.install(|| runtime.compile(&wasm))?;
            Ok(Self { component, hash: hex::encode(Sha256::digest(&wasm)).into() })
        };
        tokio::task::spawn_blocking(compile).await.map_err(|error| LoadError::Unusable(error.to_string()))?
    }

    /// The SHA-256 of the plugin's file, in hex.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    /// The sorted names of the interfaces that the plugin imports.
    pub fn imports(&self) -> Vec<String> {
        let component = self.component.instance_pre().component().component_type();
        let mut names: Vec<String> =
            component.imports(self.component.engine()).map(|(name, _)| name.to_owned()).collect();
        names.sort();
        names
    }
}

/// What every instance of a plugin is made from.
pub(crate) struct InstanceSpec {
    pub compiled: Compiled,
    pub limits: Limits,
    pub log: Arc<PluginLog>,
}

pub struct Plugin {
    spec: InstanceSpec,
    config: String,
    contract: Arc<Contract>,
    /// The HTTP client. A transactional plugin has none, because a request can't be rolled back.
    client: Option<Client>,
}

impl Plugin {
    /// Asks `compiled` for the contract of `config`, a JSON object.
    pub async fn load(
        compiled: Compiled,
        config: String,
        limits: Limits,
        tls: &Tls,
    ) -> Result<Self, LoadError> {
        let spec = InstanceSpec { compiled, limits, log: Arc::default() };
        let unusable = |failure: Failure| LoadError::Unusable(failure.to_string());
        let mut guest = Guest::start(&spec).await.map_err(unusable)?;
        let described =
            guest.describe(&config, &Grants::default(), &mut NoDatabase).await.map_err(unusable)?;
        let declaration = described.map_err(|problems| problems.into_iter().map(Into::into).collect());
        let contract = declaration
            .and_then(|declared| Contract::new(declared.into()))
            .map_err(LoadError::Misconfigured)?;
        let client = (contract.effect == Effect::External)
            .then(|| Client::new(tls, &spec.log))
            .transpose()
            .map_err(|error| LoadError::Unusable(format!("can't set up TLS: {error}")))?;
        Ok(Self { spec, config, contract: Arc::new(contract), client })
    }

    /// The caller must check that the contract's `needs` are granted before it opens an instance. The
    /// instance may use exactly those needs.
    pub fn contract(&self) -> &Contract {
        &self.contract
    }

    pub fn compiled(&self) -> &Compiled {
        &self.spec.compiled
    }

    /// Makes new instances record their HTTP requests in place of sending them.
    pub fn record_requests(&mut self) -> Recorder {
        let recorder = Recorder::default();
        self.client = self.client.take().map(|_| Client::Recorded(recorder.clone()));
        recorder
    }

    /// Makes an instance. No record can be the cause of a failure here, so the whole pipeline waits or stops.
    pub async fn open(&self, database: &mut impl Database) -> Result<Instance, Failure> {
        let opening = async {
            // Report a missing table now and not at the first record, even if the plugin doesn't check for
            // it.
            for table in self.contract.needs.tables.iter().filter(|table| !table.contains('*')).cloned() {
                database.serve(Request::Describe { table }).await?;
            }
            let mut guest = Guest::start(&self.spec).await?;
            guest.open(&self.config, &self.contract.needs, database).await??;
            Ok(Instance::new(guest, Arc::clone(&self.contract), self.client.clone()))
        };
        opening.await.map_err(|failure: Failure| match failure.action() {
            Action::RetryKey { after } => {
                Failure::new(Cause::PluginAskedToWait { after }, failure.to_string())
            }
            Action::RetryThenHold | Action::Hold => {
                Failure::new(Cause::PluginFailedToOpen, failure.to_string())
            }
            Action::RunAgain | Action::Wait { .. } | Action::Stop => failure,
        })
    }
}
