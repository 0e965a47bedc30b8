//! Checks keylane's promise against a history of effects. It knows nothing of how keylane works.

use std::collections::{BTreeMap, BTreeSet};

/// A key and a version.
pub type Effect = (String, u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Violation {
    Backward { effect: Effect, after: u64 },
    Repeated(Effect),
    NeverSent(Effect),
    Lost(Effect),
}

/// `effects` are in the order that they happened. Each key must rise, and end at its highest sent version.
pub fn check_latest(sent: &BTreeSet<Effect>, effects: &[Effect]) -> Vec<Violation> {
    let (mut reached, mut violations) = (BTreeMap::new(), Vec::new());
    for effect @ (key, version) in effects {
        match reached.insert(key, *version) {
            _ if !sent.contains(effect) => violations.push(Violation::NeverSent(effect.clone())),
            Some(after) if after > *version => {
                violations.push(Violation::Backward { effect: effect.clone(), after })
            }
            Some(after) if after == *version => violations.push(Violation::Repeated(effect.clone())),
            _ => {}
        }
    }
    let newest: BTreeMap<&String, u64> = sent.iter().map(|(key, version)| (key, *version)).collect();
    let lost = newest.into_iter().filter(|(key, version)| reached.get(key) != Some(version));
    violations.extend(lost.map(|(key, version)| Violation::Lost((key.clone(), version))));
    violations
}

/// As [`check_latest`], and no version may be missing either.
pub fn check_every(sent: &BTreeSet<Effect>, effects: &[Effect]) -> Vec<Violation> {
    let mut violations = check_latest(sent, effects);
    violations.retain(|violation| !matches!(violation, Violation::Lost(_)));
    violations.extend(sent.difference(&effects.iter().cloned().collect()).cloned().map(Violation::Lost));
    violations
}

/// For effects that happen at least once: drops each that only repeats its key's last, token and all.
pub fn without_repeats(calls: impl IntoIterator<Item = (Effect, String)>) -> Vec<Effect> {
    let mut last = BTreeMap::new();
    let is_new = |call: &(Effect, String)| last.insert(call.0.0.clone(), call.clone()).as_ref() != Some(call);
    calls.into_iter().filter(is_new).map(|(effect, _)| effect).collect()
}

/// From rows of `key|version`.
pub fn parse(rows: Vec<String>) -> Vec<Effect> {
    let effect = |row: String| {
        row.rsplit_once('|').map(|(key, version)| (key.to_owned(), version.parse().unwrap())).unwrap()
    };
    rows.into_iter().map(effect).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(versions: &[u64]) -> Vec<Violation> {
        let effects: Vec<Effect> = versions.iter().map(|version| a(*version)).collect();
        check_latest(&[a(1), a(2), a(3)].into(), &effects)
    }

    fn a(version: u64) -> Effect {
        ("a".to_owned(), version)
    }

    #[test]
    fn each_kind_of_bad_history_is_caught() {
        assert_eq!(check(&[1, 3]), []);
        assert_eq!(check(&[2, 1, 3]), [Violation::Backward { effect: a(1), after: 2 }]);
        assert_eq!(check(&[3, 3]), [Violation::Repeated(a(3))]);
        assert_eq!(check(&[0, 3]), [Violation::NeverSent(a(0))]);
        assert_eq!(check(&[1, 2]), [Violation::Lost(a(3))]);
        assert_eq!(check(&[]), [Violation::Lost(a(3))]);
        assert_eq!(check_every(&[a(1), a(2), a(3)].into(), &[a(1), a(3)]), [Violation::Lost(a(2))]);
    }

    #[test]
    fn only_a_repeat_that_is_next_and_has_the_same_token_is_excused() {
        let calls = [(1, "x"), (1, "x"), (1, "y"), (2, "z"), (1, "y")]
            .map(|(version, token)| (a(version), token.to_owned()));
        assert_eq!(without_repeats(calls), [a(1), a(1), a(2), a(1)]);
    }
}
