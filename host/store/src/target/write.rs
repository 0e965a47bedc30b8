//! Multi-row insert, upsert and delete.

use std::collections::HashSet;

use keylane_core::sql::{Column, ColumnKind, Row, Table, Value};

use super::arrays::Arrays;
use super::clauses::Clauses;
use super::convert::fit;
use crate::Connection;
use crate::cells::Cells;
use crate::dialect::Dialect;
use crate::driver::Privilege;
use crate::error::{DbResult, Kind};
use crate::statement::Template;
use crate::table_name::TableName;

/// Some columns of a table. A place is an index into them, and into each row of values.
pub(crate) struct Target<'a> {
    connection: &'a mut Connection,
    name: TableName,
    pub(super) dialect: Dialect,
    /// Quoted.
    pub(super) table: String,
    pub(super) shape: &'a Table,
    pub(super) columns: Vec<&'a Column>,
}

/// The SQL of each write. A row that has a higher `version` is left alone.
pub(super) trait Statements {
    fn inserting(&self) -> Template;

    /// `None` if the database has no one statement for it.
    fn inserting_or_updating(&self, key: &[usize], version: &[usize]) -> Option<Template>;

    /// For rows of a key and a number: the first number for each row that the table has.
    fn locking(&self, key: &[usize]) -> Template;

    fn updating(&self, key: &[usize], version: &[usize]) -> Template;

    fn deleting(&self, key: &[usize], version: &[usize]) -> Template;
}

impl<'a> Target<'a> {
    pub fn new(
        connection: &'a mut Connection,
        table: &str,
        shape: &'a Table,
        names: &[String],
    ) -> DbResult<Self> {
        let (dialect, table) = (connection.dialect(), TableName::new(table));
        let find = |name: &String| {
            let place = position(shape.columns.iter(), name);
            place
                .map(|place| &shape.columns[place])
                .ok_or_else(|| Kind::Setup.error(format!("{table} has no column `{name}`")))
        };
        let columns: Vec<_> = names.iter().map(find).collect::<DbResult<_>>()?;
        if columns.is_empty() {
            return Err(Kind::Setup.error(format!("a write to {table} names no column")));
        }
        Ok(Self { dialect, connection, table: table.quoted(dialect), name: table, shape, columns })
    }

    pub async fn insert(mut self, rows: Vec<Row>) -> DbResult<()> {
        let rows = self.prepare(rows, &[Privilege::Insert, Privilege::UseSequences]).await?;
        self.run(|sql| sql.inserting(), rows).await.map(drop)
    }

    pub async fn upsert(mut self, key: &[String], version: &[String], rows: Vec<Row>) -> DbResult<()> {
        let (key, version) = (self.places(key)?, self.places(version)?);
        self.require_unique(&key)?;
        let rows = self.prepare(rows, &[Privilege::Select, Privilege::Insert, Privilege::Update]).await?;
        if rows.iter().any(|row| key.iter().any(|&place| row[place] == Value::Null)) {
            return Err(Kind::Data.error(format!("a row for {} has NULL in its key", self.name)));
        }
        if self.any_row_could_be_inserted()
            && let Some(template) = self.written(|sql| sql.inserting_or_updating(&key, &version))
        {
            return self.run(|_| template, rows).await.map(drop);
        }

        let existing = self.lock_existing(&key, &rows).await?;
        let (mut old, mut new) = (Vec::new(), Vec::new());
        for (number, row) in rows.into_iter().enumerate() {
            if existing.contains(&number) { old.push(row) } else { new.push(row) }
        }
        // Updates go first, since one may free a unique value that a new row takes.
        if key.len() < self.columns.len() {
            self.run(|sql| sql.updating(&key, &version), old).await?;
        }
        self.run(|sql| sql.inserting(), new).await.map(drop)
    }

    /// The first `key_length` columns are the key, and the rest the version.
    pub async fn delete(mut self, key_length: usize, rows: Vec<Row>) -> DbResult<()> {
        if key_length == 0 {
            return Err(Kind::Setup.error(format!("a delete from {} names no key", self.name)));
        }
        let places: Vec<usize> = (0..self.columns.len()).collect();
        let (key, version) = places.split_at(key_length);
        let rows = self.prepare(rows, &[Privilege::Select, Privilege::Delete]).await?;
        self.run(|sql| sql.deleting(key, version), rows).await.map(drop)
    }

