//! A JDBC URL and its driver's properties, as `store.url`.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::is_utc;
use crate::draft::Draft;
use crate::settings::{Settings, is_reference};
use crate::yaml::Text;

const KEY: &str = "connection.url";

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'/').remove(b',');

/// In lower case. They tune the driver, or say what keylane always does.
const WITHOUT_EFFECT: &[&str] = &[
    "allowmultiqueries",
    "allowpublickeyretrieval",
    "applicationname",
    "autoreconnect",
    "cacheprepstmts",
    "characterencoding",
    "connecttimeout",
    "enabledtlsprotocols",
    "logintimeout",
    "nullcatalogmeanscurrent",
    "nulldatabasemeanscurrent",
    "preparethreshold",
    "prepstmtcachesize",
    "prepstmtcachesqllimit",
    "rewritebatchedinserts",
    "rewritebatchedstatements",
    "sockettimeout",
    "stringtype",
    "tcpkeepalive",
    "useserverprepstmts",
    "useunicode",
    "zerodatetimebehavior",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Mysql,
    Postgres,
    Sqlite,
}

/// `None` if the URL doesn't show the database. `zone` is the sink's own time zone, unless that is UTC.
pub fn read(
    settings: &Settings<'_>,
    user_key: &str,
    zone: Option<&str>,
    draft: &mut Draft,
) -> Option<Dialect> {
    settings.require(KEY);
    let jdbc = settings.raw(KEY).unwrap_or_default();
    let credentials = [("user", settings.raw(user_key)), ("password", settings.raw("connection.password"))];
    let properties = settings.section("connection").take_all(&["*"]);
    if jdbc.is_empty() || is_reference(&jdbc) {
        let value = "the database's URL, as in postgres://user:password@host:5432/database";
        draft.store.set("url", settings.report.variable("STORE_URL", value));
        for (name, _) in properties {
            settings.warn(&format!("connection.{name}"), "not translated; put it in the variable STORE_URL");
        }
        return None;
    }
    if let Some(path) = jdbc.strip_prefix("jdbc:sqlite:") {
        let (path, options) =
            path.strip_prefix("file:").unwrap_or(path).split_once('?').unwrap_or((path, ""));
        if !options.is_empty() || !properties.is_empty() || !path.starts_with('/') {
            settings.warn(
                KEY,
                "keylane takes only SQLite's path, and a relative path starts at the pipeline's file",
            );
        }
        draft.store.set(
            "url",
            Text::from("sqlite://").then(settings.with_variables(path.trim_start_matches("file:"))),
        );
        return Some(Dialect::Sqlite);
    }

    let schemes = [
        ("jdbc:postgresql://", "postgres://", Dialect::Postgres),
        ("jdbc:mysql://", "mysql://", Dialect::Mysql),
        ("jdbc:mariadb://", "mysql://", Dialect::Mysql),
    ];
    let found = schemes.iter().find_map(|(jdbc_scheme, scheme, dialect)| {
        Some((jdbc.strip_prefix(jdbc_scheme)?, *scheme, *dialect))
    });
    let Some((rest, scheme, dialect)) = found else {
        settings.refuse(KEY, "expected a URL that starts with jdbc:postgresql://, jdbc:mysql://, jdbc:mariadb:// or jdbc:sqlite:");
        return None;
    };
    let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (user_info, address) = address.rsplit_once('@').unwrap_or(("", address));
    let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));

    let in_query = query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let in_url = in_query.chain([("user", user), ("password", password)]);
    let decoded = in_url
        .map(|(name, value)| (name.to_owned(), percent_decode_str(value).decode_utf8_lossy().into_owned()));
    let credentials = credentials.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
    let mut all: Vec<_> = properties.into_iter().chain(credentials).collect();
    // PostgreSQL's driver prefers the URL, and MySQL's prefers the properties.
    let at = if dialect == Dialect::Postgres { all.len() } else { 0 };
    all.splice(at..at, decoded);
    let set = all.into_iter().filter(|(_, value)| !value.is_empty());
    let mut parameters =
        Parameters { settings, values: set.map(|(name, value)| (name.to_lowercase(), value)).collect() };

    // PostgreSQL's default database has the user's name.
    let user =
        parameters.values.get("user").filter(|_| dialect == Dialect::Postgres && address.ends_with('/'));
    let address = settings.with_variables(&format!("{address}{}", user.map_or("", String::as_str)));
    let is_plain = |character: char| character.is_alphanumeric() || "._-:[]/%${}".contains(character);
    let (host, database) = address.as_written().split_once('/').unwrap_or_default();
    let has_port = host
        .rsplit_once(':')
        .is_none_or(|(_, port)| port.starts_with('$') || port.ends_with(']') || port.parse::<u16>().is_ok());
    if !address.as_written().chars().all(is_plain) || !has_port || database.is_empty() {
        settings.refuse(KEY, "expected one host and a database, as in jdbc:postgresql://host:5432/database");
        return Some(dialect);
    }
    let mut url = Text::from(scheme).then(parameters.credentials()).then(address);
    for (index, (name, value)) in parameters.translate(dialect, zone).into_iter().enumerate() {
        url = url.then(format!("{}{name}=", if index == 0 { '?' } else { '&' })).then(value);
    }
    draft.store.set("url", url);
    Some(dialect)
}

