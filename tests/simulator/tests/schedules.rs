//! The simulator's run in the test suite.

use keylane_simulator::{explore, trace};

/// If one of these events is rare in a run, that run proves little.
const MUST_HAPPEN: &[&str] = &[
    "applied",
    "duplicate",
    "stale",
    "superseded",
    "early",
    "waiting",
    "failed",
    "invalid",
    "late",
    "conflict",
    "jump",
    "jump accepted",
    "guard forget",
    "claimed",
    "crash",
    "freeze",
    "zombie",
    "rebalance",
    "race lost",
    "foreign key met",
    "commit unanswered",
    "transaction dropped",
    "call timed out",
    "late call",
    "repeat received",
    "held retry",
    "held retry --force",
    "held skip",
    "held skip --gap",
    "receipts pruned",
    "reload",
    "pause",
    "fleet paused",
    "offsets reset",
    "stopped",
    "claim to renew",
    "claim skipped",
    "outage noticed",
    "lost",
    "lost, fenced",
    "lost, found by a sweep",
    "lost record skipped",
    "retention",
    "offsets moved forward",
    "takeover after a lease",
    "takeover during a lease",
    "fence raised",
    "fenced repeat accepted",
    "refused after a newer",
    "delete forgotten",
    "guard reset",
    "replay accepted",
    "replay met a pending record",
    "target emptied",
    "busy key",
];

/// Each of these needs several faults together, or a kind of schedule that few seeds have.
const MUST_SOMETIMES_HAPPEN: &[&str] = &[
    "calls with no fault",
    "copy sent in its place",
    "fenced calls overlap",
    "fenced effect out of order",
    "guard forget during calls",
    "refused after a delete",
    "refused after a reset",
];

#[test]
fn ten_thousand_schedules_reach_every_outcome_and_break_no_promise() {
    let coverage = explore(0..10_000).unwrap_or_else(|counterexample| panic!("{counterexample}"));
    for (events, at_least) in [(MUST_HAPPEN, 100), (MUST_SOMETIMES_HAPPEN, 10)] {
        for what in events {
            assert!(coverage.0.get(what) >= Some(&at_least), "`{what}` is too rare:\n{coverage}");
        }
    }
}

#[test]
fn a_seed_always_gives_the_same_schedule() {
    for seed in 0..50 {
        assert_eq!(trace(seed), trace(seed));
    }
    assert_ne!(trace(0), trace(1));
}
