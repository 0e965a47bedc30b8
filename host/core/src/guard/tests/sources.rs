//! Random histories of one row, for each kind of source log, including the repeats that a restarted connector sends.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use proptest::prelude::*;

use crate::contract::filter::Filter;
use crate::contract::identify::{Decoded, DecodedRecord};
use crate::fixtures::{contract, entry, message, seeded};
use crate::guard::held::Owner;
use crate::guard::{OnConflict, Rules, Snapshot, judge};
use crate::record::context::{Context, Source, Weakness};
use crate::record::position::{Capture, SourcePosition};
use crate::value::json::Json;
use crate::{Contract, LogId, Record};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum LogKind {
    Binlog,
    Compressed,
    NoBytes,
    /// A transaction's LSNs are anywhere before its commit.
    Wal,
}

/// One change. There are only three states, so that a row often returns to one. State 0 is no row.
#[derive(Clone, Copy, Debug)]
struct Step {
    before: u8,
    after: u8,
    position: SourcePosition,
}

/// Each draw has the amount to add to the state, whether a transaction starts, and a number for the position.
fn history(kind: LogKind, draws: &[(u8, bool, i64)]) -> Vec<Step> {
    let log = LogId(1);
    let mut state = 0;
    let mut transaction = 1;
    let mut first_lsn = 0;
    let mut steps = Vec::new();
    for (index, &(added, begins, number)) in (1..).zip(draws) {
        if begins {
            transaction += 1;
            first_lsn = number * 100;
        }
        let change = Capture::Change { log, transaction: 0 };
        let (capture, coordinates) = match kind {
            LogKind::Binlog => (change, [1, index, number]),
            LogKind::Compressed => (change, [1, transaction, number]),
            LogKind::NoBytes => (change, [1, -1 - number, 0]),
            LogKind::Wal => {
                let capture =
                    Capture::Committed { log, txid: transaction, previous_commit: transaction * 1_000 };
                (capture, [first_lsn + index, 0, 0])
            }
        };
        let before = state;
        state = (state + added) % 3;
        steps.push(Step {
            before,
            after: state,
            position: SourcePosition { capture, coordinates, time: transaction / 2 },
        });
    }
    steps
}

fn record(contract: &Contract, kind: LogKind, step: Step, offset: i64) -> Record {
    let text = |state: u8| Bytes::from(format!(r#"{{"state":{state}}}"#));
    let after = text(step.after);
    let json = Json::parse(&after).unwrap();
    let source = Source {
        database: None,
        schema: None,
        table: "t".into(),
        key: Err("".into()),
        position: Ok(step.position),
        sent: Some(offset / 3),
    };
    let context = Context {
        before: (step.before != 0).then(|| text(step.before)),
        source: Some(source),
        weakness: (kind != LogKind::Wal).then_some(Weakness::RowNumbersRestart),
        creates: step.before == 0,
        ..Context::default()
    };
    let value = if step.after == 0 { Decoded::Deleted(None) } else { Decoded::Json(&json, after.clone()) };
    let message = Arc::new(message(0, offset, 0, Some("{}")));
    Record::identify(
        contract,
        &Filter::default(),
        &message,
        DecodedRecord { index: 0, value, context: Some(context) },
    )
}

/// Judges each delivery, which is an offset and an index into `steps`. Returns the indexes that were applied, and
/// the number of records held.
fn run(kind: LogKind, steps: &[Step], deliveries: impl Iterator<Item = (i64, usize)>) -> (Vec<usize>, usize) {
    let contract = contract(&["key"], &["source.position"]);
    let rules = Rules::new(&contract, OnConflict::Hold, Owner(1), Duration::ZERO);
    let mut rows = HashMap::new();
    let mut applied = Vec::new();
    let mut held = 0;
    for (offset, index) in deliveries {
        let entries = [entry(record(&contract, kind, steps[index], offset))];
        let judgement = judge(&entries, Snapshot { rows: rows.clone(), ..Snapshot::default() }, &rules);
        applied.extend(judgement.admitted.iter().map(|_| index));
        held += judgement.writes.held_inserts.len();
        rows.extend(judgement.writes.guard_inserts.into_iter().chain(judgement.writes.guard_updates));
    }
    (applied, held)
}

fn histories() -> impl Strategy<Value = (LogKind, Vec<Step>)> {
    let kinds =
        prop::sample::select(vec![LogKind::Binlog, LogKind::Compressed, LogKind::NoBytes, LogKind::Wal]);
    let draws = prop::collection::vec((1..3_u8, prop::bool::weighted(0.3), 0..3_i64), 1..12);
    (kinds, draws).prop_map(|(kind, draws)| (kind, history(kind, &draws)))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn each_change_is_applied_once_and_reading_the_topic_again_changes_nothing((kind, steps) in histories()) {
        let topic = || (0..).zip(0..steps.len());
        prop_assert_eq!(run(kind, &steps, topic().chain(topic())), ((0..steps.len()).collect(), 0));
    }

    #[test]
    fn after_a_connectors_restart_the_row_is_right_or_a_record_is_held(
        (kind, steps) in histories(),
        ends in any::<[prop::sample::Index; 2]>(),
    ) {
        let killed_after = ends[0].index(steps.len());
        let resumes_at = ends[1].index(killed_after + 1);
        let (applied, held) = run(kind, &steps, (0..).zip((0..=killed_after).chain(resumes_at..steps.len())));
        if matches!(kind, LogKind::Binlog | LogKind::Wal) {
            prop_assert_eq!((applied, held), ((0..steps.len()).collect(), 0));
        } else {
            prop_assert!(held > 0 || steps[*applied.last().unwrap()].after == steps.last().unwrap().after);
        }
    }
}
