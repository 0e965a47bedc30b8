//! The statements that create and alter a table, and the parts of them that each database writes itself.

use std::sync::Arc;

use async_trait::async_trait;
use keylane_core::schema::{ColumnChange, ColumnTypes, Draft, DraftColumn, Rename};
use keylane_core::sql::{OWN_TABLE_PREFIX, Table, TableName};
use keylane_core::value::data_type::DataType;

use crate::error::{DbResult, Kind};
use crate::session::{Dialect, QuotedTable, Session};

#[async_trait]
pub(crate) trait DdlSql: ColumnTypes {
    /// In a transaction, takes a lock that all instances share. It lasts until the transaction or the connection ends.
    /// Also lifts the server's limit on the time that a statement takes.
    async fn lock(&self, session: &mut Session) -> DbResult<()>;

    /// A query for the names of the tables in a schema. Its parameter is that schema, or NULL for the default one.
    fn table_names(&self) -> &'static str;

    /// The clause that makes a text column compare its bytes, with a space before it.
    async fn byte_collation(&self, session: &mut Session) -> DbResult<&'static str>;

    /// What follows the columns in `CREATE TABLE`.
    fn table_options(&self) -> &'static str {
        ""
    }

    /// A statement that must run before a table with these columns is created or altered.
    fn preparation(&self, _columns: &[DraftColumn]) -> Option<&'static str> {
        None
    }

    /// The statements that add and widen the table's columns. They must take effect together or not at all. The error
    /// says why a column can't be widened.
    fn alter(&self, table: &AlteredTable<'_>) -> Result<Vec<String>, String>;
}

/// A table that exists, and is about to be altered.
pub(crate) struct AlteredTable<'a> {
    pub table: &'a QuotedTable,
    pub shape: &'a Table,
    /// See [`Driver::definition`](crate::session::Driver::definition).
    pub definition: &'a str,
    /// The definitions of the new columns.
    pub added: Vec<String>,
    /// Each column with its old type.
    pub widened: Vec<(&'a DraftColumn, &'a str)>,
}

impl AlteredTable<'_> {
    /// One `ALTER TABLE` that adds the new columns, and has the further clauses `others`.
    pub fn alter_table(&self, others: impl IntoIterator<Item = String>) -> String {
        let additions = self.added.iter().map(|column| format!("ADD COLUMN {column}"));
        let clauses = Vec::from_iter(additions.chain(others));
        format!("ALTER TABLE {}\n  {}", self.table, clauses.join(",\n  "))
    }
}

/// A [`Draft`], with all that is needed to write its statements.
#[derive(Clone)]
pub struct TableDraft {
    pub draft: Draft,
    sql: &'static dyn DdlSql,
    dialect: &'static Dialect,
    /// The definition and the shape of the table, if it exists.
    existing: Option<Arc<(String, Table)>>,
    byte_collation: &'static str,
}

impl TableDraft {
    /// Starts from the table as it is now. The session must be in a transaction.
    pub(crate) async fn read(session: &mut Session, sql: &'static dyn DdlSql, name: &str) -> DbResult<Self> {
        if TableName::parse(name).is_reserved() {
            return Err(Kind::Setup
                .error(format!("tables whose names start with `{OWN_TABLE_PREFIX}` are keylane's own")));
        }
        let table = session.dialect.table(name);
        let byte_collation = sql.byte_collation(session).await?;
        let existing = match session.definition(&table).await {
            // A database may shorten a long name, and so find another table.
            _ if sql.check_name(&table.name).is_err() => None,
            Ok(definition) => {
                let shape = session.describe(&table, &definition).await?;
                Some(Arc::new((definition, shape)))
            }
            Err(error) if error.kind == Kind::NoTable => None,
            Err(error) => return Err(error),
        };
        let draft = Draft::new(sql, name, existing.as_deref().map(|(_, shape)| shape));
        Ok(Self { draft, sql, dialect: session.dialect, existing, byte_collation })
    }

    /// The statements that make the table equal to the draft, without semicolons. The error says why there are none.
    pub fn statements(&self) -> Result<Vec<String>, String> {
        let Self { draft, sql, dialect, existing, .. } = self;
        if !draft.has_changes() {
            return Ok(Vec::new());
        }
        let table = dialect.table(draft.name());
        let mut added = Vec::new();
        let mut widened = Vec::new();
        for column in &draft.columns {
            match &column.change {
                Some(ColumnChange::Added) => added.push(self.definition_of(column)),
                Some(ColumnChange::Widened { from }) => widened.push((column, from.as_str())),
                None => {}
            }
        }
        let mut statements = Vec::from_iter(sql.preparation(&draft.columns).map(str::to_owned));
        if let Some((definition, shape)) = existing.as_deref() {
            statements.extend(sql.alter(&AlteredTable {
                table: &table,
                shape,
                definition,
                added,
                widened,
            })?);
            return Ok(statements);
        }
        let key = Vec::from_iter(draft.key.iter().map(|&index| dialect.quoted(&draft.columns[index].name)));
        added.extend((!key.is_empty()).then(|| format!("PRIMARY KEY ({})", key.join(", "))));
        statements.push(format!(
            "CREATE TABLE {table} (\n  {}\n){}",
            added.join(",\n  "),
            sql.table_options()
        ));
        Ok(statements)
    }

    /// A warning for each column that seems to have been renamed.
    pub fn warnings(&self) -> Vec<String> {
        let table = self.dialect.table(self.draft.name());
        let warning = |Rename { old, new }: &Rename| {
            let has_rival = self.draft.renames.iter().any(|other| other.new != *new && other.old == *old);
            let new = self.dialect.quoted(new);
            let old = Vec::from_iter(old.iter().map(|name| self.dialect.quoted(name)));
            let merge = |old: &String| format!("UPDATE {table} SET {new} = {old} WHERE {new} IS NULL");
            let advice = match &old[..] {
                [old] if !has_rival => format!(
                    "If the source has renamed that column, the older rows still have their values under the old name. \
                     To merge the two, run: {}",
                    merge(old)
                ),
                _ => {
                    let choices = old.iter().map(|old| format!("If {old} has become {new}: {}", merge(old)));
                    format!(
                        "The source may have renamed a column, but several fit. Find out which, and run only the \
                         statement that merges those two. {}",
                        Vec::from_iter(choices).join(" | ")
                    )
                }
            };
            format!("{table} gets the column {new} for a record that has no {}. {advice}", old.join(" or "))
        };
        self.draft.renames.iter().map(warning).collect()
    }

    fn definition_of(&self, column: &DraftColumn) -> String {
        let is_text = matches!(column.capacity, Some(DataType::Text { .. }));
        let collation = if column.compares_bytes && is_text { self.byte_collation } else { "" };
        let constraint = match (column.is_key, column.starts_false) {
            (true, _) => " NOT NULL",
            (false, true) => " DEFAULT FALSE",
            (false, false) => "",
        };
        format!("{} {}{collation}{constraint}", self.dialect.quoted(&column.name), column.sql_type)
    }
}
