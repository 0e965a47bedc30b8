//! The requests with which a plugin fills a cache, such as a login. They are no record's effect, so they are not compared.
//!
//! To find them, each record is given to a new instance, and then to the same instance again. A request that only the
//! first of those calls makes has filled a cache.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;
use keylane_wasm::Sent;

use super::answers::{Answers, has_grant_parameter};
use super::requests::Call;

/// Each entry has a method and a URL without its query. It has a body too if records are sent to the same URL.
#[derive(Default)]
pub struct CacheRequests(HashSet<(String, String, Option<Bytes>)>);

impl CacheRequests {
    /// `calls` have each record twice, the first time on a new instance.
    pub fn find(calls: &[Call], answers: &Answers) -> Self {
        let mut by_token = BTreeMap::<&String, Vec<&Call>>::new();
        for call in calls {
            if let [(_, token)] = &call.done[..] {
                by_token.entry(token).or_default().push(call);
            }
        }
        let pairs: Vec<_> = by_token
            .iter()
            .filter_map(|(token, calls)| Some((*token, *calls.first()?, *calls.get(1)?)))
            .collect();
        let mut found = HashSet::new();
        for (token, first, second) in &pairs {
            if second.requests.is_empty() || second.requests.len() >= first.requests.len() {
                continue;
            }
            for sent in first.requests.iter().filter(|sent| !makes(second, sent) && !sent.mentions(token)) {
                // Any other request that a crash would repeat may be an effect of this record.
                let is_harmless = sent.is_idempotent
                    || answers.has_content_for(&sent.method, &sent.url, &sent.body)
                    || pairs.iter().all(|(_, other, _)| other.requests.is_empty() || makes(other, sent));
                let shares_url = second.requests.iter().any(|other| endpoint(other) == endpoint(sent));
                if is_harmless {
                    let (method, url) = endpoint(sent);
                    found.insert((method, url, shares_url.then(|| sent.body.clone())));
                }
            }
        }
        Self(found)
    }

    pub fn contains(&self, sent: &Sent) -> bool {
        let (method, url) = endpoint(sent);
        has_grant_parameter(&sent.body)
            || [None, Some(sent.body.clone())]
                .into_iter()
                .any(|body| self.0.contains(&(method.clone(), url.clone(), body)))
    }
}

fn endpoint(Sent { method, url, .. }: &Sent) -> (String, String) {
    (method.clone(), url.split('?').next().unwrap_or_default().to_owned())
}

fn makes(call: &Call, sent: &Sent) -> bool {
    call.requests
        .iter()
        .any(|own| (&own.method, &own.url, &own.body) == (&sent.method, &sent.url, &sent.body))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `text` has a method, a path and a body.
    fn sent(text: &str) -> Sent {
        let words: Vec<&str> = text.split(' ').collect();
        Sent {
            method: words[0].into(),
            is_idempotent: words[0] != "POST",
            url: format!("http://a{}", words[1]),
            headers: Vec::new(),
            body: words[2].to_owned().into(),
            status: 200,
        }
    }

    /// Whether the first request of the record 1 counts as filling a cache. `N` stands for the record's number.
    fn is_cached(first: &[&str], second: &[&str]) -> bool {
        let call = |number: i64, requests: &[&str]| Call {
            lines: vec![number],
            done: vec![(number, format!("token{number}"))],
            requests: requests.iter().map(|text| sent(&text.replace('N', &number.to_string()))).collect(),
            refusal: None,
        };
        let calls = [call(1, first), call(1, second), call(2, first), call(2, second)];
        let found = CacheRequests::find(&calls, &Answers::default());
        assert!(!calls[1].requests.iter().any(|sent| found.contains(sent)));
        found.contains(&calls[0].requests[0])
    }

    #[test]
    fn a_login_and_a_lookup_fill_a_cache() {
        assert!(is_cached(&["POST /login me", "POST /orders N"], &["POST /orders N"]));
        assert!(is_cached(&["POST /rpc login", "POST /rpc N"], &["POST /rpc N"]));
        assert!(is_cached(&["GET /customers/N ", "POST /orders N"], &["POST /orders N"]));
    }

    #[test]
    fn an_effect_that_depends_on_memory_does_not() {
        assert!(!is_cached(&["POST /customers N", "POST /orders N"], &["POST /orders N"]));
        assert!(!is_cached(&["PUT /a tokenN", "POST /orders N"], &["POST /orders N"]));
        assert!(!is_cached(&["PUT /total 1"], &["PUT /total 2"]));
        assert!(!is_cached(&["PUT /orders N"], &[]));
    }
}
