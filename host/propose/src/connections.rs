//! The pipeline's addresses and credentials as the user gave them, with a variable in place of each secret.

use std::collections::BTreeMap;

use keylane_core::secret::has_credentials;

/// A setting is a secret if its name has one of these.
const SECRET_NAMES: [&str; 6] = ["password", "secret", "jaas", "oauthbearer.config", "key.pem", "user.info"];

/// Any value may have a `${…}` reference of the user's own. This type has no `Debug`, since it holds secrets.
#[derive(Default)]
pub struct Connections {
    pub(crate) name: String,
    pub(crate) brokers: String,
    pub(crate) topic: String,
    pub(crate) kafka: Vec<(String, String)>,
    pub(crate) registry: Vec<(String, String)>,
    pub(crate) store: String,
    /// The value of each variable that stands for a secret.
    secrets: BTreeMap<String, String>,
}

impl Connections {
    pub fn new(name: &str, brokers: &str, topic: &str, store: &str) -> Self {
        let mut this =
            Self { name: name.into(), brokers: brokers.into(), topic: topic.into(), ..Self::default() };
        this.store = this.url_without_password(store.trim(), "DB");
        this
    }

    /// Adds a key of `source.kafka`.
    pub fn set_kafka(&mut self, name: &str, value: &str) {
        let name = name.to_lowercase();
        let is_secret = SECRET_NAMES.iter().any(|part| name.contains(part)) || has_credentials(value);
        let value = if is_secret { self.hide("KAFKA", &name, value) } else { value.to_owned() };
        self.kafka.retain(|(other, _)| *other != name);
        self.kafka.push((name, value));
    }

    /// Adds a key of `source.schema_registry`.
    pub fn set_registry(&mut self, name: &str, value: &str) {
        let name = name.to_lowercase();
        let value = match name.as_str() {
            "url" => value
                .split(',')
                .map(|url| self.url_without_password(url.trim(), "REGISTRY"))
                .collect::<Vec<_>>()
                .join(","),
            "username" => value.to_owned(),
            _ => self.hide("REGISTRY", &name, value),
        };
        self.registry.retain(|(other, _)| *other != name);
        self.registry.push((name, value));
    }

    /// The variables that the pipeline's user must set.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.secrets.keys().map(String::as_str)
    }

    pub fn secret(&self, variable: &str) -> Option<String> {
        self.secrets.get(variable).cloned()
    }

    fn hide(&mut self, prefix: &str, name: &str, value: &str) -> String {
        let reference = value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
        if value.is_empty() || reference.is_some_and(|inside| !inside.contains('}') && !inside.contains(":-"))
        {
            return value.to_owned();
        }
        let mut variable = format!("{prefix}_{name}")
            .to_ascii_uppercase()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        while self.secrets.get(&variable).is_some_and(|other| other != value) {
            variable.push_str("_2");
        }
        self.secrets.insert(variable.clone(), value.to_owned());
        format!("${{{variable}}}")
    }

    /// The variable has the password as the URL had it, with its escapes. A URL that is malformed stays so, and the
    /// pipeline's own check refuses it without quoting it.
    fn url_without_password(&mut self, url: &str, prefix: &str) -> String {
        let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
        let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let credentials = authority
            .rsplit_once('@')
            .and_then(|(credentials, host)| Some((credentials.split_once(':')?, host)));
        let authority = match credentials {
            Some(((user, password), host)) => {
                format!("{user}:{}@{host}", self.hide(prefix, "password", password))
            }
            None => authority.to_owned(),
        };
        let Some((path, query)) = tail.split_once('?') else {
            return format!("{scheme}://{authority}{tail}");
        };
        let parameter = |pair: &str| match pair.split_once('=') {
            Some((name, value)) if name.to_lowercase().contains("password") => {
                format!("{name}={}", self.hide(prefix, name, value))
            }
            _ => pair.to_owned(),
        };
        format!(
            "{scheme}://{authority}{path}?{}",
            query.split('&').map(parameter).collect::<Vec<_>>().join("&")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_become_variables_and_references_stay() {
        for (given, written, secret) in [
            ("mysql://u:p%40@ss@h:1/d", "mysql://u:${DB_PASSWORD}@h:1/d", Some("p%40@ss")),
            (
                "postgres://u@h/d?sslmode=disable&password=p",
                "postgres://u@h/d?sslmode=disable&password=${DB_PASSWORD}",
                Some("p"),
            ),
            ("mysql://u:${MINE}@h/d", "mysql://u:${MINE}@h/d", None),
            ("mysql://u@h:1/d", "mysql://u@h:1/d", None),
            ("sqlite:///a/b.db", "sqlite:///a/b.db", None),
        ] {
            let connections = Connections::new("n", "b", "t", given);
            assert_eq!(
                (connections.store.as_str(), connections.secret("DB_PASSWORD").as_deref()),
                (written, secret)
            );
        }

        let mut connections = Connections::new("n", "b", "t", "");
        connections.set_kafka("sasl.username", "me");
        connections.set_kafka("SASL.password", "hunter2");
        connections.set_kafka("ssl.key.pem", "${file:key.pem}");
        connections.set_registry("url", "https://a:one@h1,https://a:two@h2");
        connections.set_registry("token", "three");
        let values = connections.kafka.iter().chain(&connections.registry).map(|(_, value)| value.as_str());
        let expected = [
            "me",
            "${KAFKA_SASL_PASSWORD}",
            "${file:key.pem}",
            "https://a:${REGISTRY_PASSWORD}@h1,https://a:${REGISTRY_PASSWORD_2}@h2",
            "${REGISTRY_TOKEN}",
        ];
        assert_eq!(values.collect::<Vec<_>>(), expected);
    }
}
