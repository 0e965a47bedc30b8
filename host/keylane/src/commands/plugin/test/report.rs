//! The report of `plugin test`, as text and as JSON.

use keylane_core::contract::Mode;
use keylane_core::failure::Action;
use keylane_core::text::{clip, one_line};
use serde_json::{Value, json};

use super::Finding;
use super::bench::{RunResult, TestBench};
use super::fences::{FenceReport, Refuser};
use super::requests::Call;
use super::script::{Fault, Script, Step};

const MAX_ITEMS: usize = 20;
const MAX_ITEM_BYTES: usize = 500;

const CHECK_RESPONSES: &str = "Check each response, and pass its failure on.";

pub(super) struct Report<'a> {
    pub bench: &'a TestBench,
    pub seed: u64,
    pub runs: u32,
    pub clean: Option<&'a RunResult>,
    pub found: Option<(Script, Finding)>,
    pub fences: Option<FenceReport>,
}

impl Report<'_> {
    /// Why the test failed, if it did.
    pub fn verdict(&self) -> Option<&'static str> {
        match &self.found {
            Some((_, Finding::Stopped { .. })) => Some("the plugin can't process the sample"),
            Some((_, Finding::OverlooksRefusal(_))) => {
                Some("the plugin loses a record that the server refuses")
            }
            Some((_, Finding::Differs(_))) => {
                Some("the plugin's result depends on how its records are delivered")
            }
            None if self.has_fence_flaws() => Some("the plugin declares a fence, but does not honour it"),
            None if self.runs == 0 => Some("the clean run had no effect, so nothing is tested"),
            None => None,
        }
    }

    pub fn has_fence_flaws(&self) -> bool {
        self.fences.as_ref().is_some_and(|fences| !fences.flaws.is_empty())
    }

    pub fn json(&self) -> Value {
        let sample = &self.bench.sample;
        let found = self.found.as_ref().map(|(script, finding)| {
            let input = script.records().into_iter().map(|record| json!({ "line": sample.line(record), "key": sample.key(record), "value": sample.value(record) }));
            let batches = script.0.iter().map(|step| json!({ "lines": self.lines(step), "fault": step.fault }));
            json!({ "input": input.collect::<Value>(), "batches": batches.collect::<Value>(), "differences": details(finding) })
        });
        let mut report = json!({
            "pipeline": self.bench.pipeline.config.name,
            "passed": self.verdict().is_none(),
            "seed": self.seed,
            "runs": self.runs,
            "clean": self.clean.map(|clean| clean.counts),
            "finding": found,
        });
        if let Some(fences) = &self.fences {
            report["fences"] = json!(fences);
        }
        report
    }

    pub fn text(&self) -> String {
        let Self { seed, runs, .. } = self;
        let sample = &self.bench.sample;
        let mut parts = Vec::new();
        if let Some(RunResult { counts, rows, calls, held, .. }) = self.clean {
            let held = held.iter().map(|row| {
                format!("line {} is held as {}: {}", self.bench.line_of(row), row.reason.name(), row.error)
            });
            let effects = rows.iter().cloned().chain(calls.iter().flat_map(Call::summaries));
            parts.push(list(
                &format!("The clean run applied {} of {} records:", counts.applied, counts.read),
                held.chain(effects),
            ));
        }
        parts.extend(self.fences.as_ref().map(about_fences));
        match &self.found {
            Some((script, finding)) => {
                let run = if *runs == 0 { "The clean run".to_owned() } else { format!("Run {runs} of seed {seed}") };
                let input = script.records().into_iter().map(|record| format!("line {}: {}", sample.line(record), sample.text(record)));
                parts.push(list(&format!("{run} went wrong. The smallest input that shows it:"), input));
                parts.push(list("Delivered as:", script.0.iter().map(|step| self.delivery(step))));
                parts.push(match finding {
                    Finding::Stopped { .. } => details(finding).iter().map(|line| one_line(line)).collect::<Vec<_>>().join("\n"),
                    Finding::OverlooksRefusal(lines) => list("With the scripted answers:", lines.iter().cloned()) + "\n\n" + CHECK_RESPONSES,
                    Finding::Differs(differences) => {
                        list("Against a clean run of those lines:", differences.iter().cloned()) + "\n\n" + self.likely_cause(script) + "\nIf all that differs is a time or a generated id, use --ignore NAME."
                    }
                });
            }
            None if *runs == 0 => {}
            None => parts.push(format!(
                "{runs} runs with duplicates, reordering, other batch sizes and crashes gave the same result (seed {seed})."
            )),
        }
        parts.join("\n\n")
    }

    fn lines(&self, step: &Step) -> Vec<i64> {
        step.records.iter().map(|record| self.bench.sample.line(*record)).collect()
    }

    fn delivery(&self, step: &Step) -> String {
        let lines = self.lines(step).iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        let fault = match step.fault {
            None => "",
            Some(Fault::Rollback) => ", whose commit fails, so that the same instance gets it again",
            Some(Fault::Outage) => ", while the server answers 503",
            Some(Fault::Crash) => ", with a crash before its commit, so that a new instance gets it again",
        };
        format!("a batch of line{} {lines}{fault}", if step.records.len() > 1 { "s" } else { "" })
    }

    /// Shrinking has removed everything that makes no difference, so what is left of the script shows the cause.
    fn likely_cause(&self, script: &Script) -> &'static str {
        let has = |condition: fn(&Step) -> bool| script.0.iter().any(condition);
        let is_batched = has(|step| step.records.len() > 1);
        let is_latest = self.bench.pipeline.plugin.contract().mode == Mode::Latest;
        let mut keys: Vec<_> =
            script.records().into_iter().map(|record| self.bench.sample.records[record].lane()).collect();
        keys.dedup();
        match () {
            () if has(|step| step.fault == Some(Fault::Outage)) => CHECK_RESPONSES,
            () if has(|step| step.fault.is_some()) => {
                "Any call may be repeated, by any instance. Keep no state in memory, and send each record's token."
            }
            () if is_latest && keys.len() == 1 && (is_batched || script.is_reordered()) => {
                "Mode `latest` skips a record when a newer one is there. If each one matters, use `sequence` or `every`."
            }
            () if is_batched => "A batch must have the effect of its records one by one, in its order.",
            () if script.is_reordered() => {
                "Only a key's own records are ordered. Records that touch the same thing need the same key."
            }
            () => "The same input gives another result each time.",
        }
    }
}

