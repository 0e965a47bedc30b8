//! Translations of whole files. tests/e2e/import.rs runs the results, and tests/differential compares them with
//! Kafka Connect.

mod cloud;
mod http;
mod jdbc;
mod redis;
mod search;
mod secrets;
mod source;
mod transforms;

use crate::{File, Import, NoteKind, import};

const CONFLUENT: &str = "name=orders
    connector.class=io.confluent.connect.jdbc.JdbcSinkConnector
    topics=orders
    connection.url=jdbc:postgresql://db/shop
";

const DEBEZIUM: &str = "name=orders
    connector.class=io.debezium.connector.jdbc.JdbcSinkConnector
    topics=orders
    connection.url=jdbc:postgresql://db/shop
";

/// A later line replaces an earlier line's setting.
fn translate(base: &str, more: &str) -> Import {
    import(File::parse(&format!("{base}\n{more}")).unwrap(), None, "file")
}

impl Import {
    /// Asserts that the pipeline has these lines, in this order.
    #[track_caller]
    fn expect(&self, lines: &[&str]) -> &Self {
        let Some(pipeline) = &self.yaml else { panic!("refused: {:#?}", self.notes) };
        let mut printed = pipeline.lines().map(str::trim);
        for line in lines {
            assert!(printed.any(|printed| printed == *line), "no {line:?} in its place:\n{pipeline}");
        }
        self
    }

    #[track_caller]
    fn expect_no(&self, text: &str) -> &Self {
        let everything = serde_json::to_string(self).unwrap();
        assert!(!everything.contains(text), "{text:?} is in {everything}");
        self
    }

    fn settings(&self, kind: NoteKind) -> Vec<&str> {
        let notes = self.notes.iter().filter(|note| note.kind == kind);
        notes.flat_map(|note| &note.settings).map(String::as_str).collect()
    }
}

/// Each case is some settings, and the only one that is refused.
#[track_caller]
fn expect_refused(base: &str, cases: &[(&str, &str)]) {
    for (more, setting) in cases {
        let import = translate(base, more);
        assert_eq!(import.settings(NoteKind::Refused), [*setting], "{more}: {:#?}", import.notes);
        assert_eq!(import.yaml, None);
    }
}
