//! An external plugin's result: its requests, as a receiver that deduplicates by token would see them.
//!
//! A URL, a header or a body may contain a secret, so the report shows only the part in which two bodies differ.

use std::collections::{BTreeMap, BTreeSet};

use keylane_core::guard::{Admitted, Epoch};
use keylane_wasm::Sent;

/// One call of `write`.
pub struct Call {
    /// The lines of its records.
    pub lines: Vec<i64>,
    /// The line and the [`marker`] of each record that the plugin reported as done.
    pub done: Vec<(i64, String)>,
    /// Without the requests that fill a cache.
    pub requests: Vec<Sent>,
    /// The last status, if the server answered each request with 429 or 5xx.
    pub refusal: Option<u16>,
}

impl Call {
    fn mentions(&self, token: &str) -> bool {
        self.requests.iter().any(|sent| sent.mentions(token))
    }

    fn has(&self, request: &Sent, ignored: &[String]) -> bool {
        self.requests.iter().any(|own| change(own, request, ignored).is_none())
    }

    pub fn summaries(&self) -> impl Iterator<Item = String> {
        let requests = self.lines.iter().flat_map(|line| self.requests.iter().map(move |sent| (line, sent)));
        requests.map(|(line, Sent { method, body, status, .. })| {
            let answer = if *status == 200 { String::new() } else { format!(", answered {status}") };
            let article = if method.starts_with(['A', 'E', 'I', 'O']) { "an" } else { "a" };
            format!("line {line}: {article} {method} of {} bytes{answer}", body.len())
        })
    }
}

/// What a record is traced by in requests: its token, or the fence that takes the token's place in a fenced plugin.
pub fn marker(record: &Admitted<'_>, epoch: Epoch) -> String {
    record.fence().map_or_else(|| record.token(epoch), |fence| fence.0.to_string())
}

/// Replaces the host and the port in the request's URL.
pub fn hide_server(sent: &mut Sent) {
    if let Some((scheme, rest)) = sent.url.split_once("://") {
        sent.url = format!("{scheme}://server{}", rest.find(['/', '?']).map_or("", |start| &rest[start..]));
    }
}

/// The last status of `requests`, if each was answered with 429 or 5xx.
pub fn refusal(requests: &[Sent]) -> Option<u16> {
    let is_refused = |sent: &Sent| sent.status == 429 || sent.status >= 500;
    requests.last().filter(|_| requests.iter().all(is_refused)).map(|sent| sent.status)
}

/// The records that a clean run reported as done, though the server refused all of their requests.
pub fn overlooked_refusals(calls: &[Call]) -> Vec<String> {
    let of_call = |call: &Call| Some(format!("line {}: {}", call.done.first()?.0, overlooked(call.refusal?)));
    calls.iter().filter_map(of_call).collect()
}

fn overlooked(status: u16) -> String {
    format!("it is reported as done, though the server answered {status}")
}

/// Compares each call with the clean run, in which every record had a call of its own.
pub fn differences(clean: &[Call], other: &[Call], ignored: &[String], is_fenced: bool) -> Vec<String> {
    let clean: BTreeMap<&String, &Call> =
        clean.iter().filter_map(|call| Some((&call.done.first()?.1, call))).collect();
    let mut called = BTreeSet::new();
    let mut found = BTreeSet::new();
    for call in other {
        let alone = || call.done.iter().filter_map(|(line, token)| Some((line, token, *clean.get(token)?)));
        // A plugin may merge several records into one request. Only their tokens can then be traced.
        let is_unmerged =
            call.requests.iter().all(|sent| alone().any(|(.., alone)| alone.has(sent, ignored)));
        for (line, token, alone) in
            alone().filter(|(.., alone)| !alone.requests.is_empty() || call.lines.len() == 1)
        {
            let is_repeat = !called.insert(token);
            let had_token = alone.mentions(token);
            let expected = &alone.requests;
            let actual = &call.requests;
            let changed =
                || expected.iter().zip(actual).find_map(|(clean, other)| change(clean, other, ignored));
            let wrong = match () {
                () if !expected.is_empty()
                    && let Some(status) = call.refusal =>
                {
                    overlooked(status)
                }
                () if call.lines.len() == 1 && expected.len() != actual.len() => {
                    format!("it makes {} requests, and {} in the clean run", actual.len(), expected.len())
                }
                () if call.lines.len() == 1
                    && let Some(change) = changed() =>
                {
                    change
                }
                () if !is_unmerged && had_token && !call.mentions(token) && is_fenced => {
                    "it is reported as done, though its batch's requests lack its fence".into()
                }
                () if !is_unmerged && had_token && !call.mentions(token) => {
                    "its batch's requests lack its token, so either it was not sent, or the receiver can't tell a \
                     repeat by its token"
                        .into()
                }
                () if is_unmerged && !expected.iter().all(|sent| call.has(sent, ignored)) => {
                    "it is reported as done, though no request of its batch has it".into()
                }
                () if is_repeat && !had_token && !is_fenced && expected.iter().any(|sent| !sent.is_idempotent) => {
                    "its request is repeated without its token, so the receiver applies it twice".into()
                }
                () => continue,
            };
            found.insert((*line, wrong));
        }
    }
    found.into_iter().map(|(line, wrong)| format!("line {line}: {wrong}")).collect()
}

pub fn change(clean: &Sent, other: &Sent, ignored: &[String]) -> Option<String> {
    if clean.body != other.body {
        let start = clean.body.iter().zip(&other.body).take_while(|(a, b)| a == b).count();
        let [clean, other] = [clean, other].map(|sent| &sent.body[start..]);
        let same_end = clean.iter().rev().zip(other.iter().rev()).take_while(|(a, b)| a == b).count();
        let [clean, other] =
            [clean, other].map(|rest| String::from_utf8_lossy(&rest[..rest.len() - same_end]));
        return Some(format!("after {start} bytes its body has {other:?}, and {clean:?} in the clean run"));
    }
    if (&clean.method, &clean.url) != (&other.method, &other.url) {
        return Some("its request has a different method or URL than in the clean run".into());
    }
    let [expected, actual] = [clean, other].map(|sent| sent.headers.iter().collect::<BTreeSet<_>>());
    let is_compared = |name: &&String| !ignored.iter().any(|ignored| ignored.eq_ignore_ascii_case(name));
    let header = expected.symmetric_difference(&actual).map(|(name, _)| name).find(is_compared);
    header.map(|name| format!("its header `{name}` differs from the clean run"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A call in which the records of `lines` are done, with one request.
    fn call(lines: &[i64], body: &'static str) -> Call {
        let sent = Sent {
            method: "POST".into(),
            is_idempotent: false,
            url: "http://a/".into(),
            headers: Vec::new(),
            body: body.into(),
            status: 200,
        };
        let done = lines.iter().map(|line| (*line, format!("token{line}"))).collect();
        Call { lines: lines.to_vec(), done, requests: vec![sent], refusal: None }
    }

    #[test]
    fn a_merged_request_without_a_token_is_told_from_a_record_that_was_left_out() {
        let clean = [call(&[1], "token1 a"), call(&[2], "token2 b")];
        let found = |body| differences(&clean, &[call(&[1, 2], body)], &[], false).concat();
        assert_eq!(found("token1 a token2 b"), "");
        assert!(found("token1 a b").starts_with("line 2: its batch's requests lack its token"));
        assert!(found("token1 a").starts_with("line 2: it is reported as done, though no request"));
    }
}
