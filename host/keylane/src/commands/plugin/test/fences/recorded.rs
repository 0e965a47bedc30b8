//! Checks a plugin's fences against the stand-in server.
//!
//! Each record is sent with two fences, and its requests must follow them. Then the server refuses it, in the way of
//! the plugin's target if the test knows that way.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use keylane_core::guard::Admitted;
use keylane_wasm::Sent;

use super::super::bench::TestBench;
use super::super::requests::change;
use super::trial::{Outcome, Trial, is_delete, with_last_late};
use super::{BASE_FENCE, FenceReport, MAX_FLAWS, Refuser, search};

/// Neither of these fences, nor the one below it, occurs in a sample by chance.
const FIRST: u64 = BASE_FENCE + 123_456_789_012;
const SECOND: u64 = BASE_FENCE + 987_654_321_098;

/// How the stand-in server refuses a lower fence.
#[derive(Clone, Copy)]
enum Refusal {
    /// With the lines of `answers.jsonl` that have this `fence`.
    Scripted(u64),
    /// As Elasticsearch does, if it has the fence [`FIRST`].
    Search,
    /// With a status alone. The plugin can't read a fence from that, but must not take it for a success.
    Status(StatusCode),
}

struct Check<'a> {
    bench: &'a TestBench,
    trial: Trial<'a>,
}

pub async fn check(bench: &TestBench) -> FenceReport {
    let mut check = Check { bench, trial: Trial::new(bench, &bench.pipeline.plugin) };
    let mut flaws = Vec::new();
    let mut written = Vec::new();
    let mut refusal = bench.answers.server_fence().map(Refusal::Scripted);
    for record in check.trial.records() {
        let checked = match check.requests_follow_fence(&record).await {
            Ok(requests) if requests.is_empty() => continue,
            Ok(requests) => {
                refusal = refusal.or(requests.iter().any(search::is_bulk).then_some(Refusal::Search));
                check.refusal_is_reported(&record, refusal).await
            }
            Err(flaw) => Err(flaw),
        };
        flaws.extend(checked.err().map(|flaw| check.trial.at_line(&record, &flaw)));
        written.push(record);
        if flaws.len() == MAX_FLAWS {
            break;
        }
    }
    if written.is_empty() {
        flaws.push("no record of the sample is written, so no fence is tested".into());
    }
    if let Some(refusal) = refusal.filter(|_| flaws.is_empty()) {
        flaws = check.refusal_names_its_record(&written, refusal).await;
    }
    FenceReport { flaws, refused_by: refusal.map(|_| Refuser::StandIn) }
}

