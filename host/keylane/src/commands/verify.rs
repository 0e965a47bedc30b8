//! `keylane verify`.

use anyhow::{bail, ensure};
use keylane_config::{Part, StartupError};
use keylane_core::text::one_line;
use keylane_runtime::definition::PipelineDefinition;
use keylane_runtime::verify::{ColumnDifference, Example, Repair, Report, Verdict, Verification};
use serde_json::json;
use tracing::Instrument;

use crate::cli::Verify;
use crate::console;

pub async fn run(Verify { pipeline, repair, yes }: Verify, json: bool) -> anyhow::Result<()> {
    let definition = PipelineDefinition::load(&pipeline, Part::ALL).await?;
    let name = definition.config.name.clone();
    let span = definition.span();
    let mut verification = Verification::run(definition).instrument(span.clone()).await?;
    if !json {
        console::print(report_text(&name, &verification.report))?;
    }

    let repairable = verification.report.repairable;
    let is_declined =
        repair && repairable > 0 && !yes && !console::confirm(&consequences(&verification.report))?;
    let repaired = match repair && !is_declined {
        true => Some(verification.repair().instrument(span).await?),
        false => None,
    };
    let report = &verification.report;
    if json {
        console::print(as_json(&name, report, repaired.as_ref()))?;
    } else if let Some(repaired) = repaired.as_ref().filter(|_| repairable > 0) {
        console::print(repair_text(repaired))?;
    }

    if is_declined {
        bail!(StartupError::Usage("nothing was repaired; answer yes, or pass --yes".into()));
    }
    let remaining = repaired.map_or(report.differences(), |repaired| repaired.remaining);
    let advice = if !repair && repairable > 0 { "; to write the right rows, add --repair" } else { "" };
    ensure!(
        remaining == 0,
        "the target differs from the topics in {}{advice}",
        console::count(remaining, "key")
    );
    Ok(())
}

fn consequences(report: &Report) -> String {
    format!(
        "This makes the rows of {} equal to the topics, and deletes {} of them. Changes that others have made to \
         those rows will be lost.",
        console::count(report.repairable, "key"),
        report.extra
    )
}

fn report_text(name: &str, report: &Report) -> String {
    let Report { keys, missing, extra, different, .. } = report;
    let keys = console::count(*keys, "key");
    let mut lines = vec![format!("{name}: {keys}, {missing} missing, {extra} extra, {different} different.")];
    lines.extend(report.examples.iter().map(example_text));
    let notes = [
        (report.pending, "key", "with a newer record that the pipeline has not applied yet"),
        (report.held, "key", "with a newer record that is held or was skipped"),
        (report.unverified, "key", "whose row the topics can't fully confirm"),
        (
            report.unknown_rows.unwrap_or(0),
            "row",
            "with no applied record in the topics, which a repair never touches",
        ),
    ];
    for (count, noun, note) in notes.into_iter().filter(|(count, ..)| *count > 0) {
        lines.push(format!("Not counted as a difference: {} {note}.", console::count(count, noun)));
    }
    lines.iter().map(|line| one_line(line)).collect::<Vec<_>>().join("\n")
}

fn example_text(Example { key, verdict, table, columns, obstacle }: &Example) -> String {
    let value =
        |value: &Option<String>| value.as_ref().map_or_else(|| "NULL".into(), |text| format!("{text:?}"));
    let column = |ColumnDifference { column, expected, found }: &ColumnDifference| {
        format!("`{column}` is {}, and should be {}", value(found), value(expected))
    };
    let mut details: Vec<String> = columns.iter().map(column).collect();
    details.extend((*verdict == Verdict::Extra).then(|| "the key was deleted".to_owned()));
    details.extend(obstacle.iter().map(|obstacle| format!("it can't be repaired: {obstacle}")));
    let table = table.as_ref().map(|table| format!(" in `{table}`")).unwrap_or_default();
    let colon = if details.is_empty() { "" } else { ": " };
    format!("  {:<9}  key {}{table}{colon}{}", verdict.name(), key.quoted(), details.join("; "))
}

fn repair_text(Repair { repaired, incomplete, failures, .. }: &Repair) -> String {
    let mut lines = vec![format!("Repaired {}.", console::count(*repaired, "row"))];
    if *incomplete > 0 {
        lines.push(format!(
            "In {incomplete} of them, columns that no remaining record sets got their defaults. A record that is no \
             longer in the topics may have set those columns."
        ));
    }
    lines.extend(
        failures.iter().map(|(key, error)| format!("  key {} was not repaired: {error}", key.quoted())),
    );
    lines.iter().map(|line| one_line(line)).collect::<Vec<_>>().join("\n")
}

fn as_json(name: &str, report: &Report, repair: Option<&Repair>) -> serde_json::Value {
    let column = |ColumnDifference { column, expected, found }: &ColumnDifference| json!({ "column": column, "expected": expected, "found": found });
    let example = |Example { key, verdict, table, columns, obstacle }: &Example| {
        let columns: Vec<_> = columns.iter().map(column).collect();
        json!({ "key": key.to_string(), "kind": verdict.name(), "table": table, "columns": columns, "error": obstacle })
    };
    let mut result = json!({
        "pipeline": name,
        "keys": report.keys,
        "missing": report.missing,
        "extra": report.extra,
        "different": report.different,
        "equal": report.equal,
        "pending": report.pending,
        "held": report.held,
        "unverified": report.unverified,
        "unknown_rows": report.unknown_rows,
        "examples": report.examples.iter().map(example).collect::<Vec<_>>(),
    });
    if let Some(Repair { repaired, incomplete, remaining, failures }) = repair {
        let failures = failures.iter().map(|(key, error)| json!({ "key": key.to_string(), "error": error }));
        result["repaired"] = json!(repaired);
        result["incomplete"] = json!(incomplete);
        result["remaining"] = json!(remaining);
        result["failures"] = failures.collect();
    }
    result
}
