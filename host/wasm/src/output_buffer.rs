//! Buffers a plugin's standard output or standard error until its call ends.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

/// Of longer output only the end is kept, because a crash is reported at the end.
const MAX_BYTES: usize = 64 << 10;

#[derive(Clone, Default)]
pub(crate) struct OutputBuffer(Arc<Mutex<VecDeque<u8>>>);

impl OutputBuffer {
    pub fn take(&self) -> String {
        String::from_utf8_lossy(std::mem::take(&mut *self.0.lock()).make_contiguous()).into_owned()
    }
}

impl OutputStream for OutputBuffer {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let mut buffer = self.0.lock();
        buffer.extend(&bytes[bytes.len().saturating_sub(MAX_BYTES)..]);
        let surplus = buffer.len().saturating_sub(MAX_BYTES);
        buffer.drain(..surplus);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_BYTES)
    }
}

#[async_trait::async_trait]
impl Pollable for OutputBuffer {
    async fn ready(&mut self) {}
}

impl IsTerminal for OutputBuffer {
    /// Claims to be a terminal, so that libc flushes at the end of each line.
    fn is_terminal(&self) -> bool {
        true
    }
}

impl StdoutStream for OutputBuffer {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 calls this, and WASI 0.3 is not linked.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}
