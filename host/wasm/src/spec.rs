//! What the instances of a plugin or a step are made from: compiled code and limits.

use std::sync::Arc;
use std::time::Duration;

use keylane_core::text::quote;
use sha2::{Digest, Sha256};
use wasmtime::component::Component;

use crate::bindings::SinkPre;
use crate::bindings::transform::TransformPre;
use crate::load_error::LoadError;
use crate::log::PluginLog;
use crate::runtime::Runtime;
use crate::sandbox::Sandbox;

const SINK: &str = "keylane:sink/sink";
const TRANSFORM: &str = "keylane:sink/transform";

/// The memory limit of each instance, and the time limit of each call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub memory: usize,
    pub call_timeout: Duration,
}

/// A compiled `.wasm` file, of either world.
pub enum Binary {
    Sink(Compiled),
    Step(CompiledStep),
}

impl Binary {
    /// Compiles on separate threads, so that running plugins continue. The threads end afterwards, because an
    /// idle thread would keep tens of megabytes that the compiler has freed.
    pub async fn new(runtime: &Arc<Runtime>, wasm: Vec<u8>) -> Result<Self, LoadError> {
        let runtime = Arc::clone(runtime);
        let compile = move || {
            let threads = rayon::ThreadPoolBuilder::new().build().map_err(|error| {
                LoadError::Unusable(format!("can't start the compiler's threads: {error}"))
            })?;
            let component = threads.install(|| runtime.compile(&wasm))?;
            Self::link(&runtime, &component, hex::encode(Sha256::digest(&wasm)).into())
        };
        tokio::task::spawn_blocking(compile).await.map_err(|error| LoadError::Unusable(error.to_string()))?
    }

    fn link(runtime: &Runtime, component: &Component, hash: Arc<str>) -> Result<Self, LoadError> {
        let mismatch = |world: &'static str| {
            move |error: wasmtime::Error| {
                LoadError::Unusable(format!("it doesn't implement the world {world}: {error:#}"))
            }
        };
        let world = component.component_type();
        let exports = |interface: &str| {
            world.exports(component.engine()).any(|(name, _)| name.split('@').next() == Some(interface))
        };
        if exports("keylane:sink/plugin") {
            let component = SinkPre::new(runtime.link(component)?).map_err(mismatch(SINK))?;
            return Ok(Self::Sink(Compiled { component, hash }));
        }
        if !exports("keylane:sink/step") {
            return Err(LoadError::Unusable(format!(
                "it doesn't implement the world {SINK}, or {TRANSFORM}"
            )));
        }
        if let Some(name) = imports(component).into_iter().find(|name| has_effects(name)) {
            let reason = format!("it imports {}, but a transform step has no SQL or HTTP", quote(&name));
            return Err(LoadError::Unusable(reason));
        }
        let component = TransformPre::new(runtime.link(component)?).map_err(mismatch(TRANSFORM))?;
        Ok(Self::Step(CompiledStep { component, hash }))
    }
}

/// Whether the interface `name` reaches the store or the network.
fn has_effects(name: &str) -> bool {
    match name.strip_prefix("keylane:sink/") {
        Some(own) => !own.starts_with("types@") && !own.starts_with("log@"),
        None => name.starts_with("wasi:http/outgoing-handler"),
    }
}

/// The sorted names of the interfaces that `component` imports.
fn imports(component: &Component) -> Vec<String> {
    let world = component.component_type();
    let mut names: Vec<String> = world.imports(component.engine()).map(|(name, _)| name.to_owned()).collect();
    names.sort();
    names
}

/// A `.wasm` that implements the world `sink`.
#[derive(Clone)]
pub struct Compiled {
    pub(crate) component: SinkPre<Sandbox>,
    pub(crate) hash: Arc<str>,
}

impl Compiled {
    pub async fn new(runtime: &Arc<Runtime>, wasm: Vec<u8>) -> Result<Self, LoadError> {
        match Binary::new(runtime, wasm).await? {
            Binary::Sink(compiled) => Ok(compiled),
            Binary::Step(_) => Err(LoadError::Unusable(
                "it is a transform step, not a plugin. Name it in a `use` under `transform`".into(),
            )),
        }
    }

    /// The SHA-256 of the plugin's file, in hex.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    /// The sorted names of the interfaces that the plugin imports.
    pub fn imports(&self) -> Vec<String> {
        imports(self.component.instance_pre().component())
    }
}

/// A `.wasm` that implements the world `transform`.
#[derive(Clone)]
pub struct CompiledStep {
    pub(crate) component: TransformPre<Sandbox>,
    hash: Arc<str>,
}

impl CompiledStep {
    pub async fn new(runtime: &Arc<Runtime>, wasm: Vec<u8>) -> Result<Self, LoadError> {
        match Binary::new(runtime, wasm).await? {
            Binary::Step(compiled) => Ok(compiled),
            Binary::Sink(_) => Err(LoadError::Unusable(
                "it is a plugin, not a transform step. Name it in `plugin.use`; `keylane plugin new --transform` makes a step"
                    .into(),
            )),
        }
    }

    /// The SHA-256 of the step's file, in hex.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    /// The sorted names of the interfaces that the step imports.
    pub fn imports(&self) -> Vec<String> {
        imports(self.component.instance_pre().component())
    }
}

/// What every instance of a plugin is made from.
pub(crate) struct InstanceSpec {
    pub compiled: Compiled,
    pub limits: Limits,
    pub log: Arc<PluginLog>,
}
