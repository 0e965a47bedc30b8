//! A request's URL and headers: their placeholders become selectors, and their secrets become variables.

use std::sync::LazyLock;

use keylane_syntax::selector::Selector;
use regex_lite::Regex;

use crate::connectors::address;
use crate::connectors::external::{BRACES, check_literal};
use crate::draft::Draft;
use crate::secrets::{is_public, looks_secret, names_a_secret};
use crate::settings::{Settings, is_reference, without_references};
use crate::yaml::{Map, Text};

/// A URL's parts: the scheme, the user and password, the host, the path and the query.
static URL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?i:(https?://))(?:(.*)@)?([^/?@]+)(/[^?]*)?(?:\?(.*))?$").expect("the pattern is valid")
});

/// The plugin or the connection sets these.
const OWN_HEADERS: &[&str] =
    &["connection", "content-length", "host", "idempotency-key", "keep-alive", "transfer-encoding"];

/// How a sink writes a part of the record in a URL or a header.
#[derive(Clone, Copy)]
pub struct Placeholders {
    pub open: &'static str,
    pub close: &'static str,
    /// The selector for the text in a placeholder, in which `key` is the key as sent.
    pub selector: fn(&str) -> Option<Selector>,
}

pub struct Request<'a> {
    settings: &'a Settings<'a>,
    draft: Option<&'a Draft>,
    placeholders: Option<Placeholders>,
    pub headers: Map,
    /// From a user and password in the URL.
    pub basic_auth: Map,
    /// The record's key, if a placeholder reads it.
    pub key: Option<Selector>,
}

/// A URL that has no placeholders and no user.
pub fn plain_url(settings: &Settings<'_>, key: &str) -> Text {
    let mut request = Request {
        settings,
        draft: None,
        placeholders: None,
        headers: Map::default(),
        basic_auth: Map::default(),
        key: None,
    };
    let url = request.url(key);
    if !request.basic_auth.is_empty() {
        settings.refuse(key, "this URL can't have a user and password");
    }
    url
}

impl<'a> Request<'a> {
    pub fn new(settings: &'a Settings<'a>, draft: &'a Draft, placeholders: Option<Placeholders>) -> Self {
        Self {
            settings,
            draft: Some(draft),
            placeholders,
            headers: Map::default(),
            basic_auth: Map::default(),
            key: None,
        }
    }

    pub fn url(&mut self, key: &str) -> Text {
        self.settings.require(key);
        self.settings.raw(key).map(|url| self.translate_url(key, &url)).unwrap_or_default()
    }

    /// `url` is the value of the setting `key`, or an item of it.
    pub fn translate_url(&mut self, key: &str, url: &str) -> Text {
        if is_reference(url) {
            return self.settings.with_variables(url);
        }
        let Some(parts) = URL.captures(url) else {
            self.settings.refuse(key, "expected a URL that starts with http:// or https://");
            return Text::default();
        };
        let part = |index| parts.get(index).map_or("", |part| part.as_str());
        let name = self.settings.name(key);
        if part(2).contains(['/', '?']) {
            self.settings.refuse(
                key,
                "it is unclear where the host is; write an @ as %40, and a / in a password as %2F",
            );
        }
        if !part(2).is_empty() {
            // The user may be a token.
            for (key, part) in [("username", "user"), ("password", "password")] {
                let value = format!("the {part} in `{name}`, without percent-encoding");
                self.basic_auth.set(key, self.settings.report.variable(&format!("HTTP_{key}"), &value));
            }
        }
        let host = if without_references(part(3)).contains('{') {
            self.settings.refuse(key, "a record can't choose the host");
            Text::default()
        } else {
            address::host(self.settings, key, part(3))
        };
        let mut text = Text::from(part(1).to_lowercase()).then(host);
        let segments = split_outside_braces(part(4), '/');
        for (pair, number) in segments.windows(2).zip(1..) {
            let value = format!("part {number} of the path in `{name}`");
            text =
                text.then("/").then(self.value(key, pair[1], names_a_secret(pair[0]), "URL_TOKEN", &value));
        }
        for (pair, index) in
            split_outside_braces(part(5), '&').into_iter().filter(|pair| !pair.is_empty()).zip(0..)
        {
            let (start, value) = pair.split_at(pair.find('=').map_or(0, |equals| equals + 1));
            let parameter = start.trim_end_matches('=');
            let description = format!("the parameter `{}` in `{name}`", parameter.escape_debug());
            let is_secret = !is_public(parameter, &BRACES.replace_all(value, ""));
            let value = self.value(key, value, is_secret, &format!("URL_{parameter}"), &description);
            text = text.then(if index == 0 { "?" } else { "&" }).then(start).then(value);
        }
        text
    }

