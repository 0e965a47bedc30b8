//! The operator's rules, on single rows.

use crate::Key;
use crate::guard::held::Reason::{Conflict, Early, Failed, Invalid, Late, Waiting};
use crate::guard::held::{HeldColumns, HeldRecord, Owner, QueuePosition, Reason, Request, State};
use crate::guard::operator::{
    ChangedColumns, NotApplicable, OperatorCommand, RowChange, SelectedRow, SkippedGaps,
};

const NOW: i64 = 1_000;
const RETRY: RowChange = RowChange::SetRequest(Request::Retry);
const FORCE: RowChange = RowChange::SetRequest(Request::Force);
const GAP: RowChange = RowChange::SetRequest(Request::Gap);

fn open(reason: Reason, position: Option<i64>) -> HeldColumns {
    let queue_position = position.map(QueuePosition::InOrder);
    HeldColumns { reason, queue_position, ..HeldRecord::invalid().into_columns() }
}

#[test]
fn each_command_applies_only_to_the_reasons_that_it_can_resolve() {
    use NotApplicable::{Automatic, NeedsForce, NeedsReason, NoGap, WaitsAtGap};
    let changes = |command: OperatorCommand, orphaned, by_reason| {
        [Failed, Invalid, Late, Conflict, Early, Waiting].map(|reason| {
            command.change_for(SelectedRow { reason, orphaned, by_reason, is_retried_call: false })
        })
    };
    assert_eq!(
        changes(OperatorCommand::Retry { force: false }, false, false),
        [Ok(RETRY), Ok(RETRY), Err(NeedsForce), Err(NeedsForce), Err(WaitsAtGap), Err(Automatic)]
    );
    assert_eq!(
        changes(OperatorCommand::Retry { force: true }, false, false),
        [Ok(RETRY), Ok(RETRY), Ok(FORCE), Ok(FORCE), Err(WaitsAtGap), Err(Automatic)]
    );
    assert_eq!(
        changes(OperatorCommand::Skip { gap: true }, false, false),
        [Err(NoGap), Err(NoGap), Err(NoGap), Err(NoGap), Ok(GAP), Err(NoGap)]
    );
    let skipped = Ok(RowChange::Skip);
    assert_eq!(
        changes(OperatorCommand::Skip { gap: false }, false, false),
        [skipped, skipped, skipped, skipped, skipped, Err(NeedsReason)]
    );
    assert_eq!(changes(OperatorCommand::Skip { gap: false }, false, true), [skipped; 6]);

    assert_eq!(changes(OperatorCommand::Retry { force: false }, true, false), [Ok(RETRY); 6]);
    assert_eq!(changes(OperatorCommand::Skip { gap: false }, true, false), [skipped; 6]);
    assert_eq!(changes(OperatorCommand::Skip { gap: true }, true, false), [Err(NoGap); 6]);
}

#[test]
fn a_change_leaves_a_row_that_has_changed_since_the_operator_saw_it() {
    let failed = open(Failed, Some(2));
    let claimed = HeldColumns {
        state: State::Claimed,
        queue_position: Some(QueuePosition::Called),
        owner: Some(Owner(1)),
        ..failed.clone()
    };
    let released = HeldColumns { state: State::Released, ..open(Failed, None) };
    let skipped = HeldColumns { state: State::Skipped, ..failed.clone() };
    for change in [RETRY, RowChange::Skip] {
        assert!(change.update(Failed, &failed, NOW).is_some());
        for changed in [&open(Waiting, Some(2)), &claimed, &released, &skipped] {
            assert_eq!(change.update(Failed, changed, NOW), None, "{changed:?}");
        }
    }
}

#[test]
fn a_call_that_is_being_retried_is_skipped_with_no_reason_flag_and_keeps_its_lease() {
    let selected = SelectedRow { reason: Waiting, orphaned: false, by_reason: false, is_retried_call: true };
    assert_eq!(OperatorCommand::Skip { gap: false }.change_for(selected), Ok(RowChange::Skip));
    let lease_end = Some(NOW + 40_000);
    let retried = HeldColumns {
        queue_position: Some(QueuePosition::Called),
        owner: Some(Owner(1)),
        due_at: lease_end,
        ..open(Waiting, None)
    };
    let skipped = ChangedColumns { state: State::Skipped, request: None, due_at: lease_end };
    assert_eq!(RowChange::Skip.update(Waiting, &retried, NOW), Some(skipped));
}

#[test]
fn a_skipped_row_is_due_only_if_it_is_in_a_queue() {
    let skipped = |due_at| Some(ChangedColumns { state: State::Skipped, request: None, due_at });
    assert_eq!(RowChange::Skip.update(Failed, &open(Failed, Some(2)), NOW), skipped(Some(NOW)));
    assert_eq!(RowChange::Skip.update(Failed, &open(Failed, None), NOW), skipped(None));
}

#[test]
fn skipping_a_gap_reaches_each_idle_row_before_the_selected_rows_once() {
    let key = Key::new(&["a"]);
    let selected = [7, 5].map(|number| (Some(&key), Some(QueuePosition::InOrder(number))));
    let gaps = SkippedGaps::new(GAP, Early, selected);
    assert_eq!(gaps.bounds().collect::<Vec<_>>(), [(&key, QueuePosition::InOrder(7))]);

    let skipped = HeldColumns { state: State::Skipped, ..open(Failed, Some(3)) };
    for row in [open(Early, Some(6)), open(Waiting, Some(3)), skipped] {
        let expected = ChangedColumns { state: row.state, request: Some(Request::Gap), due_at: Some(NOW) };
        assert_eq!(gaps.update(&key, &row, NOW), Some(expected));
        assert_eq!(gaps.update(&Key::new(&["b"]), &row, NOW), None);
        let updated = HeldColumns { request: expected.request, due_at: expected.due_at, ..row };
        assert_eq!(gaps.update(&key, &updated, NOW), None);
    }
    let retrying = HeldColumns { request: Some(Request::Retry), ..open(Waiting, Some(3)) };
    for row in [open(Early, Some(7)), open(Failed, Some(3)), open(Early, None), retrying] {
        assert_eq!(gaps.update(&key, &row, NOW), None, "{row:?}");
    }

    let skips_gaps = |change, reason| SkippedGaps::new(change, reason, selected).bounds().next().is_some();
    assert!(skips_gaps(RETRY, Failed));
    assert!(!skips_gaps(RETRY, Invalid) && !skips_gaps(FORCE, Late) && !skips_gaps(RowChange::Skip, Early));
}
