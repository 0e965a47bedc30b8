//! The settings that every sink has.

mod consumer;
mod converters;
mod security;

use crate::draft::Draft;
use crate::java::regex::Pattern;
use crate::settings::Settings;
use crate::yaml::{Node, Text};

pub use self::security::pem_files;

const MAX_NAME_BYTES: usize = 100;

pub fn read(settings: &Settings<'_>, worker: Option<&Settings<'_>>, default_name: &str, draft: &mut Draft) {
    let name = settings.text("name").unwrap_or_else(|| {
        settings.assume(
            "The connector has the name of its file. If not, add `name`, which decides the group's name",
        );
        default_name.to_owned()
    });
    let is_allowed = |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
    draft.name = name.replace(|character| !is_allowed(character), "-");
    draft.name.truncate(MAX_NAME_BYTES);
    if draft.name != name {
        settings.warn("name", "a pipeline can't have this name, so it was changed; check that no other pipeline has the new one");
    }

    let consumer = consumer::Consumer::new(settings, worker);
    draft.source.set("brokers", consumer.brokers());
    topics(settings, draft);
    let group = consumer.group().unwrap_or_else(|| format!("connect-{name}").into());
    draft.source.set("start", Text::from("group:").then(group));
    converters::read(settings, worker, draft);
    draft.source.set("kafka", consumer.into_settings());
    errors(settings, draft);

    settings.unneeded(
        &["tasks.max", "tasks.max.enforce"],
        "keylane works on many keys at once, and more instances share the partitions",
    );
    settings.unneeded(
        &["config.action.reload", "config.providers*", "connector.plugin.version", "initial_state"],
        "these only tell Kafka Connect how to run the connector",
    );
    settings.only("csfle.enabled", "false", "keylane doesn't decrypt fields");
    settings.unneeded(&["confluent.license*", "confluent.topic*"], "keylane needs no licence key");
}

fn topics(settings: &Settings<'_>, draft: &mut Draft) {
    if !settings.has("topics.regex") {
        settings.require("topics");
        settings.take_all(&["topics.regex"]);
        let topics = settings.list("topics");
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if !topics.iter().all(|topic| topic.bytes().all(is_allowed)) {
            settings.refuse("topics", "a topic's name has only letters, digits, `.`, `_` and `-`");
        }
        draft.source.set("topics", Node::list(topics.clone()));
        draft.topics = Some(topics);
        return;
    }
    settings.refuse_if_set(&["topics"], "a sink has either `topics` or `topics.regex`, but not both");
    match settings.text("topics.regex").map(|java| Pattern::translate(&java)) {
        Some(Ok(pattern)) => {
            // A dot that has no quantifier after it is usually meant as a dot.
            draft.may_have_dots =
                pattern.text.replace("\\.", "..").replace(".*", "").replace(".+", "").contains('.');
            draft.source.set("topic_pattern", pattern.text);
        }
        Some(Err(reason)) => settings.refuse("topics.regex", &reason),
        None => {}
    }
}

/// With `errors.tolerance=none`, the pipeline stops at its first held record, as the connector would.
fn errors(settings: &Settings<'_>, draft: &mut Draft) {
    let errors = settings.section("errors");
    draft.tolerates_errors = errors.choice("tolerance", &[("none", false), ("all", true)]);
    if draft.tolerates_errors {
        errors.warn("tolerance", "a bad record is held until you retry or skip it, and is not dropped");
    }
    draft.errors.set_some("dead_letter_topic", errors.template("deadletterqueue.topic.name"));
    errors.unneeded(&["deadletterqueue.context.headers.enable"], "a dead letter always has these headers");
    errors.unneeded(
        &["deadletterqueue.topic.replication.factor"],
        "a new dead-letter topic gets the broker's defaults",
    );
    errors.unneeded(
        &["log.enable", "log.include.messages"],
        "`keylane held show` has each bad record and its error",
    );
    errors.unneeded(&["retry.timeout", "retry.delay.max.ms"], RETRIES);
}

pub const RETRIES: &str = "keylane retries until an outage ends";
