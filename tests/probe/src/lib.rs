//! A plugin for tests. It appends each record's key and version to the table `effects`, with no
//! protection of its own, and then misbehaves as the record's field `act` says. With the setting
//! `hosts` it is external, and only misbehaves. The setting `flaw` makes it wrong in a quieter way.

mod fenced;
mod wasi;

use keylane_sdk::log::{Level, log};
use keylane_sdk::schema::{WantedTable, ensure_tables};
use keylane_sdk::{
    Contract, Effect, Failure, Mode, Plugin, Record, RecordFailure, Settings, Value, Written, each, http, sql,
};

use self::fenced::Fenced;

struct Probe {
    contract: Contract,
    on_open: Option<String>,
    flaw: String,
    written: u64,
    /// The setting `login`: a URL that each instance calls once, before its first record.
    login: Option<String>,
    fenced: Option<Fenced>,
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
        let mut contract = match settings.text("creates") {
            Some(tables) => contract.table(tables).ddl(),
            None => contract,
        };
        contract.extensions.extend(settings.pairs("extensions"));
        if let Some(act) = settings.text("on_describe") {
            let _ = misbehave(&act);
        }
        let flaw = settings.text("flaw").unwrap_or_default();
        let fenced = settings.text("fenced").map(|url| Fenced { url, flaw: flaw.clone() });
        if fenced.is_some() && flaw != "undeclared" {
            contract = contract.fenced();
        }
        Self {
            fenced,
            contract: if flaw == "idle" { Contract::new(contract.key, contract.version) } else { contract },
            on_open: settings.text("on_open"),
            flaw,
            written: 0,
            login: settings.text("login"),
        }
    }

    fn contract(&self) -> Contract {
        self.contract.clone()
    }

    fn open(&mut self) -> Result<(), Failure> {
        self.fenced.as_ref().map_or(Ok(()), Fenced::open)?;
        self.on_open.as_deref().map_or(Ok(()), misbehave)
    }

    fn write(&mut self, batch: &[Record]) -> Written {
        if let Some(fenced) = &self.fenced {
            return fenced.write(batch);
        }
        if self.flaw == "idle" {
            return Ok(Vec::new());
        }
        if batch.iter().any(|record| act_of(record) == "blame a stranger") {
            return Ok(vec![RecordFailure { index: u32::MAX, failure: "not me".into() }]);
        }
        if let Some(table) = act_of(&batch[0]).strip_prefix("ensure ") {
            ensure_tables(&[WantedTable::new(table).key(["id"]).all_of(batch)])?;
            return Ok(Vec::new());
        }
        let batch: Vec<Record> = match self.flaw.as_str() {
            "backward" => batch.iter().rev().cloned().collect(),
            flaw if flaw.starts_with("first only") => batch[..1].to_vec(),
            "gives up" => {
                batch.split_inclusive(|record| act_of(record) == "reject").next().unwrap_or_default().to_vec()
            }
            _ => batch.to_vec(),
        };
        each(&batch, |record| {
            if let Some(url) = &self.login {
                send("POST", url, &[], b"user=probe")?;
                self.login = None;
            }
            self.written += 1;
            let version = match self.flaw.as_str() {
                "counts" => self.written.to_string(),
                "random" => wasip2::random::random::get_random_u64().to_string(),
                _ => record.version.join(" "),
            };
            if self.contract.effect == Effect::Transactional {
                append(&record.key[0], &version)?;
            }
            let token = if self.flaw.ends_with("no token") { "" } else { &record.token };
            let headers =
                [("idempotency-key", token), ("keylane-key", &record.key[0]), ("keylane-version", &version)];
            match act_of(record).split_once(' ') {
                Some(("post", url)) if self.flaw == "careless" => {
                    drop(send("POST", url, &headers, record.bytes()))
                }
                Some(("post", url)) => send("POST", url, &headers, record.bytes())?,
                Some(("put", url)) => send("PUT", url, &headers, record.bytes())?,
                Some(("wasi", url)) => wasi::post(url, &headers),
                _ => misbehave(act_of(record))?,
            }
            Ok(())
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

fn send(method: &str, url: &str, headers: &[(&str, &str)], body: &[u8]) -> Result<(), Failure> {
    let request = http::Request::builder().method(method).uri(url);
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    http::check(&http::send(request.body(body), std::time::Duration::from_secs(10))?)
}

fn misbehave(act: &str) -> Result<(), Failure> {
    match act.split_once(' ').unwrap_or((act, "")) {
        ("panic", _) => panic!("the probe was told to panic"),
        ("announce", _) => {
            log(Level::Info, "looping");
            return misbehave("loop");
        }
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
        ("swallow", statement) if sql::execute(statement, &[]).is_err() => {
            drop(append("after the error", "0"))
        }
        ("print", _) => wasi::print(),
        _ => {}
    }
    Ok(())
}

keylane_sdk::export!(Probe);