/// The driver's properties that have not been translated yet, by their names in lower case.
struct Parameters<'a> {
    settings: &'a Settings<'a>,
    values: BTreeMap<String, String>,
}

impl Parameters<'_> {
    fn encoded(&mut self, name: &str) -> Option<Text> {
        let value = self.values.remove(name)?;
        let text = self.settings.with_variables(&value);
        Some(if text.has_variable() { text } else { utf8_percent_encode(&value, ENCODED).to_string().into() })
    }

    fn flag(&mut self, name: &str) -> Option<bool> {
        self.values.remove(name).map(|value| value.eq_ignore_ascii_case("true"))
    }

    fn credentials(&mut self) -> Text {
        let user = self.encoded("user");
        let password = self.values.remove("password").map(|password| {
            self.settings.hide(
                &password,
                "DB_PASSWORD",
                "the database's password, percent-encoded as in a URL",
            )
        });
        match (user, password) {
            (user, Some(password)) => user.unwrap_or_default().then(":").then(password).then("@"),
            (Some(user), None) => user.then("@"),
            (None, None) => Text::default(),
        }
    }

    fn tls_mode(&mut self, dialect: Dialect) -> Option<Text> {
        let [ssl, use_ssl, require, verify] =
            ["ssl", "usessl", "requiressl", "verifyservercertificate"].map(|name| self.flag(name));
        let named = self.values.remove("sslmode").map(|mode| mode.to_lowercase().replace('_', "-"));
        let mode = match named.as_deref() {
            Some("disable" | "disabled") => "disable",
            Some("allow" | "prefer" | "preferred") => "prefer",
            Some("require" | "required" | "trust") => "require",
            Some("verify-ca") => "verify-ca",
            Some("verify-full" | "verify-identity") => "verify-full",
            Some(_) => {
                self.settings.refuse(KEY, "the TLS mode is not one that the driver has");
                return None;
            }
            None if dialect == Dialect::Postgres => ssl.filter(|ssl| *ssl).map(|_| "verify-full")?,
            None if use_ssl == Some(false) => "disable",
            None if verify == Some(true) => "verify-ca",
            None => require.or(use_ssl).filter(|is_on| *is_on).map(|_| "require")?,
        };
        Some(mode.into())
    }

    fn translate(mut self, dialect: Dialect, zone: Option<&str>) -> Vec<(&'static str, Text)> {
        let settings = self.settings;
        let mode = self.tls_mode(dialect);
        let keystore = self.values.remove("trustcertificatekeystoreurl");
        self.values.retain(|name, _| !name.starts_with("trustcertificatekeystore"));
        let needs_ca = keystore.is_some() || mode == Some("verify-ca".into());
        let exported =
            || settings.report.variable("DB_CA_FILE", "the path of a PEM file with the database's CA");
        let ca = self
            .encoded("sslrootcert")
            .or_else(|| self.encoded("serversslcert"))
            .or_else(|| needs_ca.then(exported));
        if self.values.contains_key("sslkey") {
            settings.warn(KEY, "`sslkey` must be a PEM file that is not encrypted");
        }
        let path = self.encoded("currentschema").map(|schemas| Text::from("-csearch_path=").then(schemas));
        let has_keystore = self.values.contains_key("clientcertificatekeystoreurl");
        self.values.retain(|name, _| !name.starts_with("clientcertificatekeystore"));
        let [certificate, key] = [("sslcert", "certificate"), ("sslkey", "key")].map(|(name, part)| {
            let value = format!("the path of a PEM file with the client's {part} for the database");
            let exported = || settings.report.variable(&format!("DB_{part}_FILE"), &value);
            self.encoded(name).or_else(|| has_keystore.then(exported))
        });
        let translated = [
            ("sslmode", mode),
            ("sslrootcert", ca),
            ("sslcert", certificate),
            ("sslkey", key),
            ("options", path),
        ];

        for (name, value) in &self.values {
            let shown =
                if name.bytes().all(|byte| byte.is_ascii_alphabetic()) { name.as_str() } else { "…" };
            let key = format!("connection.{shown}");
            match name.as_str() {
                _ if WITHOUT_EFFECT.contains(&name.as_str()) => {
                    settings.note_unneeded(&key, "keylane doesn't need these properties of the JDBC driver");
                }
                "servertimezone" | "connectiontimezone" if zone.map_or(is_utc(value), |zone| zone == value) => {}
                "servertimezone" | "connectiontimezone" => settings.refuse(
                    &key,
                    "keylane can't tell how the driver's time zone moves a time; remove it, and set `store.time_zone` if the DATETIME columns are not in UTC",
                ),
                "options" | "sessionvariables" | "initsql" => {
                    settings.refuse(&key, "keylane sets up its own sessions, and this may change what is written");
                }
                _ => settings.warn(&key, "not translated, because `store.url` has no such property of the JDBC driver"),
            }
        }
        translated.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}
