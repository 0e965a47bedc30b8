//! Files as people write them. The wording of each error is tested by the golden files in tests/golden.

use std::path::Path;

use keylane_core::fixtures::seeded;
use proptest::test_runner;

use super::*;

const CLEAN: &str = "\
name: users
source:
  brokers: ${BROKERS}
  topics: [events]
  kafka:
    session.timeout.ms: 10000
store:
  url: mysql://app:${PASSWORD}@db/shop
plugin:
  use: table
  config:
    table: user_profile
    key: [value.user_id]
allow: { tables: [], hosts: [], raw_sql: false }
errors: { attempts: 5, max_held: 100000, on_conflict: hold, dead_letter_topic: null }
limits: { buffer: 64MiB, concurrency: 4, rate: null, plugin_memory: 256MiB, call_timeout: 30s }
";

fn read(text: &str) -> Result<Config, String> {
    let variable = |name: &str| match name {
        "BROKERS" => Some("a:1,b:2".to_owned()),
        "PASSWORD" => Some("hunter2".to_owned()),
        "TRICKY" => Some("a: [b\n# c".to_owned()),
        _ => None,
    };
    Config::parse(Path::new("p.yaml"), text, Part::ALL, &variable)
        .and_then(Config::checked)
        .map_err(|error| error.to_string())
}

fn summary(text: &str) -> String {
    let config = read(text).unwrap();
    let store = config.store().unwrap().clone();
    let Config { name, source, plugin, allow, errors, limits, .. } = config;
    let Source { brokers, topics, group, kafka, .. } = source;
    format!("{:?}", (name, brokers, topics, group, kafka, store, plugin.unwrap().json, allow, errors, limits))
}

fn plugin_json(config: &str) -> String {
    read(&CLEAN.replace("    table: user_profile\n    key: [value.user_id]", config))
        .unwrap()
        .plugin
        .unwrap()
        .json
}

#[test]
fn other_spellings_give_the_same_pipeline() {
    for variant in [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "  \n\n"),
        format!("---\n{CLEAN}---\n"),
        CLEAN
            .replace("name:", "Name:")
            .replace("hold,", "HOLD,")
            .replace("30s", "30 S")
            .replace("64MiB", "64 mib"),
        CLEAN.replace("[events]", "events").replace("${BROKERS}", "[a:1, b:2]"),
        CLEAN.replace("[events]", "[${TOPIC:-events}]").replace("${BROKERS}", "[${OTHER:-a:1,b:2}]"),
        CLEAN.replace("${BROKERS}", "[${BROKERS:-it's}]"),
        CLEAN.replace("attempts: 5,", "<<: { attempts: 5, max_held: 7 },"),
    ] {
        assert_eq!(summary(&variant), summary(CLEAN), "{variant}");
    }
}

#[test]
fn every_error_is_reported_at_once_with_its_line() {
    let text = (CLEAN.replace("topics:", "topcis:").replace("${BROKERS}", "${MISSING}"))
        .replace("session.timeout.ms: 10000", "enable.auto.commit: true\n    sesion.timeout.ms: 1")
        .replace("30s", "30");
    let expected = "\
the configuration has 6 errors
p.yaml:2: `source.topics` is missing; add a line such as `topics: [user-events]`
p.yaml:3: `source.brokers`: the environment variable MISSING is not set
p.yaml:4: unknown key `source.topcis`; did you mean `topics`?
p.yaml:6: `source.kafka.enable.auto.commit`: this setting can't be changed: the consumer would commit records that are not yet applied
p.yaml:7: `source.kafka.sesion.timeout.ms`: librdkafka has no such setting; did you mean `session.timeout.ms`?
p.yaml:17: `limits.call_timeout`: expected a duration with its unit, from 100ms to 1h";
    assert_eq!(read(&text).err().unwrap(), expected);
}

#[test]
fn an_expanded_variable_stays_one_value() {
    let json =
        plugin_json("    a: ${TRICKY}\n    b: $${HOME}\n    c: [9007199254740993, 0.10, '1', 007, true]");
    assert_eq!(json, r#"{"a":"a: [b\n# c","b":"${HOME}","c":[9007199254740993,0.10,"1","007",true]}"#);
}

#[test]
fn a_file_gives_its_text_without_the_last_newline() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("token"), "s3cret\r\n").unwrap();
    assert_eq!(
        plugin_json(&format!("    a: ${{file:{}/token}}", folder.path().display())),
        r#"{"a":"s3cret"}"#
    );
}

