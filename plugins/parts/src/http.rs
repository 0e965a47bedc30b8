//! The settings of a plugin that calls an HTTP server. No message quotes a URL or a credential.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use keylane_sdk::Settings;
use keylane_sdk::http::Uri;
use serde::de::IgnoredAny;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// Reads the setting `timeout`.
pub fn timeout(settings: &mut Settings) -> Duration {
    let timeout = settings.parse("timeout", |text| {
        let timeout = humantime::parse_duration(&text.to_lowercase()).ok();
        timeout.filter(|timeout| timeout.as_millis() > 0).ok_or("must be a time with its unit, such as 10s")
    });
    timeout.unwrap_or(DEFAULT_TIMEOUT)
}

/// Reports the settings that the host has, for every plugin.
pub fn refuse_host_settings(settings: &mut Settings) {
    for name in ["oauth", "proxy"] {
        if settings.has(name) && settings.get::<IgnoredAny>(name).is_some() {
            settings.problem(name, format!("move `{name}` to the pipeline's own section `http`"));
        }
    }
}

/// Reads the mapping `basic_auth`, and returns the value of its `Authorization` header.
pub fn basic_authorization(settings: &mut Settings) -> String {
    let username = settings.required("username", "keylane");
    let password = settings.text("password").unwrap_or_default();
    if username.contains(':') {
        settings.problem("username", "`username` can't have a colon");
    }
    // A value that comes from a file ends with a line break.
    let [username, password] = [&username, &password].map(|text| text.trim_end_matches(['\r', '\n']));
    format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{password}")))
}

/// The `host` or `host:port` of a URL.
pub fn server_of(text: &str) -> Result<String, &'static str> {
    let has_port = |url: &Uri| url.authority().map(|authority| authority.as_str()) != url.host();
    match text.parse::<Uri>() {
        Ok(url) if url.authority().is_some_and(|authority| authority.as_str().contains('@')) => {
            Err("can't have a user and password; put them in `basic_auth`")
        }
        Ok(url) if has_port(&url) && url.port_u16().is_none() => {
            Err("has a port that is not a number up to 65535")
        }
        Ok(url) if matches!(url.scheme_str(), Some("http" | "https")) && url.host() != Some("") => {
            Ok(url.authority().map(ToString::to_string).unwrap_or_default())
        }
        _ => Err(
            "must be a URL that starts with http:// or https://, with spaces and other special characters percent-encoded",
        ),
    }
}