    /// Reads a list of `name:value`. With `are_secret`, no value is printed.
    pub fn read_headers(&mut self, key: &str, separator: char, are_secret: bool) {
        let Some(list) = self.settings.raw(key) else { return };
        for header in
            split_outside_braces(&list, separator).into_iter().filter(|header| !header.trim().is_empty())
        {
            let is_name =
                |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
            match header.split_once(':').map(|(name, value)| (name.trim(), value.trim())) {
                Some((name, _)) if OWN_HEADERS.contains(&name.to_lowercase().as_str()) => {
                    self.settings.refuse(key, &format!("keylane sets the header `{name}` itself"));
                }
                Some((name, value)) if !name.is_empty() && is_name(name) => {
                    self.header(key, name, value, are_secret)
                }
                _ => self.settings.refuse(key, "expected a list of `name:value`, with each name written out"),
            }
        }
    }

    pub fn header(&mut self, key: &str, name: &str, value: &str, is_secret: bool) {
        let scheme =
            ["Bearer ", "Basic "].into_iter().find(|scheme| value.starts_with(scheme)).unwrap_or_default();
        let is_secret = is_secret || !scheme.is_empty() || !is_public(name, &BRACES.replace_all(value, ""));
        let after = if scheme.is_empty() { String::new() } else { format!(", after `{}`", scheme.trim()) };
        let description = format!("the value of the header `{name}`{after}");
        let value = self.value(key, &value[scheme.len()..], is_secret, &format!("HTTP_{name}"), &description);
        self.headers.set(name, Text::from(scheme).then(value));
    }

    /// A value whose literal parts are hidden if `is_secret`, or if they look like a secret.
    fn value(&mut self, key: &str, value: &str, is_secret: bool, variable: &str, description: &str) -> Text {
        let mut text = Text::default();
        let mut rest = value;
        let mut is_whole = true;
        loop {
            let (literal, placeholder, after) = self.next_placeholder(rest);
            is_whole &= placeholder.is_none();
            let is_hidden = (is_secret && literal.contains(char::is_alphanumeric))
                || looks_secret(&without_references(literal));
            text = text.then(match is_hidden && !is_reference(literal) {
                true if is_whole => self.settings.report.variable(variable, description),
                true => self.settings.report.variable(
                    variable,
                    &format!("the text at byte {} of {description}", value.len() - rest.len()),
                ),
                false => self.literal(key, literal),
            });
            let Some(placeholder) = placeholder else { return text };
            match self.selector(placeholder) {
                Ok(selector) => text = text.then(format!("{{{selector}}}")),
                Err(reason) => self.settings.refuse(key, &reason),
            }
            rest = after;
        }
    }

    fn literal(&self, key: &str, literal: &str) -> Text {
        check_literal(self.settings, key, literal);
        self.settings.with_variables(literal)
    }

    /// The text before the next placeholder, the text inside it, and the text after it. A config provider's reference
    /// has a colon, and is no placeholder.
    fn next_placeholder<'t>(&self, text: &'t str) -> (&'t str, Option<&'t str>, &'t str) {
        let found = self.placeholders.and_then(|Placeholders { open, close, .. }| {
            text.match_indices(open).find_map(|(start, _)| {
                let (inside, after) = text[start + open.len()..].split_once(close)?;
                (!inside.contains(':')).then(|| (&text[..start], Some(inside.trim()), after))
            })
        });
        found.unwrap_or((text, None, ""))
    }

    fn selector(&mut self, placeholder: &str) -> Result<Selector, String> {
        let found =
            self.placeholders.and_then(|placeholders| (placeholders.selector)(placeholder)).zip(self.draft);
        match found.ok_or("a placeholder has no selector in keylane")? {
            (Selector::Key(path), draft) if path.is_empty() => {
                self.key = draft.key.scalar();
                self.key.clone().ok_or_else(|| draft.key.problem())
            }
            (Selector::Key(path), draft) => {
                draft.key.field(&path[0]).filter(|_| path.len() == 1).ok_or_else(|| draft.key.problem())
            }
            (Selector::Value(_), draft) if draft.is_raw => {
                Err("with this converter, the value has no fields".into())
            }
            (Selector::Header(name), draft) if draft.changed_headers.contains(&name) => {
                Err("a transform changes this header, and keylane reads headers as sent".into())
            }
            (selector, _) => Ok(selector),
        }
    }
}

/// A config provider's reference may have any separator in it.
pub fn split_outside_braces(text: &str, separator: char) -> Vec<&str> {
    let mut depth = 0_usize;
    let is_separator = |character: char| {
        match character {
            '{' => depth += 1,
            '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        character == separator && depth == 0
    };
    text.split(is_separator).collect()
}
