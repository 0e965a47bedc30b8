//! jcustenborder's Redis sink, which sets each record's key to its value. Confluent Cloud's `RedisSink` is the same sink.

use super::{CONNECTIONS, Kind, Sink, keystores, node, password, require_bytes, require_utf8, url};
use crate::connectors::external::scalar_key;
use crate::connectors::http::request::split_outside_braces;
use crate::connectors::{Connector, address};
use crate::draft::{Draft, Target};
use crate::settings::Settings;
use crate::yaml::Text;

pub const CONNECTOR: Connector = Connector {
    classes: &["com.github.jcustenborder.kafka.connect.redis.RedisSinkConnector"],
    target: Target::Bytes,
    read,
};

pub const MANAGED: Connector =
    Connector { classes: &["RedisSink"], target: Target::Bytes, read: read_managed };

fn read(settings: &Settings<'_>, draft: &mut Draft) {
    let section = settings.section("redis");
    let is_cluster = section.choice("client.mode", &[("Standalone", false), ("Cluster", true)]);
    if !is_cluster && !section.has("database") {
        settings.assume("The keys are in database 1, which is this sink's default");
    }
    let database = section.template("database").unwrap_or_else(|| "1".into());
    let uses_tls = section.flag("ssl.enabled", false);
    let url = url(uses_tls, nodes(&section, is_cluster), (!is_cluster).then_some(database));
    password(&section, draft);
    keystores(&section, uses_tls, draft);
    section.unneeded(
        &["auto.reconnect.enabled", "request.queue.size", "socket.*", "connection.*", "operation.timeout.ms"],
        CONNECTIONS,
    );
    require_utf8(&section);
    require_bytes(settings, draft);

    let key = scalar_key(settings, "key.converter", draft);
    let name = format!("{{{key}}}");
    Sink { url, name, key: vec![key], kind: Kind::String, ttl_seconds: None, deletes: true }
        .translate(settings, draft);
}

/// Outside a cluster, the sink uses only its first host.
fn nodes(section: &Settings<'_>, is_cluster: bool) -> Text {
    let list = section.raw("hosts").unwrap_or_else(|| "localhost:6379".into());
    let hosts: Vec<_> = split_outside_braces(&list, ',')
        .into_iter()
        .map(|host| address::host(section, "hosts", host.trim()))
        .collect();
    let used = hosts.into_iter().take(if is_cluster { usize::MAX } else { 1 });
    used.reduce(|before, host| before.then(",").then(host)).unwrap_or_default()
}

fn read_managed(settings: &Settings<'_>, draft: &mut Draft) {
    let section = settings.section("redis");
    section.require("hostname");
    section.set_default("hosts", node(&section, "hostname", "portnumber"));
    section.set_default("database", "0");
    let modes = [("disabled", "false"), ("enabled", "true"), ("server", "true"), ("server+client", "true")];
    section.set_default("ssl.enabled", section.choice("ssl.mode", &modes));
    read(settings, draft);
}