fn about_fences(FenceReport { flaws, refused_by }: &FenceReport) -> String {
    let server =
        if let Some(Refuser::Target) = refused_by { "the real target" } else { "the stand-in server" };
    if !flaws.is_empty() {
        return list(&format!("The plugin does not honour its fence, with {server}:"), flaws.iter().cloned())
            + "\n\nSend each record's fence with each of its writes. The target must accept an equal fence. If it refuses \
               a lower one, pass the target's own number to `refused`.";
    }
    match refused_by {
        Some(_) => format!(
            "Each record is sent with its fence, and is reported as refused when {server} has a higher one."
        ),
        None => "Each record is sent with its fence. How the plugin reports a refusal is not tested: use \
                 --write-to-target, or for HTTP give answers.jsonl a line with `fence`."
            .to_owned(),
    }
}

fn details(finding: &Finding) -> Vec<String> {
    match finding {
        Finding::OverlooksRefusal(lines) | Finding::Differs(lines) => lines.clone(),
        Finding::Stopped { failure, .. } => {
            let what = match failure.action() {
                Action::RetryKey { .. } | Action::Wait { .. } => "the plugin asks to wait: ",
                Action::Stop => "the pipeline stops: ",
                _ => "",
            };
            format!("{what}{failure}").lines().map(str::to_owned).collect()
        }
    }
}

fn list(heading: &str, mut items: impl Iterator<Item = String>) -> String {
    let shown =
        items.by_ref().take(MAX_ITEMS).map(|item| format!("\n  {}", one_line(&clip(&item, MAX_ITEM_BYTES))));
    let text = heading.to_owned() + &shown.collect::<String>();
    match items.count() {
        0 => text,
        more => format!("{text}\n  and {more} more"),
    }
}
