//! Runs a job that waits for Kafka or the store on its own thread, so that polling continues.

use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::{Duration, Instant};

use anyhow::Context;
use tracing::Span;

pub(super) enum Background<T> {
    Idle { since: Instant, delay: Duration },
    Running(Receiver<T>),
}

impl<T: Send + 'static> Background<T> {
    /// A job that is due at once. If it replaces a running job, that job's result is dropped.
    pub fn due() -> Self {
        Self::due_after(Duration::ZERO)
    }

    pub fn due_after(delay: Duration) -> Self {
        Self::Idle { since: Instant::now(), delay }
    }

    pub fn is_due(&self) -> bool {
        matches!(self, Self::Idle { since, delay } if since.elapsed() >= *delay)
    }

    pub fn start(&mut self, job: impl FnOnce() -> T + Send + 'static) -> anyhow::Result<()> {
        let (done, result) = mpsc::channel();
        let span = Span::current();
        let thread = std::thread::Builder::new().name("lookup".into());
        thread.spawn(move || drop(done.send(span.in_scope(job)))).context("can't start a thread")?;
        *self = Self::Running(result);
        Ok(())
    }

    /// The result, if the job has ended. The next job is then due after `delay`.
    pub fn finished(&mut self, delay: Duration) -> anyhow::Result<Option<T>> {
        let Self::Running(result) = self else { return Ok(None) };
        match result.try_recv() {
            Ok(result) => {
                *self = Self::due_after(delay);
                Ok(Some(result))
            }
            Err(TryRecvError::Empty) => Ok(None),
            Err(TryRecvError::Disconnected) => {
                anyhow::bail!("a background job of the Kafka consumer crashed")
            }
        }
    }

    /// The result, if the job ends within `timeout`.
    pub fn wait(self, timeout: Duration) -> Option<T> {
        let Self::Running(result) = self else { return None };
        result.recv_timeout(timeout).ok()
    }
}
