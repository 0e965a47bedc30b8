//! The list of transforms, and what each is given.

mod cast;
mod extract_field;
mod filter;
mod flatten;
mod headers;
mod hoist_field;
mod insert_field;
mod mask_field;
mod predicates;
mod replace_field;
mod routers;
mod timestamp_converter;
mod unwrap;
mod value_to_key;

use self::predicates::Predicate;
use crate::draft::Draft;
use crate::settings::Settings;
use crate::yaml::{Map, Node};

type Translate = fn(&mut Transform<'_>);

const KAFKA: &str = "org.apache.kafka.connect.transforms.";

/// Each class, with no package if it is one of Kafka's own.
const TRANSFORMS: &[(&str, Translate)] = &[
    ("Cast$Key", cast::key),
    ("Cast$Value", cast::value),
    ("DropHeaders", headers::drop),
    ("ExtractField$Key", extract_field::key),
    ("ExtractField$Value", extract_field::value),
    ("Filter", filter::records),
    ("Flatten$Key", unknown_key),
    ("Flatten$Value", flatten::value),
    ("HeaderFrom$Key", headers::from_key),
    ("HeaderFrom$Value", headers::from_value),
    ("HoistField$Key", hoist_field::key),
    ("HoistField$Value", hoist_field::value),
    ("InsertField$Key", unknown_key),
    ("InsertField$Value", insert_field::value),
    ("InsertHeader", headers::insert),
    ("MaskField$Key", unknown_key),
    ("MaskField$Value", mask_field::value),
    ("RegexRouter", routers::by_regex),
    ("ReplaceField$Key", replace_field::key),
    ("ReplaceField$Value", replace_field::value),
    ("SetSchemaMetadata$Key", schema_metadata),
    ("SetSchemaMetadata$Value", schema_metadata),
    ("TimestampConverter$Key", unknown_key),
    ("TimestampConverter$Value", timestamp_converter::value),
    ("TimestampRouter", routers::by_timestamp),
    ("ValueToKey", value_to_key::key),
    ("io.confluent.connect.cloud.transforms.TopicRegexRouter", routers::by_regex),
    ("io.confluent.connect.transforms.MessageTimestampRouter", routers::by_field),
    ("io.confluent.connect.transforms.TombstoneHandler", filter::tombstones),
    ("io.debezium.transforms.ByLogicalTableRouter", routers::by_logical_table),
    ("io.debezium.transforms.ExtractNewRecordState", unwrap::value),
];

/// One entry of the setting `transforms`.
struct Transform<'a> {
    settings: Settings<'a>,
    draft: &'a mut Draft,
    predicate: Option<Predicate>,
}

pub fn read(settings: &Settings<'_>, draft: &mut Draft) {
    let predicates = predicates::read(settings);
    for alias in settings.list("transforms") {
        let section = settings.section("transforms").section(&alias);
        let class = section.required("type").unwrap_or_default();
        let name = class.strip_prefix(KAFKA).unwrap_or(&class);
        let Some((_, translate)) = TRANSFORMS.iter().find(|(known, _)| *known == name) else {
            let is_class =
                class.chars().all(|character| character.is_ascii_alphanumeric() || "._$".contains(character));
            if !class.is_empty() {
                let shown = if is_class { class.as_str() } else { "this transform" };
                section.refuse(
                    "type",
                    &format!("keylane has no step for {shown}; a `use` step can do its work"),
                );
            }
            section.unneeded(&["*"], "their transform is refused");
            continue;
        };
        let predicate = predicates::of_transform(&section, &predicates, draft);
        translate(&mut Transform { settings: section.clone(), draft, predicate });
        section.unneeded(
            &["replace.null.with.default", "plugin.version"],
            "keylane's steps leave a null as null",
        );
        section.refuse_if_set(
            &["*"],
            "keylane knows no such setting of this transform, and it may change the data",
        );
    }
    settings.unneeded(&["transforms.*", "predicates.*"], "`transforms` and `predicates` don't list these");
}

impl Transform<'_> {
    /// The setting that stands for the whole transform.
    fn name(&self) -> String {
        self.settings.name("type")
    }

    fn step(&mut self, action: &str, argument: impl Into<Node>) {
        let mut step = Map::of(action, argument);
        step.set_some("when", self.predicate.as_ref().map(Predicate::condition));
        self.draft.steps.push(step);
    }

    /// Adds a step that changes what the fields that are `changed` hold.
    fn change(&mut self, action: &str, argument: impl Into<Node>, changed: impl Fn(&str) -> bool) {
        self.step(action, argument);
        self.draft.has_value_steps = true;
        let name = self.name();
        self.draft.key.follow(name, |field| (!changed(field)).then(|| field.to_owned()));
    }

    /// Whether the transform can be followed in the key. Selectors are the same for every record.
    fn changes_every_key(&mut self) -> bool {
        if self.predicate.is_some() {
            self.lose_key();
        }
        self.predicate.is_none()
    }

    fn lose_key(&mut self) {
        let name = self.name();
        self.draft.key.lose(name);
    }

    /// The items of a list such as `a:b,c:d`.
    fn pairs(&self, key: &str) -> Vec<(String, String)> {
        let pair = |item: &String| {
            let pair = item.split_once(':').filter(|(_, second)| !second.contains(':'));
            if pair.is_none() {
                self.settings.refuse(key, "expected a list of pairs, each with a field's name and a colon");
            }
            pair.map(|(first, second)| (first.trim().to_owned(), second.trim().to_owned()))
        };
        self.settings.list(key).iter().filter_map(pair).collect()
    }
}

/// A top-level field, as a step names it.
pub fn field(name: &str) -> String {
    let is_plain = !name.is_empty() && name != "value" && !name.contains(['.', '[', ']', '"', ',', '$']);
    if is_plain { name.to_owned() } else { format!("[{}]", serde_json::Value::from(name)) }
}

pub fn fields(names: &[String]) -> Node {
    Node::list(names.iter().map(|name| field(name)))
}

fn unknown_key(transform: &mut Transform<'_>) {
    transform.lose_key();
    transform
        .settings
        .unneeded(&["*"], "their transform changes only the key, and counts only if the key is read");
}

fn schema_metadata(transform: &mut Transform<'_>) {
    transform
        .settings
        .unneeded(&["schema.name", "schema.version"], "a schema's name and version are not written");
}
