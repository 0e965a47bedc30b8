//! What an instance can reach: WASI with no files, sockets or environment, and a bounded memory.

use std::sync::Arc;
use std::time::Duration;

use keylane_core::text::clip;
use tokio::sync::mpsc;
use wasmtime::component::ResourceTable;
use wasmtime::{Engine, ResourceLimiter, Store, UpdateDeadline};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use crate::bindings::log::Level;
use crate::call::SqlRequest;
use crate::fence::Fences;
use crate::http::{CheckedStatuses, Outbound};
use crate::log::{MAX_LINE_BYTES, PluginLog};
use crate::output_buffer::OutputBuffer;
use crate::redis::Servers;

pub(crate) struct Sandbox {
    /// SQL requests go to the task that drives the call, because that task owns the transaction.
    pub requests: mpsc::Sender<SqlRequest>,
    pub log: Arc<PluginLog>,
    /// The last error that this call logged. If the call then traps, this error explains the trap.
    pub last_error: Option<String>,
    pub outbound: Outbound,
    pub checked_statuses: CheckedStatuses,
    pub redis: Servers,
    pub fences: Fences,
    pub fence_window: Duration,
    /// Present during the `open` that checks the target.
    pub check_warnings: Option<Vec<String>>,
    stdout: OutputBuffer,
    stderr: OutputBuffer,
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
        requests: mpsc::Sender<SqlRequest>,
    ) -> Store<Self> {
        let stdout = OutputBuffer::default();
        let stderr = OutputBuffer::default();
        let mut wasi = WasiCtx::builder();
        wasi.stdout(stdout.clone()).stderr(stderr.clone());
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        let sandbox = Self {
            requests,
            log,
            last_error: None,
            stdout,
            stderr,
            memory: MemoryLimit { used: 0, limit: memory },
            wasi: wasi.build(),
            http: WasiHttpCtx::new(),
            outbound: Outbound::new(),
            checked_statuses: CheckedStatuses::default(),
            redis: Servers::default(),
            fences: Fences::default(),
            fence_window: Duration::ZERO,
            check_warnings: None,
            resources: ResourceTable::new(),
        };
        let mut store = Store::new(engine, sandbox);
        store.limiter(|sandbox| &mut sandbox.memory);
        store.epoch_deadline_callback(|_| {
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        store
    }

    /// The total bytes of the instance's memories and tables, which never shrink.
    pub fn memory(&self) -> usize {
        self.memory.used
    }

    /// Logs what a call printed. If the call `trapped`, its standard error is not logged. Returns the
    /// standard error or, if that is empty, the last error that the call logged.
    pub fn end_call(&mut self, trapped: bool) -> String {
        let stderr = self.stderr.take();
        let last_error = self.last_error.take();
        for (level, text) in
            [(Level::Info, self.stdout.take().as_str()), (Level::Warn, if trapped { "" } else { &stderr })]
        {
            text.lines().for_each(|line| self.log.write(level, &clip(line, MAX_LINE_BYTES)));
        }
        if stderr.is_empty() { last_error.unwrap_or_default() } else { stderr }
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
