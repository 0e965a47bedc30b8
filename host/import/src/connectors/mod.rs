//! The list of connectors.

mod address;
mod external;
mod http;
mod jdbc;
mod kcql;
mod redis;
mod routes;
mod search;

use crate::cloud;
use crate::draft::{Draft, Target};
use crate::settings::Settings;

pub struct Connector {
    /// Its present name, and any others.
    classes: &'static [&'static str],
    pub target: Target,
    /// Takes the connector's own settings, and fills in the plugin and the store.
    pub read: fn(&Settings<'_>, &mut Draft),
}

const CONNECTORS: &[Connector] = &[
    jdbc::aiven::CONNECTOR,
    jdbc::confluent::CONNECTOR,
    jdbc::debezium::CONNECTOR,
    http::aiven::CONNECTOR,
    http::confluent::CONNECTOR,
    http::lenses::CONNECTOR,
    search::aiven::CONNECTOR,
    search::cloud::ELASTICSEARCH_V2,
    search::cloud::OPENSEARCH,
    search::confluent::CONNECTOR,
    search::lenses::CONNECTOR,
    redis::jcustenborder::CONNECTOR,
    redis::jcustenborder::MANAGED,
    redis::lenses::CONNECTOR,
    redis::official::CONNECTOR,
    redis::official::MANAGED,
];

pub fn find(settings: &Settings<'_>, class: &str) -> Option<&'static Connector> {
    let found = CONNECTORS.iter().find(|connector| connector.classes.contains(&class));
    if found.is_none() {
        let classes: Vec<_> =
            CONNECTORS.iter().map(|connector| connector.classes[0]).chain(cloud::CLASSES).collect();
        settings.refuse(
            "connector.class",
            &format!("expected the full name of one of these sinks: {}", classes.join(", ")),
        );
    }
    found
}
