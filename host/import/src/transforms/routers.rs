//! The transforms that rename the topic.

use super::Transform;
use super::predicates::{Predicate, Test};
use crate::java::dates;
use crate::java::regex::Pattern;
use crate::yaml::Map;

pub fn by_regex(transform: &mut Transform<'_>) {
    route(transform, "regex", "replacement");
}

pub fn by_logical_table(transform: &mut Transform<'_>) {
    if transform.settings.flag("key.enforce.uniqueness", true) {
        // It adds a field to the key.
        transform.lose_key();
    }
    transform.settings.unneeded(
        &["key.field.*", "schema.name.adjustment.mode", "logical.table.cache.size"],
        "these change only the key and the schemas' names",
    );
    route(transform, "topic.regex", "topic.replacement");
}

pub fn by_timestamp(transform: &mut Transform<'_>) {
    let settings = transform.settings.clone();
    let format = settings.text("topic.format").unwrap_or_else(|| "${topic}-${timestamp}".into());
    let pattern = settings.text("timestamp.format").unwrap_or_else(|| "yyyyMMdd".into());
    if let Err(reason) = dates::check(&pattern) {
        settings.refuse("timestamp.format", &reason);
    }
    if format.replace("${topic}", "").replace("${timestamp}", "").contains('$') {
        settings.refuse("topic.format", "a topic's new name can't have a `$`");
    }
    let draft = &mut *transform.draft;
    let had_dots =
        draft.topics.take().map_or(draft.may_have_dots, |all| all.iter().any(|topic| topic.contains('.')));
    draft.may_have_dots =
        (had_dots && format.contains("${topic}")) || format.contains('.') || pattern.contains('.');
    draft.is_routed = true;
    let route =
        Map::of("match", ".*").with("to", format.replace("${topic}", "${0}")).with("timestamp", pattern);
    transform.step("route", route);
}

pub fn by_field(transform: &mut Transform<'_>) {
    transform.settings.refuse(
        "type",
        "a `route` step takes its time from the message's timestamp, as TimestampRouter does, and not from a field",
    );
    transform.settings.unneeded(&["*"], "their transform is refused");
}

fn route(transform: &mut Transform<'_>, pattern_key: &str, replacement_key: &str) {
    let settings = transform.settings.clone();
    let Some((java, to)) = settings.required(pattern_key).zip(settings.required(replacement_key)) else {
        return;
    };
    let pattern = match Pattern::translate(&java) {
        Ok(pattern) => pattern,
        Err(reason) => return settings.refuse(pattern_key, &reason),
    };
    let replacement = match pattern.replacement(&to) {
        Ok(replacement) => replacement,
        Err(reason) => return settings.refuse(replacement_key, reason),
    };

    let draft = &mut *transform.draft;
    let mut stops_early = draft.topics.is_none() && pattern.may_stop_early && !pattern.text.ends_with('$');
    if let Some(topics) = &mut draft.topics {
        for topic in std::mem::take(topics) {
            let applies =
                transform.predicate.as_ref().map_or(Some(true), |predicate| predicate.holds_for(&topic));
            if applies != Some(false) && pattern.matches(&topic) {
                let routed = pattern.replace_first(&topic, &replacement);
                stops_early |= routed != pattern.replace_whole(&topic, &replacement);
                topics.push(routed);
                if applies == Some(true) {
                    continue;
                }
            }
            topics.push(topic);
        }
    }
    draft.may_have_dots = to.contains('.');
    draft.is_routed = true;

    if !stops_early {
        return transform.step("route", Map::of("match", pattern.text).with("to", replacement.for_route));
    }
    // Java checks that the whole name matches, and then replaces the first match that a search finds.
    if transform.predicate.is_some() || replacement.has_whole_match {
        return settings
            .refuse(pattern_key, "Java may replace only the start of a name; end the pattern with `$`");
    }
    let route = Map::of("match", format!("(?:{})(.*)", pattern.text))
        .with("to", format!("{}${}", replacement.for_route, pattern.groups() + 1));
    transform.predicate = Some(Predicate { test: Test::Topic(pattern.into()), is_negated: false });
    transform.step("route", route);
}
