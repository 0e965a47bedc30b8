//! A plugin for tests. It appends each record's key and version to the table `effects`, with no
//! protection of its own, and then misbehaves as the record's field `act` says.

use keylane_sdk::log::{Level, log};
use keylane_sdk::{
    Contract, Failure, Mode, Plugin, Record, RecordFailure, Settings, Value, Written, each, sql,
};

struct Probe {
    contract: Contract,
    on_open: Option<String>,
}

impl Plugin for Probe {
    fn new(settings: &mut Settings) -> Self {
        let contract = settings.contract(Mode::Latest).table("effects").raw_sql().select(["value.act"]);
        if let Some(act) = settings.text("on_describe") {
            let _ = misbehave(&act);
        }
        Self { contract, on_open: settings.text("on_open") }
    }

    fn contract(&self) -> Contract {
        self.contract.clone()
    }

    fn open(&mut self) -> Result<(), Failure> {
        self.on_open.as_deref().map_or(Ok(()), misbehave)
    }

    fn write(&mut self, batch: &[Record]) -> Written {
        if batch.iter().any(|record| act_of(record) == "blame a stranger") {
            return Ok(vec![RecordFailure { index: u32::MAX, failure: "not me".into() }]);
        }
        each(batch, |record| {
            append(&record.key[0], &record.version.join(" "))?;
            misbehave(act_of(record))
        })
    }
}

fn act_of(record: &Record) -> &str {
    match &record.selected[0] {
        Some(Value::Text(act)) => act,
        _ => "",
    }
}

fn append(key: &str, version: &str) -> Result<(), String> {
    sql::insert("effects", &["k".into(), "v".into()], &[vec![key.into(), version.into()]])
}

fn misbehave(act: &str) -> Result<(), Failure> {
    match act.split_once(' ').unwrap_or((act, "")) {
        ("panic", _) => panic!("the probe was told to panic"),
        ("loop", _) => loop {
            std::hint::black_box(());
        },
        ("hoard", _) => loop {
            std::hint::black_box(Vec::<u8>::with_capacity(1 << 20).leak());
        },
        ("flood", _) => (0..10_000).for_each(|line| log(Level::Info, &format!("line {line}\nforged"))),
        ("reject", _) => return Err("the probe was told to reject".into()),
        ("fatal", _) => return Err(Failure::Fatal("the probe was told to stop".into())),
        ("describe", table) => drop(sql::describe_table(table)?),
        ("execute", statement) => drop(sql::execute(statement, &[])?),
        ("await", query) if sql::query(query, &[])?.rows.is_empty() => {
            return Err(Failure::retry("no row yet"));
        }
        ("swallow", statement) => {
            let _ = sql::execute(statement, &[]);
            let _ = append("after the error", "0");
        }
        _ => {}
    }
    Ok(())
}

keylane_sdk::export!(Probe);
