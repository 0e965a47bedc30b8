//! The reader on ordinary serde types.

use serde::Deserialize;

use super::*;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct File {
    count: u8,
    ratio: Option<f64>,
    enabled: bool,
    steps: Vec<Step>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Step {
    Flatten,
    Drop(Vec<String>),
    Route { from: String, to: String },
}

fn read(text: &str) -> (File, Vec<String>) {
    let document = yaml::parse(text).unwrap();
    let variables = |name: &str| (name == "SECRET").then(|| "hunter2".to_owned());
    let reader = Reader::new(&document, Path::new(""), &variables);
    let file = reader.deserialize();
    (file, reader.take_errors().iter().map(ToString::to_string).collect())
}

#[test]
fn ordinary_types_accept_every_spelling() {
    let (file, errors) = read(
        "Count: ${COUNT:-1_0}\nratio: '0.5'\nenabled: YES\nsteps:\n- Flatten\n- DROP: a\n- route: { From: b, to: 7 }",
    );
    let steps =
        vec![Step::Flatten, Step::Drop(vec!["a".into()]), Step::Route { from: "b".into(), to: "7".into() }];
    assert_eq!(file, File { count: 10, ratio: Some(0.5), enabled: true, steps });
    assert!(errors.is_empty(), "{errors:?}");
    assert_eq!(read("steps: { drop: a }").0.steps, [Step::Drop(vec!["a".into()])]);
}

#[test]
fn each_error_is_reported_once_and_the_valid_values_are_kept() {
    let (file, errors) = read(
        "count: 256
ratio: ${SECRET}
enabled: true
steps:
  - ${SECRET}
  - dorp: a
  - route: { from: a }
  - route: { from: [a], to: b }
  - { drop: a, route: b }
  - drop: [a, '${UNSET}', b]",
    );
    assert_eq!(
        file,
        File { enabled: true, steps: vec![Step::Drop(vec!["a".into(), "b".into()])], ..File::default() }
    );
    let expected = [
        "1: `count`: expected u8",
        "2: `ratio`: expected a number",
        "5: `steps`: expected one of flatten, drop, route",
        "6: unknown key `steps.dorp`; did you mean `drop`?",
        "7: `steps.route.to` is missing",
        "8: `steps.route.from`: expected one value, not a list or a mapping",
        "9: `steps`: expected exactly one of the keys flatten, drop, route",
        "10: `steps.drop`: the environment variable UNSET is not set",
    ];
    assert_eq!(errors, expected);
}

#[test]
fn later_passes_do_not_expand_a_value_again() {
    let document = yaml::parse("count: ${COUNT}\nratio: a\nenabled: b").unwrap();
    let lookups = std::cell::Cell::new(0);
    let variables = |_: &str| {
        lookups.update(|count| count + 1);
        Some("3".to_owned())
    };
    let reader = Reader::new(&document, Path::new(""), &variables);
    assert_eq!(reader.deserialize::<File>().count, 3);
    assert_eq!(reader.take_errors().len(), 2);
    assert_eq!(lookups.get(), 1);
}
