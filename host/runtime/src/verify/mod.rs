//! `keylane verify`: compares the target with the topics, and repairs it.
//!
//! 1. `scan.rs` reads the topics into a temporary file (`spill.rs`), which gives the records back by key.
//! 2. A quick pass compares every key's row, and takes no row lock. Beside a live pipeline, it may be wrong.
//! 3. A second pass compares the suspects again, while their guard rows are locked. It is rolled back.
//! 4. A repair is the second pass once more, with writes and a commit.
//!
//! `passes.rs` cuts a pass into batches, and `check.rs` is one batch's transaction. The rules are in
//! `keylane_core::guard::history` and `keylane_core::verify`. The plugin says what a record writes (`recorder.rs`).

mod check;
mod passes;
mod recorder;
mod report;
mod scan;
mod spill;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::bail;
use keylane_config::StartupError;
use keylane_core::Failure;
use keylane_core::contract::Mode;
use keylane_store::Access;

use self::check::{Checker, Pass};
pub use self::report::{ColumnDifference, Example, Repair, Report, Verdict};
use self::spill::Spill;
use crate::definition::PipelineDefinition;
use crate::kafka::StoredOffsets;

/// A row may need another key's row to be repaired first, for a foreign key or a unique index.
const MAX_REPAIR_ROUNDS: usize = 10;

/// A finished comparison, which remembers the keys that differ.
pub struct Verification {
    pub report: Report,
    checker: Checker,
    spill: Spill,
}

impl Verification {
    /// Changes nothing. Fails with a [`StartupError`] if this pipeline can't be verified.
    pub async fn run(definition: PipelineDefinition) -> anyhow::Result<Self> {
        check_plugin(&definition).map_err(StartupError::Precondition)?;
        let definition = Arc::new(definition);
        let name = &definition.config.name;
        let startup_error = |failure| definition.startup_error(failure);
        definition.check_store().await.map_err(startup_error)?;
        definition.check_topics().await.map_err(startup_error)?;
        let mut connection = definition.connection(Access::Inspect)?;
        let Some(registration) = connection.pipelines().registration(name).await? else {
            bail!(StartupError::Precondition(format!(
                "`{name}` has never run on this store, or not since its guard was reset, so there is nothing to verify"
            )));
        };
        let was_seeded = connection.seeds().exists(&registration).await?;
        let offsets = StoredOffsets::find(&mut connection, name, &definition.config.source.group).await?;

        let scan::Scan { spill, logs, records } = scan::read(&definition, offsets).await?;
        let mut checker = Checker::new(Arc::clone(&definition), connection, registration, logs, was_seeded);
        let report = compare(&mut checker, &spill, records).await?;
        Ok(Self { report, checker, spill })
    }

    /// Writes the right row of each key that still differs. Each batch commits alone, so it is safe to interrupt.
    pub async fn repair(&mut self) -> Result<Repair, Failure> {
        let Self { report, checker, spill } = self;
        checker.allow_writes()?;
        let mut repair = Repair { remaining: report.differences(), ..Repair::default() };
        let mut repairable = report.repairable;
        for _ in 0..MAX_REPAIR_ROUNDS {
            let before = repairable;
            repair.failures.clear();
            passes::run(checker, spill, Pass::Repair, before, |finding| {
                if repair.add(&finding) {
                    repairable = repairable.saturating_sub(1);
                    spill.remove_difference(&finding.key)?;
                }
                Ok(())
            })
            .await?;
            if repairable == 0 || repairable == before {
                break;
            }
        }
        Ok(repair)
    }
}

async fn compare(checker: &mut Checker, spill: &Spill, records: u64) -> Result<Report, Failure> {
    let mut report = Report::default();
    let mut suspects = 0;
    tracing::info!("comparing the target with {records} records");
    passes::run(checker, spill, Pass::Quick, records, |finding| {
        if finding.verdict.is_difference() {
            suspects += 1;
            return spill.add_suspect(&finding.key);
        }
        spill.add_finding(&finding)?;
        report.add(finding);
        Ok(())
    })
    .await?;

    if suspects > 0 {
        tracing::info!("checking {suspects} keys again under the guard's locks");
        passes::run(checker, spill, Pass::Locked, suspects, |finding| {
            spill.add_finding(&finding)?;
            report.add(finding);
            Ok(())
        })
        .await?;
    }

    let shared = spill.remove_shared_differences(|key, verdict, is_repairable| {
        report.withdraw(key, verdict, is_repairable);
    })?;
    if shared > 0 {
        tracing::warn!(
            "{shared} keys can't be verified, because each shares its row with another spelling of the key"
        );
    }
    report.limit_examples();

    match checker.count_rows().await {
        Ok(rows) => report.unknown_rows = Some(rows.saturating_sub(spill.found_rows()?)),
        Err(failure) => tracing::warn!("can't count the rows that the topics don't know: {failure}"),
    }
    Ok(report)
}

fn check_plugin(definition: &PipelineDefinition) -> Result<(), String> {
    let plugin = definition.config.plugin.as_ref();
    let Some(plugin) = plugin.filter(|plugin| plugin.name.eq_ignore_ascii_case("table")) else {
        return Err(
            "verify works only with the bundled plugin `table`, because keylane can't read back the effects of \
             another plugin"
                .into(),
        );
    };
    let mode = definition.plugin.contract().mode;
    if mode != Mode::Latest {
        return Err(format!(
            "verify works only in mode `latest`, where a key's newest record says what its row should be. In mode \
             `{}` each record is an event",
            mode.name()
        ));
    }
    let settings: BTreeMap<String, serde_json::Value> =
        serde_json::from_str(&plugin.json).unwrap_or_default();
    let appends = settings.iter().any(|(name, value)| {
        name.eq_ignore_ascii_case("write")
            && value.as_str().is_some_and(|how| how.eq_ignore_ascii_case("append"))
    });
    if appends {
        return Err(
            "verify needs one row for each key, and `write: append` adds a row for each record".into()
        );
    }
    Ok(())
}
