//! What an instance can reach: WASI with no files, sockets or environment, and a bounded memory.

use std::sync::Arc;

use tokio::sync::mpsc;
use wasmtime::component::ResourceTable;
use wasmtime::{Engine, ResourceLimiter, Store, UpdateDeadline};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use crate::call::Asked;
use crate::log::PluginLog;
use crate::outbound::Outbound;

pub(crate) struct Sandbox {
    /// SQL goes to whoever drives the call, since the transaction is theirs.
    pub requests: mpsc::Sender<Asked>,
    pub log: Arc<PluginLog>,
    /// The last error that this call logged, which explains a trap that follows it.
    pub last_words: Option<String>,
    pub outbound: Outbound,
    memory: MemoryLimit,
    wasi: WasiCtx,
    http: WasiHttpCtx,
    resources: ResourceTable,
}

impl Sandbox {
    pub fn store(
        engine: &Engine,
        memory: usize,
        log: Arc<PluginLog>,
        requests: mpsc::Sender<Asked>,
    ) -> Store<Self> {
        let sandbox = Self {
            requests,
            log,
            last_words: None,
            memory: MemoryLimit { used: 0, limit: memory },
            wasi: WasiCtx::builder().allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false).build(),
            http: WasiHttpCtx::new(),
            outbound: Outbound::new(),
            resources: ResourceTable::new(),
        };
        let mut store = Store::new(engine, sandbox);
        store.limiter(|sandbox| &mut sandbox.memory);
        store.epoch_deadline_callback(|_| {
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        store
    }
}

/// One budget for all of an instance's memories and tables.
struct MemoryLimit {
    used: usize,
    limit: usize,
}

impl MemoryLimit {
    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.used = self.used.saturating_add(bytes);
        if self.used > self.limit {
            wasmtime::bail!("it needs more than limits.plugin_memory, {} MiB", self.limit >> 20);
        }
        Ok(true)
    }
}

impl ResourceLimiter for MemoryLimit {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current))
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))
    }
}

impl WasiView for Sandbox {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.resources }
    }
}

impl WasiHttpView for Sandbox {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { ctx: &mut self.http, hooks: &mut self.outbound, table: &mut self.resources }
    }
}