#[test]
fn no_error_shows_a_secret() {
    for (clean, wrong) in
        [("@db/shop", "@db"), ("10000", "${PASSWORD}"), ("hold,", "${PASSWORD},"), ("url:", "uri:")]
    {
        let message = read(&CLEAN.replace(clean, wrong)).err().unwrap();
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[test]
fn files_that_are_not_one_pipeline_are_refused_quickly() {
    let bomb: String =
        (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1)).collect();
    for (text, cause) in [
        (String::new(), "p.yaml:1: the file is empty"),
        (format!("{CLEAN}name: again"), "p.yaml:17: `name` is already set on line 1"),
        (format!("{CLEAN}---\n{CLEAN}"), "p.yaml:18: a file can hold only one pipeline"),
        (CLEAN.replace("  use:", "\tuse:"), "Indent with spaces"),
        (format!("a: {}{}", "[".repeat(100), "]".repeat(100)), "nested deeper than 32 levels"),
        (format!("a0: &a0 x\n{bomb}"), "expands to more than 8 MiB"),
        (
            format!("a: &a {0}x{1}\nb: {0}*a{1}", "[".repeat(20), "]".repeat(20)),
            "p.yaml:2: the YAML is nested deeper",
        ),
        ("- a".to_owned(), "a pipeline must be a mapping"),
    ] {
        let message = read(&text).err().unwrap();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_command_needs_only_the_variables_of_its_parts() {
    let text = CLEAN.replace("user_profile", "${TABLE}") + "http: { ca: '${CA}' }";
    let lines_with_errors = |parts| {
        let config = Config::parse(Path::new("p.yaml"), &text, parts, &|_| None).unwrap();
        config.file_errors.iter().map(|error| error.line).collect::<Vec<_>>()
    };
    assert_eq!(lines_with_errors(&[]), [0_usize; 0]);
    assert_eq!(lines_with_errors(&[Part::Kafka]), [3]);
    assert_eq!(lines_with_errors(&[Part::Store]), [8]);
    assert_eq!(lines_with_errors(&[Part::Plugin]), [12]);
    assert_eq!(lines_with_errors(&[Part::Http]), [17]);
}

#[test]
fn the_group_defaults_to_the_name_only_for_a_command_that_reads_kafka() {
    assert_eq!(read(CLEAN).unwrap().source.group, "users");
    let config = Config::parse(Path::new("p.yaml"), CLEAN, &[], &|_| None).unwrap();
    assert_eq!(config.source.group, "");
}

#[test]
fn a_certificate_may_be_indented_and_a_key_may_follow_other_text() {
    let [authority, certificate, key] = keylane_harness::Certificates::generate().pems();
    let identity = |before_chain: &str, before_key: &str| {
        let http = serde_json::json!({
            "certificate": format!("{before_chain}{certificate}{authority}"),
            "key": format!("{before_key}{key}"),
        });
        read(&format!("{CLEAN}http: {http}")).unwrap().http.tls.identity.unwrap()
    };
    assert!(identity(" \t", "client key: ") == identity("", ""));
}

#[test]
fn a_format_is_invalid_if_its_value_or_its_key_has_a_typo() {
    for (line, expected) in [
        ("format: debezum", true),
        ("Key_Format: [json]", true),
        ("fromat: debezium", true),
        ("format: debezium", false),
        ("colour: red", false),
    ] {
        let text = format!("name: a\nsource:\n  {line}");
        let config = Config::parse(Path::new("p.yaml"), &text, &[], &|_| None).unwrap();
        assert_eq!(config.has_invalid_format(), expected, "{line}");
    }
}

#[test]
fn reading_stops_after_100_errors() {
    let many = |line: fn(usize) -> String| (0..5_000).map(line).collect::<String>();
    for text in [
        many(|n| format!("key{n}: 1\n")),
        "source:\n  topics:\n".to_owned() + &many(|n| format!("  - not a name {n}\n")),
        "source:\n  filter:\n".to_owned() + &many(|n| format!("    selector{n}: 1\n")),
        "plugin:\n  config:\n    a:\n".to_owned() + &many(|n| format!("    - ${{UNSET_{n}}}\n")),
    ] {
        let message = read(&text).err().unwrap();
        assert_eq!(message.lines().next(), Some("the configuration has 100 errors, and there may be more"));
        assert_eq!(message.lines().count(), 101);
    }
}

proptest::proptest! {
    #![proptest_config(test_runner::Config { cases: 300, ..seeded() })]

    #[test]
    fn a_typo_anywhere_gives_a_pipeline_or_errors_that_show_no_secret(
        at in 0..CLEAN.len(),
        dropped in 0..4_usize,
        typed in r#"[a0 :,{}\[\]$#"é\n-]{0,2}"#,
    ) {
        let text = [&CLEAN[..at], &typed, &CLEAN[CLEAN.len().min(at + dropped)..]].concat();
        if let Err(message) = read(&text) {
            proptest::prop_assert!(message.contains("p.yaml:") && !message.contains("hunter2"), "{}", message);
        }
    }
}
