//! The privileges that the store's user needs on keylane's tables, and the GRANT statements that give them.

use keylane_core::sql::Row;

use super::GuardStore;
use crate::error::{DbError, DbResult, Kind};
use crate::session::{Cells, Privilege};

const PRINT_COMMAND: &str = "`keylane migrate PIPELINE_FILE --print`";

struct OwnTable {
    name: &'static str,
    /// The format that added the table.
    since_format: i64,
    /// What a running pipeline does with the table.
    privileges: &'static [Privilege],
}

const TABLES: [OwnTable; 12] = [
    OwnTable { name: "keylane_schema", since_format: 1, privileges: &[Privilege::Select] },
    OwnTable { name: "keylane_pipelines", since_format: 1, privileges: &Privilege::ON_ROWS },
    OwnTable { name: "keylane_resets", since_format: 1, privileges: &Privilege::ON_ROWS },
    OwnTable { name: "keylane_seeds", since_format: 1, privileges: &Privilege::ON_ROWS },
    OwnTable { name: "keylane_guard", since_format: 1, privileges: &Privilege::ON_ROWS },
    OwnTable { name: "keylane_receipts", since_format: 1, privileges: &Privilege::ON_ROWS },
    OwnTable { name: "keylane_held", since_format: 1, privileges: &Privilege::ON_ROWS },
    OwnTable { name: "keylane_offsets", since_format: 2, privileges: &Privilege::ON_ROWS },
    OwnTable { name: "keylane_rules", since_format: 2, privileges: &Privilege::ON_ROWS },
    OwnTable { name: "keylane_tickets", since_format: 2, privileges: &Privilege::ON_ROWS },
    OwnTable { name: "keylane_controls", since_format: 2, privileges: &Privilege::ON_ROWS },
    OwnTable { name: "keylane_instances", since_format: 2, privileges: &Privilege::ON_ROWS },
];

/// Fails unless the user may use the tables of `format`. With no format, the user must be able to create them too.
pub(super) async fn check(store: &mut GuardStore<'_>, format: Option<i64>) -> DbResult<()> {
    let Some(format) = format else {
        for table in &TABLES {
            let privileges = [&[Privilege::Create], table.privileges].concat();
            if let Some(missing) = missing(store, &privileges, table.name).await? {
                return Err(Kind::AccessDenied.error(format!(
                    "keylane's tables don't exist yet, and the store's user is denied the privilege {missing}.\n\
                     Have an administrator run the statements that {PRINT_COMMAND} prints."
                )));
            }
        }
        return Ok(());
    };
    let tables = TABLES.iter().filter(|table| table.since_format <= format).collect();
    denial(store, tables).await?.map_or(Ok(()), Err)
}

/// Runs a query that may be a command's first read of keylane's tables. If the user is denied access, the error
/// lists the grants that are missing.
pub(super) async fn query_row(
    store: &mut GuardStore<'_>,
    sql: &str,
    parameters: Row,
) -> DbResult<Option<Cells>> {
    match store.session.query_row(sql, parameters).await {
        Err(error) if error.kind == Kind::AccessDenied => {
            Err(denial_in_unknown_format(store).await.ok().flatten().unwrap_or(error))
        }
        result => result,
    }
}

async fn denial_in_unknown_format(store: &mut GuardStore<'_>) -> DbResult<Option<DbError>> {
    let mut tables = Vec::new();
    for table in &TABLES {
        if table.since_format == 1 || !column_names(store, table.name).await?.is_empty() {
            tables.push(table);
        }
    }
    let mut denial = denial(store, tables).await?;
    if let Some(error) = &mut denial
        && column_names(store, "keylane_schema").await?.is_empty()
    {
        error.message += "\nIf keylane's tables don't exist yet, first run `keylane migrate` as a user that may create them.";
    }
    Ok(denial)
}

/// An error that has a GRANT for each of `tables` that the user can't fully use, if there is such a table.
async fn denial(store: &mut GuardStore<'_>, tables: Vec<&OwnTable>) -> DbResult<Option<DbError>> {
    let mut first_missing = None;
    let mut grants = String::new();
    for table in tables {
        if let Some(missing) = missing(store, table.privileges, table.name).await? {
            first_missing.get_or_insert(missing);
            grants += &format!("  {};\n", grant(store, table).await?);
        }
    }
    Ok(first_missing.map(|missing| {
        Kind::AccessDenied.error(format!(
            "the store's user is denied the privilege {missing}. Have an administrator run:\n{grants}\
             After that, {PRINT_COMMAND} prints any other statements that the store needs."
        ))
    }))
}

/// Adds a GRANT to `statements` for each table that the user can't use now, or couldn't use once an administrator
/// has created it. Adds the privileges that are missing now to `denied`.
pub(super) async fn plan_grants(
    store: &mut GuardStore<'_>,
    statements: &mut Vec<String>,
    denied: &mut Vec<String>,
) -> DbResult<()> {
    for table in &TABLES {
        let missing = missing(store, table.privileges, table.name).await?;
        let will_need_grant =
            store.sql.accounts.new_tables_need_grants() && column_names(store, table.name).await?.is_empty();
        if missing.is_some() || will_need_grant {
            statements.push(grant(store, table).await?);
        }
        denied.extend(missing);
    }
    Ok(())
}

async fn grant(store: &mut GuardStore<'_>, table: &OwnTable) -> DbResult<String> {
    let user = store.sql.accounts.grantee(store.session).await?;
    Ok(format!("GRANT {} ON {} TO {user}", Privilege::list(table.privileges), table.name))
}

/// Which of `privileges` the user lacks, as text such as `INSERT, UPDATE for keylane_held`.
pub(super) async fn missing(
    store: &mut GuardStore<'_>,
    privileges: &[Privilege],
    table: &str,
) -> DbResult<Option<String>> {
    let quoted = store.session.dialect.table(table);
    let missing = store.session.missing_privileges(privileges, &quoted).await?;
    Ok((!missing.is_empty()).then(|| format!("{} for {table}", Privilege::list(&missing))))
}

/// Empty if the table is missing. Some databases also hide a table on which the user has no privilege.
pub(super) async fn column_names(store: &mut GuardStore<'_>, table: &str) -> DbResult<Vec<String>> {
    let rows = store.session.query(store.sql.migration.column_names, vec![table.into()]).await?;
    rows.into_iter().map(|row| Cells::new(row).text()).collect()
}
