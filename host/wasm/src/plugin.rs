//! A compiled plugin with its configuration and its contract.

use std::sync::Arc;
use std::time::Duration;

use keylane_core::contract::{Grants, Problem};
use keylane_core::{Contract, Failure};
use sha2::{Digest, Sha256};

use crate::bindings::SinkPre;
use crate::call::{Database, NoDatabase};
use crate::instance::Guest;
use crate::log::PluginLog;
use crate::outbound::Client;
use crate::sandbox::Sandbox;
use crate::{Instance, Runtime, Tls};

/// For each instance, and each call.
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

/// What every instance of a plugin is made from.
pub(crate) struct Blueprint {
    pub component: SinkPre<Sandbox>,
    pub limits: Limits,
    pub log: Arc<PluginLog>,
}

pub struct Plugin {
    blueprint: Blueprint,
    config: String,
    contract: Arc<Contract>,
    client: Option<Arc<Client>>,
    hash: String,
}

impl Plugin {
    /// Compiles `wasm` on a thread of its own, and asks it for the contract of `config`, a JSON object.
    pub async fn load(
        runtime: &Arc<Runtime>,
        wasm: Vec<u8>,
        config: String,
        limits: Limits,
        tls: &Tls,
    ) -> Result<Self, LoadError> {
        let runtime = Arc::clone(runtime);
        let compiling =
            tokio::task::spawn_blocking(move || (runtime.compile(&wasm), hex::encode(Sha256::digest(&wasm))));
        let (component, hash) = compiling.await.map_err(|error| LoadError::Unusable(error.to_string()))?;
        let blueprint = Blueprint { component: component?, limits, log: Arc::default() };

        let unusable = |failure: Failure| LoadError::Unusable(failure.to_string());
        let mut guest = Guest::start(&blueprint).await.map_err(unusable)?;
        let described =
            guest.describe(&config, &Grants::default(), &mut NoDatabase).await.map_err(unusable)?;
        let declaration = described.map_err(|problems| problems.into_iter().map(Into::into).collect());
        let contract = declaration
            .and_then(|declared| Contract::new(declared.into()))
            .map_err(LoadError::Misconfigured)?;
        let client = Client::for_contract(&contract, tls, &blueprint.log)
            .map_err(|error| LoadError::Unusable(format!("can't set up TLS: {error}")))?;
        Ok(Self { blueprint, config, contract: Arc::new(contract), client, hash })
    }

    /// The caller must grant its `needs` before opening an instance, which may then use exactly those.
    pub fn contract(&self) -> &Contract {
        &self.contract
    }

    /// The SHA-256 of its file, in hex.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    /// Makes an instance. No record is to blame if that fails, so the failure is the pipeline's.
    pub async fn open(&self, database: &mut impl Database) -> Result<Instance, Failure> {
        let opening = async {
            let mut guest = Guest::start(&self.blueprint).await?;
            guest.open(&self.config, &self.contract.needs, database).await??;
            Ok(Instance::new(guest, Arc::clone(&self.contract), self.client.clone()))
        };
        opening.await.map_err(|failure| match failure {
            Failure::Retry { why, after } => Failure::Outage { why, after },
            Failure::Doubtful(why) | Failure::Reject(why) => Failure::Fatal(why),
            other => other,
        })
    }
}