    /// Up to `count` rows after `cursor` that have no NULL, and the cursor after them, which is empty at the
    /// end. They are in the order of the first `key_length` columns if those are unique, and else of all.
    pub async fn page(
        self,
        key_length: usize,
        cursor: &[String],
        count: usize,
    ) -> DbResult<(Vec<Row>, Vec<String>)> {
        let all: Vec<usize> = (0..self.columns.len()).collect();
        let order = if self.require_unique(&all[..key_length]).is_ok() { &all[..key_length] } else { &all };
        let mut conditions: Vec<String> =
            all.iter().map(|&place| format!("{} IS NOT NULL", self.name(place))).collect();
        let mut parameters = Vec::new();
        if cursor.len() == order.len() {
            conditions.push(order.iter().rev().fold("FALSE".to_owned(), |rest, &place| {
                format!("({0} >= {1} AND ({0} > {1} OR {rest}))", self.name(place), self.parameter(place))
            }));
            for (text, column) in cursor.iter().zip(&self.columns) {
                let value =
                    fit(text.as_str().into(), column, self.dialect).map_err(|why| Kind::Data.error(why))?;
                parameters.extend([value.clone(), value]);
            }
        }
        let (names, sorted) =
            (join(&all, ", ", |&place| self.readable(place)), self.names(order.iter().copied()));
        let sql = format!(
            "SELECT {names} FROM {} WHERE {} ORDER BY {sorted} LIMIT {count}",
            self.table,
            conditions.join(" AND ")
        );
        let rows = self.connection.query(&sql, parameters).await?;
        let last = rows.get(count - 1).into_iter().flatten().take(order.len());
        let cursor = last.map(|value| value.clone().into_text()).collect::<Option<_>>();
        Ok((
            rows,
            cursor
                .ok_or_else(|| Kind::Data.error(format!("{} has a key that is not UTF-8 text", self.name)))?,
        ))
    }

    /// An upsert in one statement first tries the insert. If any other rule objects, it fails although the row exists.
    fn any_row_could_be_inserted(&self) -> bool {
        let mut required = self.shape.columns.iter().filter(|column| column.required);
        !self.shape.has_other_rules && required.all(|column| self.columns.contains(&column))
    }

    /// The numbers of the rows whose keys the table has, by the database's own idea of equal. Of two
    /// rows that are equal only by that idea, the second seems new and fails, which splits the batch.
    async fn lock_existing(&mut self, key: &[usize], rows: &[Row]) -> DbResult<HashSet<usize>> {
        let numbered = |(number, row): (i64, &Row)| {
            key.iter().map(|&place| row[place].clone()).chain([number.into()]).collect()
        };
        let numbers = self.run(|sql| sql.locking(key), (0..).zip(rows).map(numbered).collect()).await?;
        numbers.into_iter().map(|number| Cells::new(number).integer()).collect()
    }

    /// Whether the table's row has a given row's key, and no higher version. `operands` are a column's new and old value.
    pub(super) fn matches(
        &self,
        key: &[usize],
        version: &[usize],
        operands: impl Fn(usize) -> [String; 2],
    ) -> String {
        let conditions = key.iter().map(|&place| operands(place)).map(|[new, old]| format!("{old} = {new}"));
        let conditions = conditions.chain((!version.is_empty()).then(|| self.not_older(version, &operands)));
        format!("({})", join(conditions, " AND ", |condition| condition))
    }

