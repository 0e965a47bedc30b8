//! The Redis sink of Lenses' Stream Reactor, in its cache mode.

use super::{Kind, Sink, keystores, node, password, url};
use crate::connectors::Connector;
use crate::connectors::external::{check_literal, warn_of_logical_types};
use crate::connectors::kcql::{self, Query};
use crate::connectors::routes::rename_topics;
use crate::draft::{Draft, Target};
use crate::settings::Settings;

pub const CONNECTOR: Connector = Connector {
    classes: &[
        "io.lenses.streamreactor.connect.redis.sink.RedisSinkConnector",
        "com.datamountaineer.streamreactor.connect.redis.sink.RedisSinkConnector",
    ],
    target: Target::Documents,
    read,
};

fn read(settings: &Settings<'_>, draft: &mut Draft) {
    let section = settings.section("connect.redis");
    let uses_tls = section.flag("ssl.enabled", false);
    let url = url(uses_tls, node(&section, "host", "port"), None);
    password(&section, draft);
    keystores(settings, uses_tls, draft);
    let delimiter = section.text_or_empty("pk.delimiter").unwrap_or_else(|| ".".into());
    check_literal(&section, "pk.delimiter", &delimiter);

    let Query { targets, rule } = kcql::read(settings, &section, draft);
    if targets.is_empty() {
        return;
    }
    let refuse = |reason: &str| section.refuse(kcql::KEY, reason);
    if rule.key.is_empty() || rule.pipeline.is_some() || rule.on_tombstone.is_some() {
        refuse("the sink's cache mode needs a PK, and has no WITHPIPELINE or PROPERTIES");
    }
    // The sink keeps the fields in a map, which has a fixed order only while it is this small.
    if rule.key.len() > 4 {
        refuse("the sink joins more than four fields of PK in an order of its own");
    }
    let key: Vec<_> =
        rule.key.iter().filter_map(|path| rule.value_field(path).map_err(refuse).ok()).collect();
    let parts: Vec<_> = key.iter().map(|selector| format!("{{{selector}}}")).collect();
    let name =
        prefix(&section, &targets, draft).map_err(refuse).unwrap_or_default() + &parts.join(&delimiter);
    warn_of_logical_types(settings, draft);
    settings.assume("A tombstone is skipped. The connector would fail on one");
    let ttl_seconds = rule.ttl_seconds.filter(|seconds| *seconds > 0);
    Sink { url, name, key, kind: Kind::String, ttl_seconds, deletes: false }.translate(settings, draft);
}

/// What goes before the primary key.
fn prefix(
    section: &Settings<'_>,
    targets: &[(String, String)],
    draft: &mut Draft,
) -> Result<String, &'static str> {
    let topics = draft
        .topics
        .clone()
        .ok_or("the import must know each topic's name, so list the topics in `topics`")?;
    let target = |topic: &String| targets.iter().find(|(known, _)| known == topic);
    let names = topics.iter().map(|topic| target(topic).map(|(topic, name)| (topic.as_str(), name.as_str())));
    let names = names.collect::<Option<Vec<_>>>().ok_or("every topic needs a statement")?;
    match names.first() {
        Some(&(_, only)) if names.iter().all(|(_, name)| *name == only) => {
            check_literal(section, kcql::KEY, only);
            Ok(only.to_owned())
        }
        _ => rename_topics(&names, draft).map(|()| "{topic}".to_owned()),
    }
}
