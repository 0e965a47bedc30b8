//! A transform step that sets the field `x`, or does what a record's field `act` says.

use std::cell::Cell;
use std::hint::black_box;

use keylane_sdk::step::{Input, Outcome, Step};
use keylane_sdk::{Operation, Payload, Settings};

/// A test changes this text in the `.wasm` file, to get another step with no compiler.
static BUILD: &str = "build-a";

struct Probe {
    tag: Option<String>,
    /// Makes the step do what `act` says only for other words than these.
    pardon: Vec<String>,
    calls: Cell<u64>,
}

impl Step for Probe {
    fn new(settings: &mut Settings) -> Self {
        Self { tag: settings.text("tag"), pardon: settings.list("pardon"), calls: Cell::new(0) }
    }

    fn apply(&self, record: &Input) -> Result<Outcome, String> {
        self.calls.set(self.calls.get() + 1);
        if let Payload::Raw(bytes) = &record.value {
            return Ok(Outcome::Changed(Payload::Raw(bytes.to_ascii_uppercase())));
        }
        let mut fields = record.fields()?;
        let act: Option<String> = fields.get("act")?;
        fields.remove("act");
        fields.set("x", self.tag.as_deref().unwrap_or(black_box(BUILD)))?;
        match act.filter(|act| !self.pardon.contains(act)).as_deref().unwrap_or_default() {
            "" => {}
            "same" => return Ok(Outcome::Unchanged),
            "drop" => return Ok(Outcome::Dropped),
            "reject" => return Err("told to reject".into()),
            "panic" => panic!("told to panic"),
            "spin" => loop {
                black_box(());
            },
            "grow" => leak(1 << 30),
            "leak" => leak(3 << 20),
            "key" => fields.set("id", 0)?,
            "keyless" => fields.remove("id"),
            "version" => fields.set("v", 99)?,
            "garbage" => return Ok(Outcome::Changed(Payload::Json("{".into()))),
            "absent" => return Ok(Outcome::Changed(Payload::Absent)),
            "count" => fields.set("x", self.calls.get())?,
            "describe" => fields.set("x", describe(record))?,
            other => return Err(format!("there is no act `{other}`")),
        }
        Ok(fields.into())
    }
}

fn leak(bytes: usize) {
    black_box(Vec::<u8>::with_capacity(bytes).leak());
}

fn describe(record: &Input) -> String {
    let Input { topic, partition, offset, headers, .. } = record;
    let key = String::from_utf8_lossy(record.kafka_key.as_deref().unwrap_or_default());
    let operation = if record.operation == Operation::Delete { "delete" } else { "upsert" };
    let names: Vec<&str> = headers.iter().map(|header| header.name.as_str()).collect();
    format!("{operation} {topic}/{partition}@{offset} {key} {}", names.join(","))
}

keylane_sdk::export_step!(Probe);
