//! Applies an operator's [`OperatorCommand`] to a listed row, and names the result. The rules are in the guard.

use keylane_core::guard::held::{QueuePosition, Reason};
pub use keylane_core::guard::operator::OperatorCommand;
use keylane_core::guard::operator::{NotApplicable, RowChange, SelectedRow};
use keylane_store::HeldRow;

/// The change that `command` makes to `row`. `reason_flag` is the value of `--reason`.
pub fn change_for(
    command: OperatorCommand,
    row: &HeldRow,
    reason_flag: Option<Reason>,
) -> Result<RowChange, NotApplicable> {
    command.change_for(SelectedRow {
        reason: row.reason,
        orphaned: row.orphaned,
        by_reason: reason_flag.is_some(),
        is_retried_call: row.queue_position == Some(QueuePosition::Called),
    })
}

/// The JSON field that counts the records that a command changed, and the words that follow that count in text.
pub fn result_words(command: OperatorCommand) -> (&'static str, &'static str) {
    match command {
        OperatorCommand::Retry { .. } => ("retried", "to be tried again"),
        OperatorCommand::Skip { gap: true } => ("released", "to be applied without the missing versions"),
        OperatorCommand::Skip { gap: false } => ("skipped", "skipped"),
    }
}
