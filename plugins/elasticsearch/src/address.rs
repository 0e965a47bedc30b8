//! Which document a record is: the settings `index`, `index_case`, `routing` and `id_separator`.

use std::borrow::Cow;
use std::cell::Cell;

use keylane_parts::template::{self, Template};
use keylane_sdk::{Contract, Record, Settings};
use keylane_syntax::selector::Selector;
use serde::Serialize;

/// A longer id makes some servers refuse its whole bulk.
const MAX_ID_BYTES: usize = 512;
const MAX_NAME_BYTES: usize = 255;

/// In a request, these would make a name a pattern, a list, date math, or an index of another cluster.
const NOT_IN_NAME: [char; 12] = ['\\', '/', '*', '?', '"', '<', '>', '|', ' ', ',', '#', ':'];

#[derive(Default)]
pub struct Addressing {
    index: Template,
    /// `index_case: lower`.
    lowers_names: bool,
    routing: Option<Template>,
    id_separator: Option<String>,
    /// How many parts of the key come before the id's. `index` and `routing` have added them.
    id_start: usize,
    /// Whether `routing` has a selector that the id and the index lack. Two keys may then be one document.
    pub routing_can_change: bool,
}

/// The fields that name a document in a bulk or a read.
#[derive(Debug, Serialize)]
pub struct Address<'a> {
    /// `None` if the index is fixed, and so is in the request's path.
    #[serde(rename = "_index", skip_serializing_if = "Option::is_none")]
    pub index: Option<String>,
    #[serde(rename = "_id")]
    pub id: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routing: Option<String>,
}

impl Addressing {
    pub fn read(settings: &mut Settings, contract: &mut Contract) -> Self {
        settings.require("index", "products");
        let index = settings.parse("index", with_valid_braces);
        let routing = settings.parse("routing", |text| match text.parse::<Selector>() {
            Ok(_) => Ok(format!("{{{text}}}")),
            Err(_) => with_valid_braces(text),
        });
        let mut addressing = Self::new(index.as_deref().unwrap_or("-"), routing.as_deref(), contract);
        if let Some(Err(reason)) = index.map(|_| addressing.check_name(&addressing.index.sample())) {
            settings.problem("index", format!("`index` must name one index, but {reason}"));
        }
        addressing.lowers_names =
            settings.choice("index_case", &[("keep", false), ("lower", true)]).unwrap_or(false);
        if addressing.lowers_names && !addressing.index.selectors().any(is_name_of_source) {
            let reason = "`index_case` changes only `{topic}` and selectors such as `{source.table}`, and `index` has none";
            settings.problem("index_case", reason);
        }
        addressing.id_separator = settings.text("id_separator");
        if addressing.id_separator.as_deref() == Some("") {
            settings.problem("id_separator", "`id_separator` can't be empty");
        }
        addressing
    }

    fn new(index: &str, routing: Option<&str>, contract: &mut Contract) -> Self {
        let added_by_index = template::add_to_key(index, &mut contract.clone());
        let id_start = template::add_to_key(&[index, routing.unwrap_or_default()].concat(), contract);
        Self {
            index: Template::parse(index, contract),
            routing: routing.map(|text| Template::parse(text, contract)),
            id_start,
            routing_can_change: id_start > added_by_index,
            ..Self::default()
        }
    }

    /// The index, if it is the same for every record.
    pub fn fixed_index(&self) -> Option<&str> {
        self.index.fields.is_empty().then_some(self.index.start.as_str())
    }

    /// The text of `index` before, between and after its selectors.
    pub fn index_texts(&self) -> impl Iterator<Item = &str> {
        self.index.texts()
    }

    pub fn of<'a>(&self, record: &'a Record) -> Result<Address<'a>, String> {
        let routing = self.routing.as_ref().map(|routing| routing.fill(record, |value, _| text(value)));
        Ok(Address {
            index: self.fixed_index().is_none().then(|| self.index_of(record)).transpose()?,
            id: self.id_of(&record.key[self.id_start..])?,
            routing: routing.transpose().map_err(|error| format!("`routing` {error}"))?,
        })
    }

    /// A document that the check names, and never writes. `index` is needed unless the index is fixed.
    pub fn probe(&self, index: &str) -> Address<'static> {
        const NAME: &str = "keylane-check";
        Address {
            index: self.fixed_index().is_none().then(|| index.to_owned()),
            id: NAME.into(),
            routing: self.routing.as_ref().map(|_| NAME.into()),
        }
    }

    fn index_of(&self, record: &Record) -> Result<String, String> {
        let position = Cell::new(0);
        let filled = self.index.fill(record, |value, _| {
            let (field, _) = &self.index.fields[position.replace(position.get() + 1)];
            let lowers = self.lowers_names && is_name_of_source(&field.selector);
            text(value).map(|text| if lowers { text.to_lowercase() } else { text })
        });
        let name = filled.map_err(|error| format!("`index` {error}"))?;
        self.check_name(&name).map_err(|reason| {
            let shown: String = name.chars().take(80).collect();
            format!("{shown:?} can't be the name of an index: {reason}")
        })?;
        Ok(name)
    }

    fn check_name(&self, name: &str) -> Result<(), &'static str> {
        if name.contains(NOT_IN_NAME) || name.contains(char::is_control) {
            Err(r#"it has a space, a control character or one of \ / * ? " < > | , # :"#)
        } else if name.to_lowercase() != name {
            Err("it has a capital letter")
        } else if name.starts_with(['_', '-', '+']) || matches!(name, "." | "..") {
            Err("it starts with _, - or +, or is only dots")
        } else if name.starts_with('.') && self.index.start.is_empty() {
            Err("it starts with a dot, as the server's own indexes do")
        } else if name.len() > MAX_NAME_BYTES {
            Err("it is longer than 255 bytes")
        } else {
            Ok(())
        }
    }

    fn id_of<'a>(&self, parts: &'a [String]) -> Result<Cow<'a, str>, String> {
        let id: Cow<'a, str> = match (parts, &self.id_separator) {
            ([only], _) => only.as_str().into(),
            (_, None) => serde_json::Value::from(parts).to_string().into(),
            // Such an id can be split from its end in only one way, whatever the first part has.
            (_, Some(separator)) => {
                if parts.iter().skip(1).any(|part| part.contains(|c: char| separator.contains(c))) {
                    return Err(format!(
                        "a part of the key has a character of `id_separator`, {separator:?}, so another key could have \
                         the same id"
                    ));
                }
                parts.join(separator).into()
            }
        };
        match id.len() {
            0 => Err("the key is empty, and a document's id can't be".into()),
            1..=MAX_ID_BYTES => Ok(id),
            bytes => Err(format!("the key has {bytes} bytes, and a document's id can have only 512")),
        }
    }
}