impl Check<'_> {
    /// Returns the record's requests. It has none if the plugin rejects or ignores it.
    async fn requests_follow_fence(&mut self, record: &Admitted<'_>) -> Result<Vec<Sent>, String> {
        let mut calls = [const { Vec::new() }; 3];
        // The first call may also fill the plugin's caches.
        for (requests, fence) in calls.iter_mut().zip([FIRST, FIRST, SECOND]) {
            let outcome = self.trial.send_one(record, fence).await;
            *requests = self.bench.take_requests();
            if outcome != Outcome::Done {
                return Ok(Vec::new());
            }
        }
        let [earlier, first, second] = calls;
        let only_reads =
            |sent: &Sent| ["GET", "HEAD"].contains(&sent.method.as_str()) || search::is_multi_get(sent);
        // A plugin may find that there is nothing to delete.
        if is_delete(record) && earlier.iter().all(only_reads) {
            return Ok(Vec::new());
        }
        let has = |requests: &[Sent], sent: &Sent| {
            requests.iter().any(|other| change(sent, other, &self.bench.ignored).is_none())
        };
        let unchanged: Vec<&Sent> = first.iter().filter(|sent| has(&second, sent)).collect();
        let is_in_decimal = mentions(&first, FIRST) && mentions(&second, SECOND);
        // Requests that differ from call to call say nothing about the fence.
        let is_encoded = unchanged.len() < first.len() && first.iter().all(|sent| has(&earlier, sent));
        if !(earlier.is_empty() || is_in_decimal || is_encoded) {
            return Err("its requests don't have its fence, so the target can't refuse a late one".into());
        }
        // A POST may only read.
        match unchanged.iter().find(|sent| ["PUT", "PATCH", "DELETE"].contains(&sent.method.as_str())) {
            Some(Sent { method, .. }) => Err(format!(
                "its {method} request doesn't have its fence, so the target can't refuse a late one"
            )),
            None => Ok(first),
        }
    }

    async fn refusal_is_reported(
        &mut self,
        record: &Admitted<'_>,
        known: Option<Refusal>,
    ) -> Result<(), String> {
        let Some(refusal) = known else {
            for status in [StatusCode::CONFLICT, StatusCode::PRECONDITION_FAILED] {
                let (outcomes, requests) = self.send(&[(record, FIRST)], Refusal::Status(status)).await;
                if outcomes[0] == Outcome::Done && requests.iter().any(|sent| sent.status == status.as_u16())
                {
                    return Err(format!(
                        "it is reported as done, though the server refused it with {status}"
                    ));
                }
            }
            return Ok(());
        };
        if let Refusal::Search = refusal {
            self.send(&[(record, FIRST)], refusal).await.0[0].of_accepted("an equal")?;
        }
        let (outcomes, _) = self.send(&[(record, refusal.found() - 1)], refusal).await;
        if matches!(refusal, Refusal::Scripted(_)) && !self.bench.answers.has_refused() {
            return Err("none of its requests matches an answer that has a `fence`".into());
        }
        outcomes[0].of_lower(refusal.found()..=refusal.found())
    }

    /// Sends a batch in which only the last record is late.
    async fn refusal_names_its_record(&mut self, written: &[Admitted<'_>], refusal: Refusal) -> Vec<String> {
        let Some(batch) = self.trial.mixed_batch(written) else { return Vec::new() };
        let late = refusal.found() - 1;
        let (outcomes, requests) = self.send(&with_last_late(&batch, SECOND, late), refusal).await;
        // A scripted answer is for a whole request, so each record needs its own, with a fence that can be seen.
        let on_time = requests.iter().filter(|sent| sent.mentions(&SECOND.to_string())).count();
        let are_apart = on_time >= batch.len() - 1
            && requests
                .iter()
                .any(|sent| sent.mentions(&late.to_string()) && !sent.mentions(&SECOND.to_string()));
        match are_apart || matches!(refusal, Refusal::Search) {
            true => self.trial.judge_mixed(&batch, &outcomes, refusal.found()),
            false => Vec::new(),
        }
    }

    async fn send(&mut self, batch: &[(&Admitted<'_>, u64)], refusal: Refusal) -> (Vec<Outcome>, Vec<Sent>) {
        let answers = Arc::clone(&self.bench.answers);
        self.bench.recorder.respond_with(move |request| {
            let refused = match refusal {
                Refusal::Scripted(_) if has_second_fence(request) => None,
                Refusal::Scripted(_) => answers.refusal(request),
                Refusal::Search => search::respond(request, FIRST),
                Refusal::Status(_) if request.method().is_safe() => None,
                Refusal::Status(status) => Response::builder().status(status).body("{}".into()).ok(),
            };
            refused.unwrap_or_else(|| answers.respond_to_fenced(request))
        });
        let outcomes = self.trial.send(batch).await;
        self.bench.answer_as_usual();
        (outcomes, self.bench.take_requests())
    }
}

impl Refusal {
    /// The server's fence.
    fn found(self) -> u64 {
        if let Self::Scripted(fence) = self { fence } else { FIRST }
    }
}

fn mentions(requests: &[Sent], fence: u64) -> bool {
    requests.iter().any(|sent| sent.mentions(&fence.to_string()))
}

fn has_second_fence(request: &Request<Bytes>) -> bool {
    let text =
        format!("{} {:?} {}", request.uri(), request.headers(), String::from_utf8_lossy(request.body()));
    text.contains(&SECOND.to_string())
}
