//! Warns about a URL that names another resource than the key does. keylane orders the records of a key, and knows
//! nothing of URLs.
//!
//! These are not errors, because only the user knows whether one field determines another.

use keylane_sdk::http::Method;
use keylane_sdk::{Contract, Mode};
use keylane_syntax::selector::Selector;
use keylane_syntax::version::VersionSelector;

use crate::url::Url;

/// `setting` is the URL's name in the warnings.
pub fn about_url(setting: &str, url: &Url, method: &Method, contract: &Contract) -> Vec<String> {
    let mut warnings = Vec::new();
    if url.has_other_braces_in_path() {
        warnings.push(format!(
            "the path of `{setting}` has braces around something that is not a selector, such as `value.id`, so they \
             are sent as they are"
        ));
    }
    let key = Vec::<Selector>::from_iter(contract.key.iter().filter_map(|text| text.parse().ok()));
    let versions = contract.version.iter().filter_map(|text| text.parse::<VersionSelector>().ok());
    let versions = Vec::from_iter(versions.map(|version| version.selector));
    let in_url = Vec::from_iter(url.selectors().cloned());
    // Nothing shows which fields a whole Kafka key or a primary key consists of.
    let is_opaque = |selector: &Selector| {
        matches!(selector.to_string().as_str(), "key" | "source.key") && !is_among(selector, &in_url)
    };
    let has_whole_kafka_key =
        in_url.contains(&Selector::Key(Vec::new())) && !key.contains(&Selector::Key(Vec::new()));
    if in_url.is_empty() || key.iter().any(is_opaque) || has_whole_kafka_key {
        return warnings;
    }
    let names_a_resource = *method != Method::POST && url.path_selectors().next().is_some();
    if let Some(part) = key.iter().find(|part| !is_among(part, &in_url)).filter(|_| names_a_resource) {
        warnings.push(format!(
            "`{setting}` lacks the key's `{part}`. If two keys share a URL, their requests reach it in any order. \
             Make `key` the fields that name the resource"
        ));
    }
    let outside_key = url.path_selectors().find(|part| !is_among(part, &key) && !is_among(part, &versions));
    if let Some(part) = outside_key.filter(|_| contract.mode == Mode::Latest) {
        warnings.push(format!(
            "`{setting}` has `{part}`, which is not in `key`. If one key has several URLs, mode `latest` may send \
             only its newest record. Make `key` the fields that name the resource"
        ));
    }
    warnings
}

/// With `delete: {}`, deletes go to the plugin's `url`, which may be that of a whole collection.
pub fn about_deletes(url: &Url, method: &Method) -> Option<String> {
    (*method == Method::DELETE && url.selectors().next().is_none()).then(|| {
        "every delete is a DELETE of the same URL, which a REST API may take for the whole collection. Name the \
         resource in `delete.url`, with a selector such as `{value.id}`"
            .to_owned()
    })
}

/// A field of the Kafka key counts as the value's field of the same name.
fn is_among(selector: &Selector, others: &[Selector]) -> bool {
    let is_field = |selector: &Selector| matches!(selector, Selector::Key(_) | Selector::Value(_));
    let is_same_field =
        |other: &Selector| is_field(selector) && is_field(other) && selector.path() == other.path();
    others.iter().any(|other| other == selector || is_same_field(other))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delete_that_names_no_resource_gets_a_warning() {
        let warns = |text, method| {
            let url = Url::parse(text, &mut Contract::new(["value.id"], ["offset"])).unwrap();
            about_deletes(&url, &method).is_some()
        };
        assert!(warns("http://h/users", Method::DELETE));
        assert!(!warns("http://h/users/{value.id}", Method::DELETE));
        assert!(!warns("http://h/deletions", Method::POST));
    }

    #[test]
    fn a_url_that_differs_from_the_key_gets_a_warning() {
        for (key, path, method, expected) in [
            (&["value.id"][..], "/u/{key.id}/{value.v}?t={topic}", Method::PUT, None),
            (&["key"], "/u/{value.id}", Method::PUT, None),
            (&["value.id"], "/u/{key}", Method::PUT, None),
            (&["value.id"], "/events", Method::PUT, None),
            (&["value.t", "value.id"], "/t/{value.t}/events", Method::POST, None),
            (&["value.t", "value.id"], "/u/{value.id}", Method::PUT, Some("lacks the key's `value.t`")),
            (&["value.id"], "/t/{value.t}/u/{value.id}", Method::PUT, Some("has `value.t`, which is not in")),
            (&["value.id"], "/u/{id}", Method::PUT, Some("has braces")),
        ] {
            let mut contract = Contract::new(key.iter().copied(), ["value.v"]);
            let url = Url::parse(&format!("http://h{path}"), &mut contract).unwrap();
            let warnings = about_url("url", &url, &method, &contract);
            assert_eq!(warnings.len(), expected.iter().len(), "{path}: {warnings:?}");
            assert!(
                warnings.iter().zip(expected).all(|(warning, words)| warning.contains(words)),
                "{warnings:?}"
            );
        }
    }
}