/// Braces are allowed in a name, so a mistyped selector would otherwise become a part of it.
fn with_valid_braces(text: &str) -> Result<String, &'static str> {
    let template = Template::parse(text, &mut Contract::new(["key"], ["offset"]));
    match text {
        "" => Err("can't be empty"),
        _ if template.sample().contains(['{', '}']) => {
            Err("can have only a selector in braces, as in \"{value.tenant}\"")
        }
        _ => Ok(text.to_owned()),
    }
}

/// Whether an operator chooses the values. Two spellings of a record's field would be two keys with one document.
fn is_name_of_source(selector: &Selector) -> bool {
    matches!(selector, Selector::Topic | Selector::Source(_))
}

fn text(value: &[u8]) -> Result<String, &'static str> {
    match str::from_utf8(value) {
        Ok("") => Err("it is empty"),
        Ok(text) => Ok(text.to_owned()),
        Err(_) => Err("it is not UTF-8"),
    }
}

#[cfg(test)]
mod tests {
    use keylane_parts::fixtures::{contract, record};

    use super::*;

    fn address(addressing: &Addressing, key: &[&str]) -> Result<String, String> {
        let key = key.iter().map(|part| part.to_string()).collect();
        let record = Record { key, ..record(Some("Shop.Orders".into())) };
        addressing.of(&record).map(|address| serde_json::to_string(&address).unwrap())
    }

    #[test]
    fn the_id_is_the_key_without_the_parts_that_the_index_and_the_routing_add() {
        let mut contract = contract();
        let addressing = Addressing::new("u-{value.a}", Some("{value.b}"), &mut contract);
        assert_eq!(contract.key, ["value.a", "value.b", "value.id"]);
        assert_eq!(
            address(&addressing, &["x", "y", "1\"\n"]).unwrap(),
            r#"{"_index":"u-x","_id":"1\"\n","routing":"y"}"#
        );
        assert!(addressing.routing_can_change);
        assert!(address(&addressing, &["x", "", "1"]).unwrap_err().ends_with("`value.b`, but it is empty"));
    }

    #[test]
    fn a_routing_that_the_index_or_the_id_decides_cannot_change() {
        for routing in ["{value.a}", "{value.id}", "fixed"] {
            assert!(!Addressing::new("{value.a}", Some(routing), &mut contract()).routing_can_change);
        }
    }

    #[test]
    fn two_keys_never_have_one_id() {
        let array = Addressing::default();
        let joined = Addressing { id_separator: Some("--".into()), ..Addressing::default() };
        let id = |addressing: &Addressing, parts: [&str; 2]| {
            addressing.id_of(&parts.map(String::from)).map(Cow::into_owned)
        };
        assert_eq!(id(&array, ["a\",\"b", "c"]).unwrap(), r#"["a\",\"b","c"]"#);
        assert_eq!(id(&joined, ["a-", "b"]).unwrap(), "a---b");
        assert!(id(&joined, ["a", "-b"]).unwrap_err().contains("id_separator"));
    }

    #[test]
    fn an_id_has_1_to_512_bytes() {
        let addressing = Addressing::new("fixed", None, &mut contract());
        assert!(address(&addressing, &[&"é".repeat(256)]).is_ok());
        assert!(address(&addressing, &[&("é".repeat(256) + "a")]).unwrap_err().contains("513 bytes"));
        assert!(address(&addressing, &[""]).unwrap_err().contains("is empty"));
    }

    #[test]
    fn a_record_names_one_ordinary_index_or_none() {
        let addressing = Addressing::new("{value.a}", None, &mut contract());
        let long = "a".repeat(256);
        for name in
            ["a*", "a,b", "<a-{now}>", "c:a", "a/b", "a\n", "É", "_all", "-a", "..", ".tasks", "", &long]
        {
            assert!(address(&addressing, &[name, "1"]).is_err(), "{name}");
        }
        for name in ["a.b", "é", "a%2fb", "1+1"] {
            assert!(address(&addressing, &[name, "1"]).is_ok(), "{name}");
        }
    }

    #[test]
    fn only_the_name_of_a_topic_or_a_table_changes_its_case() {
        let addressing =
            Addressing { lowers_names: true, ..Addressing::new("{topic}-{value.a}", None, &mut contract()) };
        assert_eq!(
            address(&addressing, &["-", "x", "1"]).unwrap(),
            r#"{"_index":"shop.orders-x","_id":"1"}"#
        );
        assert!(address(&addressing, &["-", "X", "1"]).unwrap_err().ends_with("a capital letter"));
    }
}
