//! Tickets, which confirm fenced calls without a write of their guard rows.

use keylane_core::Outcome::{Applied, Duplicate, Held, Stale};
use keylane_core::failure::Action;
use keylane_core::guard::held::Reason;
use keylane_core::guard::{Disposition, judge};
use keylane_core::{Cause, Offset};
use keylane_harness::{Database, Server, block_on, on_servers, until};
use keylane_store::PendingKeys;

use crate::calls::{Instance, record};

fn ticket_rows(database: &Database) -> u64 {
    database.number("SELECT COUNT(*) FROM keylane_tickets")
}

fn a_confirmation_writes_no_guard_row_and_every_reader_sees_it(server: Server) {
    let database = Database::new(server);
    let [mut first, mut second] = [1, 2].map(|owner| Instance::new(&database, "p", owner));
    let stored = || database.rows("SELECT HEX(version), HEX(details) FROM keylane_guard ORDER BY guard_key");
    for (version, offset) in [(1, 0), (2, 10)] {
        let answers = first.call(&[record(offset, "a", version), record(offset + 1, "b", version)]);
        let (claimed, pending) = (stored(), first.row("a").pending.map(|pending| pending.version));
        assert_eq!(first.try_judge(&answers[..1]), Ok(vec![Disposition::Done(Applied)]));
        assert_eq!((second.row("a").applied, ticket_rows(&database)), (pending.clone(), 1));
        assert_eq!(second.claims(&mut PendingKeys::default()), [(offset + 1, false)]);
        let page = block_on(second.connection.forgetting().rows_after(&second.pipeline, None)).unwrap();
        assert_eq!((&page[0].1.applied, page[1].1.pending.is_some()), (&pending, true));

        assert_eq!(first.try_judge(&answers[1..]), Ok(vec![Disposition::Done(Applied)]));
        assert_eq!((stored(), ticket_rows(&database)), (claimed, 0));
        // As after a commit whose answer was lost.
        assert_eq!(first.try_judge(&answers), Ok(vec![Disposition::Done(Duplicate); 2]));
    }
    assert_eq!(second.try_judge(&[record(20, "a", 1)]), Ok(vec![Disposition::Done(Stale)]));

    first.call(&[record(21, "a", 3)]);
    block_on(first.connection.pipelines().reset("p")).unwrap();
    assert_eq!(ticket_rows(&database), 0);
}

fn a_ticket_that_is_taken_away_confirms_nothing_and_its_answer_still_counts(server: Server) {
    let database = Database::new(server);
    let [mut first, mut second] = [1, 2].map(|owner| Instance::new(&database, "p", owner));
    let answers = first.call(&[record(0, "a", 1), record(1, "b", 1)]);
    assert_eq!(second.try_judge(&[record(2, "a", 2)]), Ok(vec![Disposition::Done(Held(Reason::Waiting))]));
    assert!(second.row("a").pending.is_some() && second.row("a").applied.is_none());

    assert_eq!(first.try_judge(&answers), Ok(vec![Disposition::Done(Applied); 2]));
    let row = second.row("a");
    assert!(row.pending.is_none() && row.applied.is_some() && row.has_queue);
    assert_eq!(ticket_rows(&database), 0);
}

fn a_confirmation_beside_the_keys_next_claim_keeps_both(server: Server) {
    let database = Database::new(server);
    let mut instance = Instance::new(&database, "p", 1);
    let answers = instance.call(&[record(0, "a", 1)]);
    let confirmed = instance.row("a").pending.map(|pending| pending.version);
    instance.try_judge(&[answers[0].clone(), record(1, "a", 2)]).unwrap();
    let row = instance.row("a");
    assert_eq!((row.applied, row.pending.unwrap().version.offset), (confirmed, Offset(1)));
    assert_eq!(ticket_rows(&database), 1);
}

/// SQLite has one writer at a time, so it has no such race.
fn a_batch_whose_ticket_is_taken_away_meanwhile_runs_again(server: Server) {
    let database = Database::new(server);
    let [mut first, mut second] = [1, 2].map(|owner| Instance::new(&database, "p", owner));
    let answers = first.call(&[record(0, "a", 1), record(1, "b", 1)]);
    let rules = first.rules();
    let mut transaction = block_on(first.connection.begin()).unwrap();
    let snapshot = block_on(transaction.lock(&first.pipeline, &answers)).unwrap();
    second.try_judge(&[record(2, "a", 2)]).unwrap();
    let written = block_on(transaction.write(&first.pipeline, &judge(&answers, snapshot, &rules).writes));
    assert_eq!(written.unwrap_err().action(), Action::RunAgain);
    block_on(transaction.rollback());

    assert!(first.row("a").pending.is_some() && first.row("b").pending.is_some());
    assert_eq!(first.try_judge(&answers), Ok(vec![Disposition::Done(Applied); 2]));
}

fn two_batches_that_take_each_others_tickets_do_not_deadlock(server: Server) {
    let database = Database::new(server);
    let [mut first, mut second] = [1, 2].map(|owner| Instance::new(&database, "p", owner));
    let ours = [first.call(&[record(0, "a", 1)]), vec![record(2, "b", 2)]].concat();
    let theirs = [second.call(&[record(1, "b", 1)]), vec![record(3, "a", 2)]].concat();
    let rules = first.rules();
    let mut transaction = block_on(first.connection.begin()).unwrap();
    let snapshot = block_on(transaction.lock(&first.pipeline, &ours)).unwrap();
    std::thread::scope(|scope| {
        let other = scope.spawn(|| second.try_judge(&theirs));
        until("the other batch waits", || other.is_finished() || database.queued() == 1);
        block_on(transaction.write(&first.pipeline, &judge(&ours, snapshot, &rules).writes)).unwrap();
        block_on(transaction.commit()).unwrap();
        assert_ne!(other.join().unwrap().unwrap_err().cause, Cause::Deadlock);
    });

    assert!(first.row("a").applied.is_some() && first.row("b").applied.is_none());
    assert_eq!(second.try_judge(&theirs[..1]), Ok(vec![Disposition::Done(Applied)]));
    assert_eq!(ticket_rows(&database), 0);
}

on_servers!(remote:
    a_batch_whose_ticket_is_taken_away_meanwhile_runs_again,
    two_batches_that_take_each_others_tickets_do_not_deadlock,
);

on_servers!(all:
    a_confirmation_writes_no_guard_row_and_every_reader_sees_it,
    a_ticket_that_is_taken_away_confirms_nothing_and_its_answer_still_counts,
    a_confirmation_beside_the_keys_next_claim_keeps_both,
);
