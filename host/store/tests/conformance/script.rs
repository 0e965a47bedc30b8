//! Runs the same steps on a SQL store and on the in-memory store, and compares the two.
//!
//! The guard gets the in-memory store's clock in both, so all times and fences are exactly the same.

use std::collections::HashSet;
use std::time::Duration;

use keylane_core::contract::{Declaration, Mode};
use keylane_core::fixtures::{entry, identify, message, without_tickets};
use keylane_core::guard::held::{DueRow, Owner, Reason, RecordAddress, Request, RowId, State};
use keylane_core::guard::operator::RowChange;
use keylane_core::guard::script::{Script, Step};
use keylane_core::guard::{Disposition, Entry, OnConflict, Positions, Rules, Snapshot, judge, memory};
use keylane_core::{Contract, Message};
use keylane_harness::{Database, Server, Session, block_on, on_servers};
use keylane_store::{Access, Connection, GapProgress, HeldFilter, HeldRow, Registration};

use crate::connect;

/// A script's clock starts at 0. The real clock is between these two times, in milliseconds.
const AFTER_SCRIPTS: i64 = 1_000_000_000_000;
const FAR_FUTURE: i64 = 100 * AFTER_SCRIPTS;

struct SqlStore {
    connection: Connection,
    pipeline: Registration,
    /// The test's own connection, for reading the tables directly.
    session: Session,
    /// The script's clock.
    now: i64,
}

impl SqlStore {
    fn new(database: &Database, name: &str, contract: &Contract) -> Self {
        let mut connection = connect(database, Access::Write);
        let pipeline = block_on(connection.pipelines().register(name, &contract.to_stored())).unwrap();
        Self { connection, pipeline, session: database.session(), now: 0 }
    }

    fn run(&mut self, step: &Step) -> Vec<Disposition> {
        match step {
            Step::Judge(batch) => {
                let entries = batch.entries(|address| self.row_at(address));
                return self.judge(&entries, &batch.rules, batch.positions());
            }
            Step::RowChange { change, reason, rows } => {
                let mut selected = self.list(*reason).concat();
                selected.retain(|row| rows.contains(&row.address));
                let changed = self.on_real_clock(|sql| sql.change_rows(*change, &[selected]));
                assert_eq!(changed, rows.len() as u64);
            }
            Step::Poll => {}
            Step::Prune => {
                while block_on(self.connection.receipts().prune(&self.pipeline, Duration::ZERO)).unwrap() {}
            }
            Step::AdvanceClock(time) => self.now += time.as_millis() as i64,
        }
        Vec::new()
    }

