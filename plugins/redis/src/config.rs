//! The plugin's settings.

use std::time::Duration;

use keylane_parts::template::{self, Template};
use keylane_parts::{batch, key};
use keylane_sdk::{Contract, Mode, Settings};
use keylane_syntax::selector::{Selector, SourceField};

use crate::fence_key;

const DEFAULT_MAX_RECORDS: u32 = 500;
const DEFAULT_LINGER: Duration = Duration::from_millis(5);

/// About a century. Redis refuses a time near 2^63 ms, and would do so after the value has been written.
const MAX_TTL: Duration = Duration::from_secs(36_500 * 24 * 3_600);

/// The host has these settings, so that no plugin sees them.
const HOST_SETTINGS: [&str; 4] = ["username", "password", "ca", "certificate"];

/// The setting `type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Hash,
    String,
}

impl Type {
    pub fn name(self) -> &'static str {
        match self {
            Self::Hash => "hash",
            Self::String => "string",
        }
    }
}

pub struct Config {
    pub contract: Contract,
    pub url: String,
    pub name: Template,
    pub key_type: Type,
    /// `write: merge`.
    pub merges: bool,
    pub ttl: Option<Duration>,
    /// Whether two keys might get the same name, as `a:b` and `c`, and `a` and `b:c`, do.
    pub keys_may_share_a_name: bool,
}

impl Config {
    pub fn read(settings: &mut Settings) -> Self {
        let url = settings.required("url", "redis://localhost:6379");
        let mut contract = settings.contract(Mode::Latest);
        if contract.mode != Mode::Latest {
            settings.problem("mode", "a key in Redis has only its newest record, so `mode` must be latest");
        }
        let name = read_name(settings, &mut contract);
        let key_type =
            settings.choice("type", &[Type::Hash, Type::String].map(|choice| (choice.name(), choice)));
        let merges = settings.choice("write", &[("replace", false), ("merge", true)]);
        let ttl = settings.parse("ttl", |text| {
            let ttl = humantime::parse_duration(&text.to_lowercase()).ok();
            let ttl = ttl.filter(|ttl| (Duration::from_millis(1)..=MAX_TTL).contains(ttl));
            ttl.ok_or("must be a time with its unit, such as 90s or 12h, from 1ms to 36500d")
        });
        let limits = settings.section("batch", |batch| (batch::max_records(batch), batch::linger(batch)));
        let (max_records, linger) = limits.unwrap_or_default();
        for name in HOST_SETTINGS {
            if settings.has(name) && settings.get::<serde_json::Value>(name).is_some() {
                settings.problem(name, format!("move `{name}` to the pipeline's own section `redis`"));
            }
        }
        Self {
            keys_may_share_a_name: contract.key.len() > 1
                || key::contains(&contract.key, &Selector::Source(SourceField::Key)),
            contract: contract
                .redis(&url)
                .fenced()
                .max_batch(max_records.unwrap_or(DEFAULT_MAX_RECORDS))
                .linger(linger.unwrap_or(DEFAULT_LINGER)),
            url,
            name,
            key_type: key_type.unwrap_or(Type::Hash),
            merges: merges.unwrap_or(false),
            ttl,
        }
    }
}

fn read_name(settings: &mut Settings, contract: &mut Contract) -> Template {
    settings.require("name", "\"user:{value.id}\"");
    let Some(text) = settings.text("name") else { return Template::default() };
    template::add_to_key(text.trim(), contract);
    let name = Template::parse(text.trim(), contract);
    if name.fields.is_empty() {
        settings.problem(
            "name",
            "`name` needs a selector in braces, as in \"user:{value.id}\", or all keys would share it",
        );
    }
    if name.start.starts_with(fence_key::PREFIX) {
        settings.problem("name", format!("`name` can't start with {}, as the fences do", fence_key::PREFIX));
    }
    name
}
