//! Appends each account's entries to the table `ledger`.

use keylane_sdk::{Contract, Mode, Plugin, Record, Settings, Written, sql};
use serde::Deserialize;

#[derive(Deserialize)]
struct Entry {
    account: String,
    seq: i64,
    cents: i64,
}

struct Ledger;

impl Plugin for Ledger {
    fn new(_: &mut Settings) -> Self {
        Self
    }

    /// keylane calls `write` with each key's records in version order, once.
    fn contract(&self) -> Contract {
        Contract::new(["value.account"], ["value.seq"]).mode(Mode::Sequence).table("ledger")
    }

    /// After an error the whole batch is rolled back. keylane finds the bad record, and holds it.
    fn write(&mut self, batch: &[Record]) -> Written {
        let mut rows = Vec::new();
        for record in batch {
            let entry: Entry = record.json()?;
            rows.push(vec![entry.account.into(), entry.seq.into(), entry.cents.into()]);
        }
        sql::insert("ledger", &["account", "seq", "cents"].map(String::from), &rows)?;
        Ok(Vec::new())
    }
}

keylane_sdk::export!(Ledger);
