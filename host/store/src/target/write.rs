//! Multi-row insert, upsert and delete.

use std::collections::HashSet;

use keylane_core::sql::{Column, ColumnKind, NullReplacement, Row, Table, Value};

use super::arrays::Arrays;
use super::checks::suspects;
use super::clauses::Clauses;
use super::fit::{Fitter, about};
use super::keys::Spelling;
use crate::Connection;
use crate::cells::Cells;
use crate::dialect::Dialect;
use crate::driver::Privilege;
use crate::error::{DbResult, Kind};
use crate::statement::Template;
use crate::table_name::TableName;

/// Some columns of a table. A place is an index into them, and into each row of values.
pub(crate) struct Target<'a> {
    pub(super) connection: &'a mut Connection,
    name: TableName,
    pub(super) dialect: Dialect,
    /// Quoted.
    pub(super) table: String,
    pub(super) shape: &'a Table,
    pub(super) columns: Vec<&'a Column>,
    pub(super) fitters: Vec<Fitter<'a>>,
    pub(super) spellings: Vec<Spelling>,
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
        Ok(Self {
            fitters: columns.iter().map(|column| Fitter::new(column, dialect)).collect(),
            spellings: vec![Spelling::Any; columns.len()],
            table: table.quoted(dialect),
            name: table,
            dialect,
            connection,
            shape,
            columns,
        })
    }

    pub async fn insert(mut self, rows: Vec<Row>) -> DbResult<()> {
        let rows = self.prepare(rows, &[], &[Privilege::Insert, Privilege::UseSequences]).await?;
        // In an insert, NULL is the usual way to ask for the next number.
        self.refuse_replaced_nulls(&rows, Some(NullReplacement::NextNumber))?;
        self.run(|sql| sql.inserting(), rows).await
    }

    pub async fn upsert(mut self, key: &[String], version: &[String], rows: Vec<Row>) -> DbResult<()> {
        let (key, version) = (self.places(key)?, self.places(version)?);
        self.require_unique(&key)?;
        let rows =
            self.prepare(rows, &key, &[Privilege::Select, Privilege::Insert, Privilege::Update]).await?;
        if let Some(&place) = key.iter().find(|&&place| rows.iter().any(|row| row[place] == Value::Null)) {
            let reason = format!("a row for {} has NULL in its key", self.name);
            return Err(Kind::Data.error(about(self.columns[place], &reason)));
        }
        self.refuse_replaced_nulls(&rows, None)?;
        if self.any_row_could_be_inserted()
            && let Some(template) = self.written(|sql| sql.inserting_or_updating(&key, &version))
        {
            let written = self.run(|_| template, rows).await;
            return written.map_err(|error| self.explain_shared_row(&key, error));
        }

        let existing = self.lock_existing(&key, &rows).await?;
        let (mut old, mut new) = (Vec::new(), Vec::new());
        for (number, row) in rows.into_iter().enumerate() {
            if existing.contains(&number) { old.push(row) } else { new.push(row) }
        }
        // Updates go first, since one may free a unique value that a new row takes.
        self.refuse_new_identity(&key, &version, &old).await?;
        if !self.changing(&key).is_empty() {
            self.run(|sql| sql.updating(&key, &version), old).await?;
        }
        self.leave_out_generated(&key, &mut new);
        self.run(|sql| sql.inserting(), new).await
    }

    /// The first `key_length` columns are the key, and the rest the version.
    pub async fn delete(mut self, key_length: usize, rows: Vec<Row>) -> DbResult<()> {
        if key_length == 0 {
            return Err(Kind::Setup.error(format!("a delete from {} names no key", self.name)));
        }
        let places: Vec<usize> = (0..self.columns.len()).collect();
        let (key, version) = places.split_at(key_length);
        let rows = self.prepare(rows, key, &[Privilege::Select, Privilege::Delete]).await?;
        self.run(|sql| sql.deleting(key, version), rows).await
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
            for (text, fitter) in cursor.iter().zip(&self.fitters) {
                let value = fitter.fit(text.as_str().into()).map_err(|why| Kind::Data.error(why))?;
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
        !self.shape.has_other_rules
            && required.all(|column| self.columns.contains(&column))
            && !self.columns.iter().any(|column| column.generated)
    }

    /// The places that an update assigns.
    pub(super) fn changing(&self, key: &[usize]) -> Vec<usize> {
        (0..self.columns.len())
            .filter(|place| !key.contains(place) && !self.columns[*place].is_identity)
            .collect()
    }

    /// The places outside the key that an update can't assign.
    pub(super) fn identities(&self, key: &[usize]) -> Vec<usize> {
        (0..self.columns.len())
            .filter(|place| !key.contains(place) && self.columns[*place].is_identity)
            .collect()
    }

    /// A row is found by a generated column of its key, and a new row computes its own.
    fn leave_out_generated(&mut self, key: &[usize], rows: &mut [Row]) {
        for place in (0..self.columns.len()).rev() {
            if self.columns[place].generated && key.contains(&place) && self.columns.len() > 1 {
                self.columns.remove(place);
                self.fitters.remove(place);
                self.spellings.remove(place);
                rows.iter_mut().for_each(|row| drop(row.remove(place)));
            }
        }
    }

    /// The numbers of the rows whose keys the table has, by the database's own idea of equal. Of two
    /// rows that are equal only by that idea, the second seems new and fails, which splits the batch.
    async fn lock_existing(&mut self, key: &[usize], rows: &[Row]) -> DbResult<HashSet<usize>> {
        let numbered = |(number, row): (i64, &Row)| {
            key.iter().map(|&place| row[place].clone()).chain([number.into()]).collect()
        };
        let template = self.on_target(|sql| sql.locking(key));
        match self.connection.for_rows(&template, (0..).zip(rows).map(numbered).collect()).await {
            Ok(numbers) => numbers.into_iter().map(|number| Cells::new(number).integer()).collect(),
            Err(error) => Err(self.blame(error, suspects(rows)).await),
        }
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
        match (&self.columns[place].casts, self.columns[place].kind) {
            (Some(_), _) => self.cast(place, "CAST(? AS TEXT)"),
            (_, ColumnKind::Decimal { scale: Some(scale) }) => format!("CAST(? AS DECIMAL(65,{scale}))"),
            _ => self.placeholder(place).to_owned(),
        }
    }

    /// MySQL would take a bare parameter `'2'` for an ENUM's second label, even where `2` is a label itself.
    pub(super) fn placeholder(&self, place: usize) -> &'static str {
        if self.fitters[place].has_labels() { "CONCAT(?)" } else { "?" }
    }

    /// From `text` to the column's type, in a database that wants that.
    pub(super) fn cast(&self, place: usize, text: &str) -> String {
        let types =
            self.columns[place].casts.iter().flat_map(|casts| casts.exact.iter().chain([&casts.bare]));
        types.fold(text.to_owned(), |value, kind| format!("CAST({value} AS {kind})"))
    }

    /// A column to read a key from: with no padding, and as text if keylane doesn't know its type.
    fn readable(&self, place: usize) -> String {
        match (self.dialect, self.columns[place].kind) {
            (Dialect::Postgres, ColumnKind::Text) if !self.columns[place].ignores_padding => {
                format!("CAST({} AS TEXT) AS keylane_{place}", self.name(place))
            }
            (Dialect::Postgres, ColumnKind::Text | ColumnKind::Other) => {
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
    async fn prepare(
        &mut self,
        rows: Vec<Row>,
        key: &[usize],
        privileges: &[Privilege],
    ) -> DbResult<Vec<Row>> {
        if rows.is_empty() {
            self.connection.require(privileges, &self.name).await?;
        }
        self.choose_spellings(key, &rows);
        let fit = |(place, (value, fitter)): (usize, (Value, &Fitter<'_>))| {
            if key.contains(&place) { fitter.fit_key(value) } else { fitter.fit(value) }
        };
        let fit_row = |row: Row| {
            if row.len() != self.columns.len() {
                let (values, columns) = (row.len(), self.columns.len());
                return Err(Kind::Setup
                    .error(format!("a row for {} has {values} values for {columns} columns", self.name)));
            }
            let fitted = row.into_iter().zip(&self.fitters).enumerate().map(fit);
            fitted.collect::<Result<Row, _>>().map_err(|why| Kind::Data.error(why))
        };
        let rows = rows.into_iter().map(fit_row).collect::<DbResult<Vec<Row>>>()?;
        self.refuse_rounding(&rows).await?;
        Ok(rows)
    }

    fn on_target(&self, write: impl FnOnce(&dyn Statements) -> Template) -> Template {
        Template { is_on_target: true, ..self.written(write) }
    }

    fn written<T>(&self, write: impl FnOnce(&dyn Statements) -> T) -> T {
        match self.dialect {
            Dialect::Postgres => write(&Arrays(self)),
            Dialect::Mysql | Dialect::Sqlite => write(&Clauses(self)),
        }
    }

    async fn run(&mut self, write: impl FnOnce(&dyn Statements) -> Template, rows: Vec<Row>) -> DbResult<()> {
        let template = self.on_target(write);
        let suspects = suspects(&rows);
        match self.connection.for_rows(&template, rows).await {
            Ok(_) => Ok(()),
            Err(error) => Err(self.blame(error, suspects).await),
        }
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
