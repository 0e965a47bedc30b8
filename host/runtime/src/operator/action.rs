//! What an operator may do with a held record, from the command line or the page.

use keylane_core::guard::held::{Reason, Request};
use keylane_store::{HeldRow, Order};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Retry { force: bool },
    Skip { gap: bool },
}

impl Action {
    /// What it means for a row, or why it leaves that row as it is. `named` is `--reason`.
    pub fn order(self, row: &HeldRow, named: Option<Reason>) -> Result<Order, &'static str> {
        use Reason::{Conflict, Early, Failed, Invalid, Late, Waiting};
        match (self, row.reason) {
            (Self::Retry { force: true }, Late | Conflict) => Ok(Order::Ask(Request::Force)),
            (Self::Retry { .. }, reason) if row.orphaned || matches!(reason, Failed | Invalid) => {
                Ok(Order::Ask(Request::Retry))
            }
            (Self::Retry { .. }, Late | Conflict) => Err("applying them out of order takes --force"),
            (Self::Retry { .. }, Early) => Err("they go when their gap fills, or with `held skip --gap`"),
            (Self::Retry { .. }, _) => Err("they go by themselves"),
            (Self::Skip { gap: true }, Early) if !row.orphaned => Ok(Order::Ask(Request::Gap)),
            (Self::Skip { gap: true }, _) => Err("--gap is only for records that wait at a gap"),
            // Whoever skips a key's bad record doesn't mean to lose the good ones behind it.
            (Self::Skip { .. }, Waiting) if named.is_none() && !row.orphaned => {
                Err("they go by themselves; to drop them, add --reason waiting")
            }
            (Self::Skip { .. }, _) => Ok(Order::Skip),
        }
    }

    /// The name of its count in JSON, and what is said of that many records.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Retry { .. } => ("retried", "to be tried again"),
            Self::Skip { gap: true } => ("released", "to be applied without the missing versions"),
            Self::Skip { gap: false } => ("skipped", "skipped"),
        }
    }
}
