//! A job that waits on Kafka or the store, run beside the thread that polls so that reading goes on.

use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::{Duration, Instant};

use anyhow::Context;
use tracing::Span;

pub(super) enum Background<T> {
    Idle { since: Instant, rest: Duration },
    Running(Receiver<T>),
}

impl<T: Send + 'static> Background<T> {
    /// One that is due at once. If it replaces a running one, that one's result is dropped.
    pub fn due() -> Self {
        Self::due_after(Duration::ZERO)
    }

    pub fn due_after(rest: Duration) -> Self {
        Self::Idle { since: Instant::now(), rest }
    }

    pub fn is_due(&self) -> bool {
        matches!(self, Self::Idle { since, rest } if since.elapsed() >= *rest)
    }

    pub fn start(&mut self, job: impl FnOnce() -> T + Send + 'static) -> anyhow::Result<()> {
        let (done, result) = mpsc::channel();
        let span = Span::current();
        let thread = std::thread::Builder::new().name("lookup".into());
        thread.spawn(move || drop(done.send(span.in_scope(job)))).context("can't start a thread")?;
        *self = Self::Running(result);
        Ok(())
    }

    /// The result, if the job has ended. The next job is then due after `rest`.
    pub fn finished(&mut self, rest: Duration) -> anyhow::Result<Option<T>> {
        let Self::Running(result) = self else { return Ok(None) };
        match result.try_recv() {
            Ok(result) => {
                *self = Self::due_after(rest);
                Ok(Some(result))
            }
            Err(TryRecvError::Empty) => Ok(None),
            Err(TryRecvError::Disconnected) => anyhow::bail!("a look-up crashed"),
        }
    }

    /// The result, if the job ends within `patience`.
    pub fn wait(self, patience: Duration) -> Option<T> {
        let Self::Running(result) = self else { return None };
        result.recv_timeout(patience).ok()
    }
}
