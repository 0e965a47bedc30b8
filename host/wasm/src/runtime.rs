//! The WASM engine that all plugins of a process share, and their compilation.

use std::borrow::Cow;
use std::path::Path;
use std::time::Duration;

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wasmtime::component::{Component, HasSelf, InstancePre, Linker};
use wasmtime::{Cache, CacheConfig, Config, Engine, Module};
use wit_component::ComponentEncoder;

use crate::bindings::Sink;
use crate::load_error::LoadError;
use crate::proposals;
use crate::sandbox::Sandbox;

/// The largest `.wasm` file. A Python plugin, interpreter included, has about 20 MB.
pub const MAX_PLUGIN_BYTES: u64 = 256 << 20;

/// How often a running plugin yields, so that time limits are checked and other tasks can run.
const TICK: Duration = Duration::from_millis(10);

const MAGIC: &[u8] = b"\0asm";
const CORE_MODULE: &[u8] = b"\0asm\x01\0\0\0";

pub struct Runtime {
    linker: Linker<Sandbox>,
}

impl Runtime {
    /// Compiled plugins are stored in `cache`. They are native code, so only this user may have write access
    /// to it.
    pub fn new(cache: Option<&Path>) -> Result<Self, LoadError> {
        Self::build(cache)
            .map_err(|error| LoadError::Unusable(format!("can't start the WASM engine: {error:#}")))
    }

    fn build(cache: Option<&Path>) -> wasmtime::Result<Self> {
        let mut config = Config::new();
        config.epoch_interruption(true);
        if let Some(folder) = cache {
            let mut settings = CacheConfig::new();
            settings.with_directory(folder);
            config.cache(Some(Cache::new(settings)?));
        }
        let engine = Engine::new(&config)?;

        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
        Sink::add_to_linker::<_, HasSelf<_>>(&mut linker, |sandbox| sandbox)?;

        let engine = engine.weak();
        std::thread::Builder::new().name("wasm-clock".into()).spawn(move || {
            while engine.upgrade().inspect(Engine::increment_epoch).is_some() {
                std::thread::sleep(TICK);
            }
        })?;
        Ok(Self { linker })
    }

    /// This takes seconds for a large plugin that isn't cached.
    pub(crate) fn compile(&self, wasm: &[u8]) -> Result<Component, LoadError> {
        let wasm = self.as_component(wasm)?;
        Component::new(self.linker.engine(), &wasm)
            .map_err(|error| LoadError::Unusable(proposals::explain(&wasm, &error)))
    }

    pub(crate) fn link(&self, component: &Component) -> Result<InstancePre<Sandbox>, LoadError> {
        self.linker.instantiate_pre(component).map_err(|error| {
            LoadError::Unusable(format!("it imports what keylane doesn't provide: {error:#}"))
        })
    }

    /// Returns `wasm` as a component. Most compilers emit a core module, which has its world in a custom
    /// section.
    pub fn as_component<'a>(&self, wasm: &'a [u8]) -> Result<Cow<'a, [u8]>, LoadError> {
        if !wasm.starts_with(MAGIC) {
            return Err(LoadError::Unusable("it is not a WebAssembly binary".into()));
        }
        if !wasm.starts_with(CORE_MODULE) {
            return Ok(Cow::Borrowed(wasm));
        }
        // The encoder panics on a truncated module.
        Module::validate(self.linker.engine(), wasm)
            .map_err(|error| LoadError::Unusable(proposals::explain(wasm, &error)))?;
        let encoded = (ComponentEncoder::default().validate(true).module(wasm))
            .and_then(|encoder| {
                encoder.adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)
            })
            .and_then(|encoder| encoder.encode());
        encoded
            .map(Cow::Owned)
            .map_err(|error| LoadError::Unusable(format!("it is not built for keylane:sink: {error:#}")))
    }
}
