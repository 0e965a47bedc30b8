//! A plugin for tests. It appends each record's key and version to the table `effects`, with no
//! protection of its own, and then misbehaves as the record's field `act` says. With the setting
//! `hosts` it is external, and only misbehaves.

use keylane_sdk::log::{Level, log};
use keylane_sdk::{
    Contract, Effect, Failure, Mode, Plugin, Record, RecordFailure, Settings, Value, Written, each, http, sql,
};

struct Probe {
    contract: Contract,
    on_open: Option<String>,
}

impl Plugin for Probe {
    fn new(settings: &mut Settings) -> Self {
        let (contract, hosts) =
            (settings.contract(Mode::Latest).select(["value.act"]), settings.list("hosts"));
        let contract = if hosts.is_empty() {
            contract.table("effects").raw_sql()
        } else {
            contract.external(hosts).max_batch(100)
        };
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
            if self.contract.effect == Effect::Transactional {
                append(&record.key[0], &record.version.join(" "))?;
            }
            match act_of(record).strip_prefix("post ") {
                Some(url) => post(url, record),
                None => misbehave(act_of(record)),
            }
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

/// It ignores errors, as a careless plugin would.
fn post(url: &str, record: &Record) -> Result<(), Failure> {
    let request = (http::Request::post(url).header("idempotency-key", &record.token))
        .header("keylane-key", &record.key[0])
        .header("keylane-version", &record.version[0]);
    let _ = http::send(request.body(record.bytes()), std::time::Duration::from_secs(10));
    Ok(())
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
