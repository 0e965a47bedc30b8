//! Mode `latest`: only a key's newest version matters, so an older version is discarded as stale.

use super::{KeyHistory, ModeRules, OperatorSkip, ReceiptUse, exceptions};
use crate::guard::case::Case;
use crate::guard::deletes;
use crate::guard::held::QueuePosition;
use crate::guard::verdict::Verdict;

pub(super) static RULES: ModeRules = ModeRules {
    verdict,
    queue_position: |_| QueuePosition::BY_ARRIVAL,
    missing_version: |_, _| None,
    after_discard: deletes::extend_delete,
    after_forgetting: |_| None,
    receipts: ReceiptUse::RecordsHeldForOperator,
    operator_skip: OperatorSkip::LeavesVersion,
    failure_blocks_key: false,
    supersedes: true,
};

fn verdict(case: &Case<'_>, history: &KeyHistory<'_>) -> Verdict {
    exceptions::verdict(case, history).unwrap_or_else(|| Verdict::by_version(&case.incoming, history.applied))
}
