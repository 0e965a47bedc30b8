//! An external plugin's result: its requests, as a receiver that honours tokens would take them.
//!
//! No URL or header's value is shown, since either may be a secret.

use std::collections::{BTreeMap, BTreeSet};

use keylane_wasm::Sent;

/// One call of `write`.
pub struct Call {
    /// The line and the token of each record.
    pub records: Vec<(i64, String)>,
    pub requests: Vec<Sent>,
}

impl Call {
    fn mentions(&self, token: &str) -> bool {
        self.requests.iter().any(|Sent { url, headers, body, .. }| {
            url.contains(token)
                || headers.iter().any(|(_, value)| value.contains(token))
                || String::from_utf8_lossy(body).contains(token)
        })
    }

    pub fn shown(&self) -> impl Iterator<Item = String> {
        let line = self.records[0].0;
        self.requests
            .iter()
            .map(move |sent| format!("line {line}: {} {}", sent.method, String::from_utf8_lossy(&sent.body)))
    }
}

/// Holds each call against the clean run's, in which every record had a call of its own.
pub fn differences(clean: &[Call], other: &[Call], ignored: &[String]) -> Vec<String> {
    let clean: BTreeMap<&String, &Call> = clean.iter().map(|call| (&call.records[0].1, call)).collect();
    let (mut called, mut found) = (BTreeSet::new(), BTreeSet::new());
    for call in other {
        for (line, token) in &call.records {
            let is_repeat = !called.insert(token);
            let Some(alone) = clean.get(token) else { continue };
            let (had_token, is_alone) = (alone.mentions(token), call.records.len() == 1);
            let wrong = match () {
                () if is_alone && let Some(change) = change(&alone.requests, &call.requests, ignored) => {
                    change
                }
                () if had_token && !call.mentions(token) => "no request of its batch has its token".into(),
                () if is_repeat && !had_token && call.requests.iter().any(|sent| !sent.is_idempotent) => {
                    "its request is repeated without its token, so the receiver applies it twice".into()
                }
                () => continue,
            };
            found.insert((*line, wrong));
        }
    }
    found.into_iter().map(|(line, wrong)| format!("line {line}: {wrong}")).collect()
}

fn change(clean: &[Sent], other: &[Sent], ignored: &[String]) -> Option<String> {
    if clean.len() != other.len() {
        return Some(format!("it makes {} requests, and {} in the clean run", other.len(), clean.len()));
    }
    clean.iter().zip(other).find_map(|(clean, other)| {
        let [ours, theirs] = [clean, other].map(|sent| sent.headers.iter().collect::<BTreeSet<_>>());
        let is_compared = |name: &&String| !ignored.iter().any(|ignored| ignored.eq_ignore_ascii_case(name));
        let header = ours.symmetric_difference(&theirs).map(|(name, _)| name).find(is_compared);
        if clean.body != other.body {
            let [clean, other] = [clean, other].map(|sent| String::from_utf8_lossy(&sent.body));
            Some(format!("its body is {other}, and {clean} in the clean run"))
        } else if (&clean.method, &clean.url) != (&other.method, &other.url) {
            Some("its request has another method or URL than in the clean run".into())
        } else {
            header.map(|name| format!("its header `{name}` is another than in the clean run"))
        }
    })
}
