//! Between a worker's transactions: creates and alters the tables that its batch needs.

use std::pin::pin;
use std::time::Duration;

use keylane_core::Failure;
use keylane_store::Connection;

use super::generation::PluginGeneration;
use crate::monitor::Waiter;

/// A change that takes longer than this makes the pipeline `waiting`. The wait is renewed at this interval.
const SLOW_CHANGE: Duration = Duration::from_secs(2);

const SLOW_CHANGE_CAUSE: &str =
    "a table is being created or altered. The statement may be rewriting the table, or waiting for a lock";

/// A stop doesn't wait for a change. The database then finishes the statement, or undoes all of it.
pub(super) async fn make(generation: &PluginGeneration, connection: &mut Connection) -> Result<(), Failure> {
    if !connection.has_tables_to_change() {
        return Ok(());
    }
    let PluginGeneration { run, plugin, .. } = generation;
    let limits = run.pipeline.definition().config.limits.schema();
    let change = connection.change_tables(&plugin.contract().needs, limits);
    let mut change = pin!(run.engine.unless_stopping(change));
    loop {
        match tokio::time::timeout(SLOW_CHANGE, &mut change).await {
            Ok(result) => {
                run.pipeline.monitor.waits.end(Waiter::TableChange);
                return result.unwrap_or(Ok(()));
            }
            Err(_) => run.report_wait(Waiter::TableChange, SLOW_CHANGE_CAUSE.into(), SLOW_CHANGE),
        }
    }
}