    /// For `work` that uses the database's clock. A row is due on that clock if it is due on the script's, and a row
    /// that `work` makes due gets the script's time.
    fn on_real_clock<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let now = self.now;
        let own = format!("pipeline = '{}'", self.pipeline.name);
        self.session.run(&format!(
            "UPDATE keylane_held SET due_at = due_at + {FAR_FUTURE} WHERE {own} AND due_at > {now}"
        ));
        let result = work(self);
        self.session.run(&format!(
            "UPDATE keylane_held SET due_at = CASE WHEN due_at > {FAR_FUTURE} THEN due_at - {FAR_FUTURE} ELSE {now} END
             WHERE {own} AND due_at > {AFTER_SCRIPTS}"
        ));
        result
    }

    fn judge(&mut self, entries: &[Entry], rules: &Rules, positions: Positions) -> Vec<Disposition> {
        block_on(async {
            let mut transaction = self.connection.begin().await.unwrap();
            let snapshot = transaction.lock(&self.pipeline, entries).await.unwrap();
            let judgement = judge(entries, Snapshot { now: self.now, positions, ..snapshot }, rules);
            transaction.write(&self.pipeline, &judgement.writes).await.unwrap();
            transaction.commit().await.unwrap();
            judgement.dispositions
        })
    }

    fn row_at(&mut self, address: &RecordAddress) -> RowId {
        let sql = format!(
            "SELECT id FROM keylane_held WHERE pipeline = '{}' AND LOWER(HEX(fingerprint)) = '{}' AND kafka_offset = {}",
            self.pipeline.name,
            hex::encode(address.fingerprint),
            address.offset.0
        );
        self.session.rows(&sql).pop().map_or(RowId::default(), |id| RowId(id.parse().unwrap()))
    }

    /// All pages of the open rows that have `reason`.
    fn list(&mut self, reason: Reason) -> Vec<Vec<HeldRow>> {
        let filter = HeldFilter { reason: Some(reason), ..HeldFilter::default() };
        let mut pages: Vec<Vec<HeldRow>> = Vec::new();
        loop {
            let after = pages.last().and_then(|page| page.last());
            match block_on(self.connection.held_rows().list(&self.pipeline.name, &filter, after)).unwrap() {
                page if page.is_empty() => return pages,
                page => pages.push(page),
            }
        }
    }

    fn change_rows(&mut self, change: RowChange, pages: &[Vec<HeldRow>]) -> u64 {
        let mut progress = GapProgress::default();
        let mut rows = self.connection.held_rows();
        pages
            .iter()
            .map(|page| block_on(rows.change_rows(&self.pipeline, change, page, &mut progress)).unwrap())
            .sum()
    }

    /// Each held row as text, in the form that [`describe_held`] gives.
    fn held(&mut self) -> Vec<String> {
        let hex = |column| format!("CASE WHEN {column} IS NOT NULL THEN LOWER(HEX({column})) END");
        let sql = format!(
            "SELECT due_at, kafka_offset, state, reason, turn, owner, request, {}, error,
                 CASE WHEN kafka_headers IS NULL THEN 'false' ELSE 'true' END
             FROM keylane_held WHERE pipeline = '{}' ORDER BY id",
            ["whole_key", "receipt", "version", "content"].map(hex).join(", "),
            self.pipeline.name
        );
        self.session.rows(&sql)
    }

    #[track_caller]
    fn expect_same_guard_rows(&mut self, memory: &memory::Store, context: &str) {
        for (key, expected) in &memory.rows {
            let state = block_on(self.connection.held_rows().key_state(&self.pipeline, key)).unwrap();
            assert_eq!(state.row.as_ref(), Some(expected), "{context}");
        }
    }

    /// A SQL store may read ahead in queues, so its poll must lie between the memory store's two kinds of poll.
    #[track_caller]
    fn expect_same_reads(&mut self, memory: &memory::Store, context: &str) {
        let limits = (usize::MAX, usize::MAX);
        let polled = self.on_real_clock(|sql| {
            block_on(sql.connection.due_rows().poll(&sql.pipeline, &HashSet::new(), limits))
        });
        let polled = describe_due(polled.unwrap());
        let due = describe_due(memory.due_rows(false));
        let due_or_queued = describe_due(memory.due_rows(true));
        assert!(due.is_subset(&polled), "{context}: {polled:?} lacks some of {due:?}");
        assert!(polled.is_subset(&due_or_queued), "{context}: {polled:?} exceeds {due_or_queued:?}");

        let summary = block_on(self.connection.held_rows().summary(&self.pipeline.name)).unwrap();
        for reason in Reason::ALL {
            let expected = memory.open().filter(|row| row.columns.reason == *reason).count() as u64;
            assert_eq!(summary.counts.get(reason).copied().unwrap_or(0), expected, "{context}");
        }
        let expected =
            memory.open().filter(|row| row.columns.reason.needs_operator() && row.columns.request.is_none());
        let count = block_on(self.connection.held_rows().count_needing_operator(&self.pipeline.name));
        assert_eq!(count, Ok(expected.count() as u64), "{context}");
    }
}

fn or_null(value: Option<impl ToString>) -> String {
    value.map_or("NULL".to_owned(), |value| value.to_string())
}

