//! Predicates, which become the conditions of steps.

use std::rc::Rc;

use keylane_syntax::selector::Selector;

use crate::draft::{Draft, Unwrap};
use crate::java::regex::Pattern;
use crate::settings::Settings;
use crate::yaml::{Map, Node};

const PACKAGE: &str = "org.apache.kafka.connect.transforms.predicates.";

#[derive(Clone)]
pub enum Test {
    Topic(Rc<Pattern>),
    Header(String),
    Tombstone,
    /// A tombstone, after `ExtractNewRecordState` has made one of each captured delete.
    Delete,
}

#[derive(Clone)]
pub struct Predicate {
    pub test: Test,
    pub is_negated: bool,
}

impl Predicate {
    pub fn condition(&self) -> Map {
        let holds = Node::Flag(!self.is_negated);
        let negate = |operand: Node| if self.is_negated { Map::of("not", operand).into() } else { operand };
        match &self.test {
            Test::Topic(pattern) => {
                Map::of("topic", negate(Map::of("matches", pattern.text.as_str()).into()))
            }
            Test::Header(name) => {
                Map::of(&Selector::Header(name.clone()).to_string(), Map::of("exists", holds))
            }
            Test::Tombstone => Map::of("tombstone", holds),
            Test::Delete => Map::of("source.operation", negate("delete".into())),
        }
    }

    /// `None` if the topic doesn't decide.
    pub fn holds_for(&self, topic: &str) -> Option<bool> {
        let Test::Topic(pattern) = &self.test else { return None };
        Some(pattern.matches(topic) != self.is_negated)
    }
}

/// Each alias and its test. A predicate that is refused has none.
pub fn read(settings: &Settings<'_>) -> Vec<(String, Option<Test>)> {
    let read = |alias: String| {
        let section = settings.section("predicates").section(&alias);
        let test = test(&section);
        section.unneeded(&["*"], "their predicate doesn't use these");
        (alias, test)
    };
    settings.list("predicates").into_iter().map(read).collect()
}

fn test(section: &Settings<'_>) -> Option<Test> {
    let class = section.required("type")?;
    match class.strip_prefix(PACKAGE).unwrap_or(&class) {
        "TopicNameMatches" => {
            let pattern = Pattern::translate(&section.required("pattern")?);
            Some(Test::Topic(pattern.map_err(|reason| section.refuse("pattern", &reason)).ok()?.into()))
        }
        "HasHeaderKey" => section.required("name").map(Test::Header),
        "RecordIsTombstone" => Some(Test::Tombstone),
        _ => {
            section.refuse("type", "keylane has only TopicNameMatches, HasHeaderKey and RecordIsTombstone");
            None
        }
    }
}

pub fn of_transform(
    transform: &Settings<'_>,
    predicates: &[(String, Option<Test>)],
    draft: &Draft,
) -> Option<Predicate> {
    let is_negated = transform.flag("negate", false);
    let alias = transform.text("predicate")?;
    let Some((_, test)) = predicates.iter().find(|(known, _)| *known == alias) else {
        transform.refuse("predicate", "`predicates` doesn't list this name");
        return None;
    };
    let test = match test.clone()? {
        Test::Tombstone if draft.unwrap == Some(Unwrap::Tombstone) => Test::Delete,
        Test::Header(name) if draft.changed_headers.contains(&name) => {
            transform.refuse(
                "predicate",
                "an earlier transform changes this header, and keylane reads headers as sent",
            );
            Test::Header(name)
        }
        test => test,
    };
    Some(Predicate { test, is_negated })
}
