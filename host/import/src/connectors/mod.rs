//! The list of connectors.

mod http;
mod jdbc;

use crate::cloud;
use crate::draft::{Draft, Target};
use crate::settings::Settings;

pub struct Connector {
    class: &'static str,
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
];

pub fn find(settings: &Settings<'_>, class: &str) -> Option<&'static Connector> {
    let found = CONNECTORS.iter().find(|connector| connector.class == class);
    if found.is_none() {
        let classes: Vec<_> =
            CONNECTORS.iter().map(|connector| connector.class).chain(cloud::CLASSES).collect();
        settings.refuse(
            "connector.class",
            &format!("expected the full name of one of these sinks: {}", classes.join(", ")),
        );
    }
    found
}