fn describe_held(memory: &memory::Store) -> Vec<String> {
    let describe = |memory::Row { address, key, columns, error, .. }: &memory::Row| {
        let version = columns.version.as_ref();
        [
            or_null(columns.due_at),
            address.offset.0.to_string(),
            columns.state.name().to_owned(),
            columns.reason.name().to_owned(),
            or_null(columns.queue_position.map(|position| position.to_column())),
            or_null(columns.owner.map(|owner| owner.0)),
            or_null(columns.request.map(Request::name)),
            or_null(key.as_ref().map(|key| hex::encode(key.as_bytes()))),
            or_null(columns.receipt.map(|receipt| hex::encode(receipt.0))),
            or_null(version.map(|version| hex::encode(version.version.encode()))),
            or_null(
                version
                    .and_then(|version| version.change.content_column())
                    .map(|content| hex::encode(content.0)),
            ),
            error.clone(),
            // Whether the row still has its message.
            matches!(columns.state, State::Open | State::Claimed).to_string(),
        ]
        .join("|")
    };
    memory.held.values().map(describe).collect()
}

/// Leaves out the ids, which differ between stores, and the key and value of a skipped row, which a store may delete.
fn describe_due(rows: Vec<DueRow>) -> HashSet<String> {
    let describe = |DueRow { message, index, lane, has_message, .. }| {
        let message = if has_message { message } else { Message { key: None, value: None, ..message } };
        format!("{message:?} {index} {lane:?} {has_message}")
    };
    rows.into_iter().map(describe).collect()
}

fn random_scripts_give_the_same_results_as_in_memory(server: Server) {
    let database = Database::new(server);
    // The first six seeds cover each mode with each effect. The next two add event IDs, and the last two are fenced.
    for seed in [0, 1, 2, 3, 4, 5, 7, 10, 9, 21] {
        let Script { contract, steps } = Script::random(seed);
        let mut sql = SqlStore::new(&database, &format!("seed{seed}"), &contract);
        let mut memory = memory::Store::default();
        for (number, step) in steps.iter().enumerate() {
            let context = format!("seed {seed}, step {number}");
            assert_eq!(without_tickets(sql.run(step)), without_tickets(memory.run(step)), "{context}");
            assert_eq!(sql.held(), describe_held(&memory), "{context}");
            if matches!(step, Step::Poll) || number % 8 == 7 {
                sql.expect_same_guard_rows(&memory, &context);
                sql.expect_same_reads(&memory, &context);
            }
        }
    }
}

/// The queues are longer than a page of a command, and longer than one read of a queue.
fn skipping_gaps_in_long_queues_stops_at_the_selected_rows(server: Server) {
    let database = Database::new(server);
    let declaration = Declaration { mode: Mode::Sequence, ..Declaration::new(&["value.k"], &["value.v"]) };
    let contract = Contract::new(declaration).unwrap();
    let mut sql = SqlStore::new(&database, "p", &contract);
    let record = |offset: i64| {
        let value = format!(r#"{{"k":{},"v":{}}}"#, offset % 2, 10 + offset);
        entry(identify(&contract, message(0, offset, 0, Some(&value))))
    };
    let entries: Vec<_> = (0..5_600).map(record).collect();
    sql.judge(&entries, &Rules::new(&contract, OnConflict::Hold, Owner(1), Duration::ZERO), Positions::new());
    let mut rows = sql.list(Reason::Early).concat();
    rows.sort_by_key(|row| row.address.offset);
    assert_eq!(rows.len(), 5_600);

    // Each page has one row of each key. The second page is behind the first, and the third is between them.
    let pages = [&rows[4_400..4_402], &rows[5_000..5_002], &rows[4_700..4_702]].map(<[_]>::to_vec);
    assert_eq!(sql.change_rows(RowChange::SetRequest(Request::Gap), &pages), 6);
    let requested =
        "SELECT COUNT(*), MAX(kafka_offset) FROM keylane_held WHERE request = 'gap' AND due_at IS NOT NULL";
    assert_eq!(sql.session.rows(requested), ["5002|5001"]);
}

on_servers!(all:
    random_scripts_give_the_same_results_as_in_memory,
    skipping_gaps_in_long_queues_stops_at_the_selected_rows,
);
