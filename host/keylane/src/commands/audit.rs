//! `keylane audit`.

use std::collections::BTreeMap;
use std::path::Path;

use keylane_audit::{Audit, Finding, Limits, Report};
use keylane_config::{Config, Part, pipeline_file};
use keylane_core::Failure;
use keylane_core::text::one_line;
use keylane_runtime::definition::PipelineDefinition;
use keylane_runtime::kafka::Observer;
use keylane_runtime::progress::{Progress, progress_bar};
use serde_json::json;

use crate::console;

pub async fn run(path: &Path, json: bool) -> anyhow::Result<()> {
    let config = Config::read(&pipeline_file(path)?, &[Part::Kafka, Part::Plugin])?;
    let pipeline = PipelineDefinition::load_without_grants(config).await?;
    pipeline.check_topics().await.map_err(|failure| pipeline.startup_error(failure))?;
    let name = pipeline.config.name.clone();
    let report = tokio::task::spawn_blocking(move || read(&pipeline)).await??;
    Ok(console::print(if json { as_json(&name, &report).to_string() } else { as_text(&name, &report) })?)
}

fn read(PipelineDefinition { config, plugin, decoding, .. }: &PipelineDefinition) -> Result<Report, Failure> {
    let mut audit = Audit::new(plugin.contract().clone(), Limits::default());
    let mut progress = Progress::new("examined", "messages");
    let all_offsets = Observer::new(&config.source)?.scan(None, &progress_bar(&config.name), |message| {
        decoding.decode_blocking(&message)?.iter().for_each(|record| audit.add(record));
        progress.add(1);
        Ok(true)
    })?;
    let mut partitions = BTreeMap::new();
    all_offsets.iter().for_each(|offsets| *partitions.entry(offsets.topic.clone()).or_default() += 1);
    Ok(audit.report(&partitions, all_offsets.iter().all(|offsets| offsets.first == 0)))
}

fn rate(finding: &Finding) -> f64 {
    finding.count as f64 / finding.of as f64
}

fn as_json(name: &str, report: &Report) -> serde_json::Value {
    let finding = |finding @ Finding { cause, count, of, unit, example, evidence }: &Finding| {
        json!({ "cause": cause.name(), "count": count, "of": of, "unit": unit, "rate": rate(finding), "example": example,
                "evidence": evidence, "remedy": cause.remedy() })
    };
    json!({
        "pipeline": name,
        "records": report.records,
        "keys": report.keys,
        "sampled": report.sample > 1 || report.truncated_keys > 0,
        "one_key_in": report.sample,
        "findings": report.findings.iter().map(finding).collect::<Vec<_>>(),
        "mode": report.mode.name(),
        "reason": report.reason,
    })
}

fn as_text(
    name: &str,
    Report { records, keys, sample, truncated_keys, findings, mode, reason }: &Report,
) -> String {
    let mut lines = vec![match sample {
        1 => format!("{name}: {} of {}.", console::count(*records, "record"), console::count(*keys, "key")),
        _ => format!(
            "{name}: {records} records. To limit memory, 1 key in {sample} was sampled. The counts below are for those {keys} keys."
        ),
    }];
    if *truncated_keys > 0 {
        lines.push(format!(
            "For {truncated_keys} keys, only the first {} records were sampled.",
            Limits::default().events_per_key
        ));
    }
    for finding @ Finding { cause, count, of, unit, example, evidence } in findings {
        let evidence = evidence.as_ref().map(|evidence| format!("; {evidence}")).unwrap_or_default();
        lines.extend([
            String::new(),
            format!("{}: {count} of {of} {unit} ({:.3}%){evidence}.", cause.title(), 100.0 * rate(finding)),
            format!("  Example: {example}"),
            format!("  Remedy:  {}", cause.remedy()),
        ]);
    }
    let verdict = if *records == 0 { "There was nothing to examine." } else { "No problems were found." };
    lines.extend(findings.is_empty().then(|| verdict.to_owned()));
    lines.extend([String::new(), format!("Recommended mode: `{}`, since {reason}.", mode.name())]);
    lines.iter().map(|line| one_line(line)).collect::<Vec<_>>().join("\n")
}
