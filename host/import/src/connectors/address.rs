//! A server's host and port. Any other text in their place may be a password, or a placeholder that nothing has filled.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::settings::{Settings, is_reference, without_references};
use crate::yaml::Text;

/// A space stands for a config provider's reference.
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:\[[\w:.]+\]|[\w. -]+)(?::(?:\d{1,5}| ))?$").expect("the pattern is valid")
});

/// A host, with or without its port, from the setting `key`.
pub fn host(settings: &Settings<'_>, key: &str, address: &str) -> Text {
    if !ADDRESS.is_match(&without_references(address)) {
        settings.refuse(key, "expected a host's name, and a number for its port");
    }
    settings.with_variables(address)
}

pub fn port(settings: &Settings<'_>, key: &str) -> Option<Text> {
    let port = settings.raw(key)?;
    if !is_reference(&port) && port.parse::<u16>().is_err() {
        settings.refuse(key, "expected a port's number");
    }
    Some(settings.with_variables(&port))
}
