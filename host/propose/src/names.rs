//! What a field's name suggests. A name only chooses among fields whose values fit.

use keylane_core::contract::selector::Selector;

/// How strongly a name suggests a version. The strongest is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum VersionName {
    Counter,
    TimeOfChange,
    Time,
    Other,
}

/// The path of a selector. `key` and `value` have none.
pub(crate) fn path_of(selector: &str) -> Vec<String> {
    selector.parse::<Selector>().map(|selector| selector.path().to_vec()).unwrap_or_default()
}

/// The name of the value's top-level field that `selector` reads.
pub(crate) fn value_field(selector: &str) -> Option<String> {
    let path = path_of(selector);
    (selector.starts_with("value") && path.len() == 1).then(|| path.concat())
}

/// The words of a name in lower case: `updatedAt` and `UPDATED_AT` both give `updated` and `at`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lower_case = false;
    for character in name.chars() {
        if follows_lower_case && character.is_uppercase() {
            spaced.push(' ');
        }
        follows_lower_case = character.is_lowercase();
        spaced.extend(character.to_lowercase());
    }
    spaced
        .split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}

fn last_words(selector: &str) -> Vec<String> {
    path_of(selector).last().map(|name| words(name)).unwrap_or_default()
}

/// `None` for a field that must not be the version: one that describes the message's format, a time that never
/// changes, or PostgreSQL's LSN, which is not in commit order.
pub(crate) fn as_version(selector: &str) -> Option<VersionName> {
    let words = last_words(selector);
    let has = |any: &[&str]| words.iter().any(|word| any.contains(&word.as_str()));
    Some(match () {
        () if has(&["schema", "api", "app", "spec", "specversion", "lsn", "created"]) => return None,
        () if has(&["version", "revision", "rev", "ver", "seq", "seqno", "sequence"]) || words == ["v"] => {
            VersionName::Counter
        }
        () if has(&["updated", "modified", "changed", "mtime"]) => VersionName::TimeOfChange,
        () if has(&["ts", "timestamp", "time", "at", "ulid"]) => VersionName::Time,
        () => VersionName::Other,
    })
}

/// Whether the name ends in the word `id`.
pub(crate) fn is_id(selector: &str) -> bool {
    last_words(selector).last().is_some_and(|word| word == "id" || word == "uuid")
}

/// Whether the name is `id`, or is like `order_id` for the topic `shop.orders`.
pub(crate) fn is_id_of(selector: &str, topic: &str) -> bool {
    match &last_words(selector)[..] {
        [_] => is_id(selector),
        [thing, _] => is_id(selector) && words(topic).iter().any(|word| word.trim_end_matches('s') == thing),
        _ => false,
    }
}

/// Whether the name is like `event`, `event_type` or `eventId`.
pub(crate) fn marks_event(selector: &str) -> bool {
    matches!(last_words(selector).join(" ").as_str(), "event" | "event type" | "event name" | "event id")
}
