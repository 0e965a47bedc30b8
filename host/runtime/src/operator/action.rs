//! Applies an operator's [`Action`] to a listed row, and names the result. The rules are in the guard.

use keylane_core::guard::held::Reason;
pub use keylane_core::guard::operator::Action;
use keylane_core::guard::operator::{NotApplicable, Order, SelectedRow};
use keylane_store::HeldRow;

/// The order that `action` gives for `row`. `reason_flag` is the value of `--reason`.
pub fn order_for(action: Action, row: &HeldRow, reason_flag: Option<Reason>) -> Result<Order, NotApplicable> {
    action.order(SelectedRow { reason: row.reason, orphaned: row.orphaned, by_reason: reason_flag.is_some() })
}

/// The JSON field that counts the records an action changed, and the words that follow that count in text.
pub fn result_words(action: Action) -> (&'static str, &'static str) {
    match action {
        Action::Retry { .. } => ("retried", "to be tried again"),
        Action::Skip { gap: true } => ("released", "to be applied without the missing versions"),
        Action::Skip { gap: false } => ("skipped", "skipped"),
    }
}
