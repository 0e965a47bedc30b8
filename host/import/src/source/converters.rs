//! `key.converter` and `value.converter`, and their schema registry.

use super::security::pem_files;
use crate::draft::{Draft, Target};
use crate::key::Key;
use crate::settings::{Settings, is_reference};
use crate::yaml::{Map, Text};

/// Each converter's class, the format that reads it, and whether it needs a schema registry.
const CONVERTERS: &[(&str, &str, bool)] = &[
    ("org.apache.kafka.connect.json.JsonConverter", "connect-json", false),
    ("org.apache.kafka.connect.storage.StringConverter", "raw", false),
    ("org.apache.kafka.connect.converters.ByteArrayConverter", "raw", false),
    ("org.apache.kafka.connect.converters.ShortConverter", "integer", false),
    ("org.apache.kafka.connect.converters.IntegerConverter", "integer", false),
    ("org.apache.kafka.connect.converters.LongConverter", "integer", false),
    ("io.confluent.connect.avro.AvroConverter", "avro", true),
    ("io.confluent.connect.protobuf.ProtobufConverter", "protobuf", true),
    ("io.confluent.connect.json.JsonSchemaConverter", "json", true),
];

/// These matter only to a source connector, or only to Kafka Connect's own model of schemas.
const WITHOUT_EFFECT: &[&str] = &[
    "auto.register.schemas",
    "normalize.schemas",
    "latest.compatibility.strict",
    "use.schema.*",
    "converter.type",
    "reference.subject.name.strategy",
    "key.subject.name.strategy",
    "value.subject.name.strategy",
    "decimal.format",
    "connect.meta.data",
    "enhanced.avro.schema.support",
    "enhanced.protobuf.schema.support",
    "schemas.cache.*",
    "max.schemas.per.subject",
    "plugin.version",
];

const DEFAULTS: &str = "keylane writes a null as null. Kafka Connect writes the field's default in its place, if the \
                        schema has one";

struct Converter {
    format: &'static str,
    registry: Option<Map>,
    /// Whether a message is JSON with nothing around it, which keylane would take as text in a key.
    is_bare: bool,
}

pub fn read(settings: &Settings<'_>, worker: Option<&Settings<'_>>, draft: &mut Draft) {
    let holder = |name: &str| {
        let (used, unused) = match worker {
            Some(worker) if !settings.has(name) => (worker, Some(settings)),
            _ => (settings, worker),
        };
        if let Some(unused) = unused {
            unused.unneeded(
                &[&format!("{name}*")],
                "a converter's settings come from the file that names its class",
            );
        }
        used.clone()
    };
    let [keys, values] = ["key.converter", "value.converter"].map(holder);

    let value = converter(&values, "value.converter", draft.target).filter(|value| value.format != "integer");
    if value.is_none() {
        values.refuse(
            "value.converter",
            "keylane reads the JSON, string and byte converters, and Confluent's for Avro, Protobuf and JSON Schema",
        );
    }
    draft.format = value.as_ref().map_or("connect-json", |value| value.format);
    draft.is_raw = draft.format == "raw";
    draft.source.set("format", draft.format);

    let key = converter(&keys, "key.converter", draft.target);
    match key.as_ref().map(|key| key.format) {
        None => draft.key = Key::Unknown(keys.name("key.converter")),
        Some(format @ ("raw" | "integer")) => {
            draft.key = Key::Scalar(Key::WHOLE);
            draft.source.set("key_format", if format == "raw" { "text" } else { format });
        }
        Some(format) if format != draft.format || key.as_ref().is_some_and(|key| key.is_bare) => {
            draft.source.set("key_format", format)
        }
        Some(_) => {}
    }
    let [key_registry, value_registry] = [key, value].map(|converter| converter?.registry);
    if key_registry
        .as_ref()
        .zip(value_registry.as_ref())
        .is_some_and(|(key, value)| key.get("url") != value.get("url"))
    {
        keys.refuse(
            "key.converter.schema.registry.url",
            "a pipeline has one schema registry for keys and values",
        );
    }
    draft.source.set_some("schema_registry", value_registry.or(key_registry));

    for file in worker.into_iter().chain([settings]) {
        file.unneeded(&["header.converter*"], "keylane reads a header as text");
    }
}

