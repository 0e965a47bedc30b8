//! Finds the tables that the topics have records for, and that the database lacks.

use std::collections::BTreeSet;

use keylane_core::{Cause, Failure};
use keylane_store::Access;

use crate::definition::PipelineDefinition;
use crate::tables::{self, Extent};

/// How many tables a message names.
const MAX_NAMED: usize = 50;

/// Fails if a table is missing and won't be created. Otherwise returns a warning about the tables that will be.
pub(super) async fn check(definition: &PipelineDefinition) -> Result<Option<String>, Failure> {
    let needs = &definition.plugin.contract().needs;
    let mut connection = definition.connection(Access::Inspect)?;
    let (patterns, fixed): (Vec<_>, Vec<_>) = needs.tables.iter().partition(|table| table.contains('*'));
    let mut missing = BTreeSet::new();
    // Without the grant, the check of the store has already required these tables.
    for table in fixed.into_iter().filter(|_| needs.ddl) {
        missing.extend((!connection.draft(table).await?.draft.exists).then(|| table.clone()));
    }
    if !patterns.is_empty()
        && let Ok(Some(planning)) = tables::with_schema(definition).await
    {
        let proposal = tables::propose(&planning, Extent::Sample).await?;
        let is_missing = |name: &String| !proposal.tables[name].draft.exists;
        missing.extend(proposal.tables.keys().filter(|name| is_missing(name)).cloned());
    }
    let Some(first) = missing.first() else { return Ok(None) };
    let named = Vec::from_iter(missing.iter().take(MAX_NAMED).map(|name| format!("`{name}`"))).join(", ");
    let others = missing.len().checked_sub(MAX_NAMED).filter(|count| *count > 0);
    let named = named + &others.map(|count| format!(" and {count} more")).unwrap_or_default();
    if !needs.ddl || tables::only_updates(definition) {
        let cause = Cause::TablesMissing { pipeline_file: definition.config.path.clone() };
        return Err(Failure::new(
            cause,
            format!("the topics have records for tables that are missing: {named}"),
        ));
    }
    if !connection.may_create(first).await? {
        let message =
            format!("these tables are missing, and the store's user lacks the privilege CREATE: {named}");
        return Err(Failure::new(Cause::TableChangeDenied, message));
    }
    Ok(Some(format!("these tables are missing, and will be created from their first records: {named}")))
}
