//! Signals that stop the process.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Call this before a process that runs pipelines shows that it is up. From then on, SIGHUP can't end the process;
/// the pipelines treat it as a request to reload.
pub fn handle_signals() -> anyhow::Result<CancellationToken> {
    drop(signal(SignalKind::hangup())?);
    shutdown_on_signal()
}

/// The first SIGTERM or SIGINT starts a graceful shutdown. A second signal exits immediately, which also loses no record.
pub fn shutdown_on_signal() -> anyhow::Result<CancellationToken> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let shutdown = CancellationToken::new();
    let trigger = shutdown.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            if trigger.is_cancelled() {
                crate::exit(1);
            }
            tracing::info!("stopping once the running batches have finished");
            trigger.cancel();
        }
    });
    Ok(shutdown)
}