/// `None` if keylane can't read the converter's format.
fn converter(file: &Settings<'_>, name: &str, target: Target) -> Option<Converter> {
    let section = file.section(name);
    let Some(class) = file.text(name) else {
        let (class, format) = if target == Target::Bytes {
            ("StringConverter", "raw")
        } else {
            ("JsonConverter", "connect-json")
        };
        file.assume(&format!(
            "The worker's `{name}` is {class}. If it is another converter, import again with `--worker FILE`"
        ));
        section.unneeded(&["*"], "a converter's settings come from the file that names its class");
        return Some(Converter { format, registry: None, is_bare: false });
    };
    let is_named = |known: &str| known == class || known.rsplit('.').next() == Some(&class);
    let Some(&(_, mut format, needs_registry)) = CONVERTERS.iter().find(|(known, ..)| is_named(known)) else {
        section.unneeded(&["*"], "keylane has no such converter");
        return None;
    };
    if format != "connect-json" {
        section.unneeded(&["schemas.enable"], "only JsonConverter has this setting");
    }
    let is_bare = !section.flag("schemas.enable", true) && target != Target::Rows;
    if is_bare && name == "value.converter" {
        format = "json";
    }
    if section
        .text("schema.content")
        .is_some_and(|schema| schema.contains("connect.data.") || schema.contains("\"bytes\""))
    {
        section.refuse(
            "schema.content",
            "keylane takes types only from the message; remove this, and add `cast` steps",
        );
    }
    if section.flag("replace.null.with.default", false) || !section.flag("ignore.default.for.nullables", true)
    {
        file.warn(name, DEFAULTS);
    }
    section.only("encoding", "UTF-8", "keylane reads text as UTF-8");
    section.only("converter.encoding", "UTF-8", "keylane reads text as UTF-8");
    section.only(
        "use.latest.version",
        "false",
        "keylane reads each message with the schema that it was written with",
    );
    section.only("scrub.invalid.names", "false", "keylane keeps the names of fields");
    section.unneeded(WITHOUT_EFFECT, "these don't change how keylane reads a message");
    let registry = needs_registry.then(|| registry(&section));
    if !needs_registry {
        section.unneeded(&["schema.registry.*", "basic.auth.*"], "this converter uses no schema registry");
    }
    section.refuse_if_set(
        &["*"],
        "keylane has no such setting of a converter, and it may change how records are read",
    );
    Some(Converter { format, registry, is_bare })
}

fn registry(section: &Settings<'_>) -> Map {
    let key = "schema.registry.url";
    section.require(key);
    let urls = section.raw(key).unwrap_or_default();
    let url = match urls.contains(['@', '?']) && !is_reference(&urls) {
        true => section.report.variable("REGISTRY_URL", "the schema registry's URL, with its credentials"),
        false => section.with_variables(&urls),
    };
    let mut registry = Map::of("url", url);

    let sources = [("URL", false), ("USER_INFO", false), ("SASL_INHERIT", true)];
    let inherits = section.choice("basic.auth.credentials.source", &sources);
    let key = section.either("basic.auth.user.info", "schema.registry.basic.auth.user.info");
    if let Some(info) = section.raw(key).or(inherits.then(String::new)) {
        let variable =
            |name: &str, part: &str| section.report.variable(name, &format!("the schema registry's {part}"));
        let name = info.split_once(':').map(|(name, _)| name).filter(|name| !name.contains("${"));
        registry.set("username", name.map_or_else(|| variable("REGISTRY_USERNAME", "user name"), Text::from));
        registry.set("password", variable("REGISTRY_PASSWORD", "password"));
    }
    section.only(
        "bearer.auth.credentials.source",
        "STATIC_TOKEN",
        "keylane sends the registry only a fixed token",
    );
    if section.raw("bearer.auth.token").is_some() {
        registry
            .set("token", section.report.variable("REGISTRY_TOKEN", "the schema registry's bearer token"));
    }
    for (key, pem) in pem_files(&section.section("schema.registry"), "REGISTRY") {
        registry.set(key, pem);
    }
    registry
}
