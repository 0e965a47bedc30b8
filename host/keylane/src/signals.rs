//! Signals that stop the process.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// For a process that runs pipelines, before it shows that it is up: SIGHUP then reloads, and never ends it.
pub fn handle_signals() -> anyhow::Result<CancellationToken> {
    drop(signal(SignalKind::hangup())?);
    shutdown_on_signal()
}

/// The first SIGTERM or SIGINT stops in good order. A second exits at once, which loses nothing either.
pub fn shutdown_on_signal() -> anyhow::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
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
