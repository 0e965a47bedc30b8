//! Finds the tables that the topics have records for, and that the database lacks.

use std::collections::BTreeSet;

use keylane_core::sql::TableName;
use keylane_core::{Cause, Failure};
use keylane_store::Access;

use crate::definition::PipelineDefinition;
use crate::tables::{self, Extent};

/// How many tables a message names.
const MAX_NAMED: usize = 50;

/// Fails if a table is missing and won't be created. Otherwise returns a warning about the missing tables, if any.
pub(super) async fn check(definition: &PipelineDefinition, has_run: bool) -> Result<Option<String>, Failure> {
    let needs = &definition.plugin.contract().needs;
    let mut connection = definition.connection(Access::Inspect)?;
    let (patterns, fixed): (Vec<_>, Vec<_>) = needs.tables.iter().partition(|table| table.contains('*'));
    let mut missing = BTreeSet::new();
    // Without the grant, the check of the store has already required these tables.
    for table in fixed.into_iter().filter(|_| needs.ddl) {
        missing.extend((!connection.draft(table).await?.draft.exists).then(|| table.clone()));
    }
    let creates = needs.ddl && !tables::only_updates(definition);
    let mut is_in_use = false;
    if let Some(pattern) = patterns.first()
        && let Ok(Some(planning)) = tables::with_schema(definition).await
    {
        let proposal = tables::propose(&planning, Extent::Sample).await?;
        let is_missing = |name: &String| !proposal.tables[name].draft.exists;
        missing.extend(proposal.tables.keys().filter(|name| is_missing(name)).cloned());
        is_in_use = has_run && proposal.tables.values().any(|table| table.draft.exists);
        let schema = TableName::parse(pattern).schema;
        if !creates
            && proposal.tables.is_empty()
            && schema.as_ref().is_none_or(|schema| !schema.contains('*'))
            && connection.count_tables(schema.as_deref(), needs).await? == 0
        {
            return Ok(Some(format!(
                "the tables are missing: none matches `{pattern}`, and the topics have no records yet that would \
                 name them. Create the tables, or set `schema: create`"
            )));
        }
    }
    let Some(first) = missing.first() else { return Ok(None) };
    let named = Vec::from_iter(missing.iter().take(MAX_NAMED).map(|name| format!("`{name}`"))).join(", ");
    let others = missing.len().checked_sub(MAX_NAMED).filter(|count| *count > 0);
    let named = named + &others.map(|count| format!(" and {count} more")).unwrap_or_default();
    if !creates {
        let cause = Cause::TablesMissing { pipeline_file: definition.config.path.clone() };
        let failure =
            Failure::new(cause, format!("the topics have records for tables that are missing: {named}"));
        // A pipeline in use holds such records and continues. They may be old ones, for a table that was dropped.
        return if is_in_use { Ok(Some(failure.to_string())) } else { Err(failure) };
    }
    if !connection.may_create(first).await? {
        let message =
            format!("these tables are missing, and the store's user lacks the privilege CREATE: {named}");
        return Err(Failure::new(Cause::TableChangeDenied, message));
    }
    Ok(Some(format!("these tables are missing, and will be created from their first records: {named}")))
}