    /// Compares versions as tuples, using each new part twice. NULL is lowest, and text compares as
    /// bytes, as in the guard.
    pub(super) fn not_older(&self, version: &[usize], operands: impl Fn(usize) -> [String; 2]) -> String {
        version.iter().rev().fold("TRUE".to_owned(), |rest, &place| {
            let [new, old] = operands(place).map(|operand| match (self.columns[place].kind, self.dialect) {
                (ColumnKind::Text, Dialect::Mysql) => {
                    format!("CAST(CONVERT({operand} USING utf8mb4) AS BINARY)")
                }
                (ColumnKind::Text, Dialect::Postgres) => format!(r#"CAST({operand} AS TEXT) COLLATE "C""#),
                (ColumnKind::Text, Dialect::Sqlite) => format!("CAST({operand} AS BLOB)"),
                _ => operand,
            });
            format!("({old} IS NULL OR {new} > {old} OR ({new} = {old} AND {rest}))")
        })
    }

    fn require_unique(&self, key: &[usize]) -> DbResult<()> {
        let is_key = |index: &Vec<String>| {
            index.len() == key.len()
                && index.iter().all(|name| key.iter().any(|&place| self.columns[place].name == *name))
        };
        if self.shape.unique.iter().any(is_key) {
            return Ok(());
        }
        let names = self.names(key.iter().copied());
        Err(Kind::Setup.error(format!(
            "an upsert needs a unique index on exactly ({names}), and {} has none",
            self.name
        )))
    }

    fn places(&self, names: &[String]) -> DbResult<Vec<usize>> {
        let place = |name: &String| {
            position(self.columns.iter().copied(), name)
                .ok_or_else(|| Kind::Setup.error(format!("`{name}` is not among the upsert's columns")))
        };
        names.iter().map(place).collect()
    }

    /// One to compare a column with. A decimal travels as text, which MySQL would compare as a float.
    pub(super) fn parameter(&self, place: usize) -> String {
        match (&self.columns[place].bare_type, self.columns[place].kind) {
            (Some(bare_type), _) => format!("CAST(CAST(? AS TEXT) AS {bare_type})"),
            (_, ColumnKind::Decimal { scale: Some(scale) }) => format!("CAST(? AS DECIMAL(65,{scale}))"),
            _ => "?".to_owned(),
        }
    }

    /// A column to read a key from: with no padding, and as text if keylane doesn't know its type.
    fn readable(&self, place: usize) -> String {
        match (self.dialect, self.columns[place].kind) {
            (Dialect::Postgres, ColumnKind::Text) => {
                format!("CAST({} AS TEXT) AS keylane_{place}", self.name(place))
            }
            (Dialect::Postgres, ColumnKind::Other) => {
                format!("concat({}) AS keylane_{place}", self.name(place))
            }
            _ => self.name(place),
        }
    }

    pub(super) fn name(&self, place: usize) -> String {
        self.dialect.quoted(&self.columns[place].name)
    }

    pub(super) fn names(&self, places: impl Iterator<Item = usize>) -> String {
        join(places, ", ", |place| self.name(place))
    }

    /// Fits the values to their columns. A write of no rows only checks that the user has its `privileges`.
    async fn prepare(&mut self, rows: Vec<Row>, privileges: &[Privilege]) -> DbResult<Vec<Row>> {
        if rows.is_empty() {
            self.connection.require(privileges, &self.name).await?;
        }
        let fit_row = |row: Row| {
            if row.len() != self.columns.len() {
                let (values, columns) = (row.len(), self.columns.len());
                return Err(Kind::Setup
                    .error(format!("a row for {} has {values} values for {columns} columns", self.name)));
            }
            let fitted =
                row.into_iter().zip(&self.columns).map(|(value, column)| fit(value, column, self.dialect));
            fitted.collect::<Result<Row, _>>().map_err(|why| Kind::Data.error(why))
        };
        rows.into_iter().map(fit_row).collect()
    }

    fn written<T>(&self, write: impl FnOnce(&dyn Statements) -> T) -> T {
        match self.dialect {
            Dialect::Postgres => write(&Arrays(self)),
            Dialect::Mysql | Dialect::Sqlite => write(&Clauses(self)),
        }
    }

    async fn run(
        &mut self,
        write: impl FnOnce(&dyn Statements) -> Template,
        rows: Vec<Row>,
    ) -> DbResult<Vec<Row>> {
        let template = Template { is_on_target: true, ..self.written(write) };
        self.connection.for_rows(&template, rows).await
    }
}

/// In any letter case, unless one has just that name.
fn position<'a>(mut columns: impl Iterator<Item = &'a Column> + Clone, name: &str) -> Option<usize> {
    let exact = columns.clone().position(|column| column.name == name);
    exact.or_else(|| columns.position(|column| column.name.eq_ignore_ascii_case(name)))
}

pub(super) fn join<T>(
    items: impl IntoIterator<Item = T>,
    separator: &str,
    show: impl FnMut(T) -> String,
) -> String {
    items.into_iter().map(show).collect::<Vec<_>>().join(separator)
}
