//! What the instances of a plugin are made from: its compiled code and its limits.

use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::bindings::SinkPre;
use crate::load_error::LoadError;
use crate::log::PluginLog;
use crate::runtime::Runtime;
use crate::sandbox::Sandbox;

/// The memory limit of each instance, and the time limit of each call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub memory: usize,
    pub call_timeout: Duration,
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
