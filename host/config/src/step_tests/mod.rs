//! Steps as people write them, from the YAML to the records that they give.

mod casts;
mod change_streams;
mod conditions;
mod fields;
mod identity;

use std::path::Path;

use keylane_core::contract::{Declaration, Mode};
use keylane_core::fixtures::message;
use keylane_core::record::{Body, Payload};
use keylane_core::{Contract, Message, Record};
use keylane_formats::Decoder;

use crate::{Config, ConfigError};

/// A pipeline without its plugin. `source` is the inside of a YAML mapping.
#[derive(Clone, Copy)]
struct Setup {
    source: &'static str,
    key: &'static [&'static str],
    version: &'static str,
    mode: Mode,
}

const PLAIN: Setup = Setup { source: "", key: &["key"], version: "offset", mode: Mode::Latest };
const BY_ID: Setup = Setup { key: &["value.id"], version: "value.v", ..PLAIN };

impl Setup {
    /// `steps` is the inside of a YAML list. They start on line 3.
    fn load(self, steps: &str) -> Result<Decoder, String> {
        let text =
            format!("name: p\nsource: {{ {} }}\ntransform: [{steps}]\nplugin: {{ use: table }}", self.source);
        let config =
            Config::parse(Path::new("p.yaml"), &text, &[crate::Part::Plugin], &|_| Some("Jefe".into()));
        let config = config.and_then(Config::checked).map_err(|error| error.to_string())?;
        let mut contract =
            Contract::new(Declaration { mode: self.mode, ..Declaration::new(self.key, &[self.version]) })
                .unwrap();
        contract.zones = config.zones;
        let plan = Decoder::plan(config.source.decoding.format, &contract, config.transform);
        let plan = plan.map_err(|problem| ConfigError::from(problem).to_string())?;
        Ok(Decoder::with_plan(config.source.decoding, contract, plan).unwrap())
    }

    #[track_caller]
    fn decode(self, steps: &str, message: Message) -> Record {
        self.load(steps).unwrap().decode(message).pop().unwrap()
    }

    #[track_caller]
    fn record(self, steps: &str, value: &str) -> Record {
        self.decode(steps, sent(value))
    }
}

fn sent(value: &str) -> Message {
    message(3, 9, 1_000, Some(value))
}

fn tombstone(key: &'static str) -> Message {
    Message { key: Some(key.into()), ..message(3, 9, 1_000, None) }
}

/// The record's value, or what happens to the record if it has none.
fn result(record: &Record) -> String {
    match (&record.body, record.invalid_reason(), record.payload()) {
        _ if record.filtered => "ignored".into(),
        (Body::Invalid { error, .. }, ..) => format!("invalid: {error}"),
        (_, Some(error), _) => format!("held: {error}"),
        (_, _, Some(Payload::Json(text) | Payload::Raw(text))) => String::from_utf8_lossy(text).into(),
        (_, _, None) => "delete".into(),
    }
}

fn key(record: &Record) -> String {
    record.lane().map_or_else(|| result(record), ToString::to_string)
}

/// Each case is the steps, a value, and its result. A result that starts with `!` is a part of the error.
#[track_caller]
fn expect(cases: &[(&str, &str, &str)]) {
    for (steps, value, expected) in cases {
        let actual = result(&PLAIN.record(steps, value));
        let is_right = match expected.strip_prefix('!') {
            Some(error) => actual.starts_with("held: ") && actual.contains(error),
            None => actual == *expected,
        };
        assert!(is_right, "{steps} on {value} gave {actual}, not {expected}");
    }
}
