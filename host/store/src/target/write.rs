//! Multi-row insert, upsert and delete.

use std::collections::HashSet;

use keylane_core::sql::{Column, ColumnKind, Row, Table, Value};

use super::convert::fit;
use crate::Connection;
use crate::cells::Cells;
use crate::driver::{Dialect, TableName, quoted};
use crate::error::{DbResult, Kind};
use crate::statement::{Clause, Template};

/// Some columns of a table. A place is an index into them, and into each row of values.
pub(crate) struct Target<'a> {
    connection: &'a mut Connection,
    dialect: Dialect,
    table: String,
    shape: &'a Table,
    columns: Vec<&'a Column>,
}

impl<'a> Target<'a> {
    pub fn new(
        connection: &'a mut Connection,
        table: &str,
        shape: &'a Table,
        names: &[String],
    ) -> DbResult<Self> {
        let table = TableName::new(table).quoted();
        let find = |name: &String| {
            let column = shape.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name));
            column.ok_or_else(|| Kind::Setup.error(format!("{table} has no column {}", quoted(name))))
        };
        let columns: Vec<_> = names.iter().map(find).collect::<DbResult<_>>()?;
        if columns.is_empty() {
            return Err(Kind::Setup.error(format!("a write to {table} names no column")));
        }
        Ok(Self { dialect: connection.dialect(), connection, table, shape, columns })
    }

    pub async fn insert(mut self, rows: Vec<Row>) -> DbResult<()> {
        let rows = self.fit(rows)?;
        self.run(self.inserting(), rows).await
    }

    pub async fn upsert(mut self, key: &[String], version: &[String], rows: Vec<Row>) -> DbResult<()> {
        let (key, version) = (self.places(key)?, self.places(version)?);
        self.require_unique(&key)?;
        let rows = self.fit(rows)?;
        if rows.iter().any(|row| key.iter().any(|&place| row[place] == Value::Null)) {
            return Err(Kind::Data.error(format!("a row for {} has NULL in its key", self.table)));
        }
        if self.dialect == Dialect::Mysql && self.insert_fails_only_on_the_key() {
            return self.run(self.inserting_or_updating(&key, &version), rows).await;
        }

        let existing = self.lock_existing(&key, &rows).await?;
        let (mut old, mut new) = (Vec::new(), Vec::new());
        for (number, row) in rows.into_iter().enumerate() {
            if existing.contains(&number) { old.push(row) } else { new.push(row) }
        }
        // Updates go first, since one may free a unique value that a new row takes.
        if key.len() < self.columns.len() {
            self.run(self.updating(&key, &version), old).await?;
        }
        self.run(self.inserting(), new).await
    }

    /// The first `key_length` columns are the key, and the rest the version.
    pub async fn delete(mut self, key_length: usize, rows: Vec<Row>) -> DbResult<()> {
        if key_length == 0 {
            return Err(Kind::Setup.error(format!("a delete from {} names no key", self.table)));
        }
        let places: Vec<usize> = (0..self.columns.len()).collect();
        let (key, version) = places.split_at(key_length);
        let head = format!("DELETE FROM {} WHERE ", self.table);
        let template = Template::default().section(head, self.matches(key, version), " OR ");
        let rows = self.fit(rows)?;
        self.run(template, rows).await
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
                format!("({0} >= {1} AND ({0} > {1} OR {rest}))", self.name(place), self.given(place))
            }));
            for (text, column) in cursor.iter().zip(&self.columns) {
                let value =
                    fit(text.as_str().into(), column, self.dialect).map_err(|why| Kind::Data.error(why))?;
                parameters.extend([value.clone(), value]);
            }
        }
        let [names, sorted] = [&all[..], order].map(|places| join(places, ", ", |&place| self.name(place)));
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
            cursor.ok_or_else(|| {
                Kind::Data.error(format!("{} has a key that is not UTF-8 text", self.table))
            })?,
        ))
    }

    /// MySQL's upsert first tries the insert. If any other rule objects, it fails although the row
    /// exists or, for another unique index, it updates whichever row was in the way.
    fn insert_fails_only_on_the_key(&self) -> bool {
        let mut required = self.shape.columns.iter().filter(|column| column.required);
        self.shape.unique.len() == 1
            && !self.shape.has_other_rules
            && required.all(|column| self.columns.contains(&column))
    }

    fn inserting(&self) -> Template {
        let names = join(&self.columns, ", ", |column| quoted(&column.name));
        Template::values(&format!("INSERT INTO {} ({names})", self.table), self.columns.len())
    }

    /// MySQL assigns from left to right, and later conditions see the new values. With the version
    /// last, and its least significant part first, every condition still has the same answer.
    fn inserting_or_updating(&self, key: &[usize], version: &[usize]) -> Template {
        let newer = self.not_older(version, |place| format!("VALUES({})", self.name(place)));
        let others = (0..self.columns.len()).filter(|place| !version.contains(place));
        let changing: Vec<usize> =
            others.chain(version.iter().rev().copied()).filter(|place| !key.contains(place)).collect();
        let assignments = match changing.as_slice() {
            [] => format!("{0} = {0}", self.name(0)),
            _ => join(&changing, ", ", |&place| {
                format!("{0} = IF({newer}, VALUES({0}), {0})", self.name(place))
            }),
        };
        self.inserting().tail(format!(" ON DUPLICATE KEY UPDATE {assignments}"))
    }

    /// The numbers of the rows whose keys the table has, by the database's own idea of equal. Of two
    /// rows that are equal only by that idea, the second seems new and fails, which splits the batch.
    async fn lock_existing(&mut self, key: &[usize], rows: &[Row]) -> DbResult<HashSet<usize>> {
        let found = Clause { places: (0..key.len()).collect(), ..self.matches(key, &[]) };
        let template = Template::default()
            .section("SELECT CASE", when(&found, "CAST(? AS SIGNED)", key.len()), "")
            .section(format!(" END FROM {} WHERE ", self.table), found, " OR ")
            .tail(self.dialect.mysql_only(" FOR UPDATE"));
        let numbered = |(number, row): (i64, &Row)| {
            key.iter().map(|&place| row[place].clone()).chain([number.into()]).collect()
        };
        let numbers =
            self.connection.for_target_rows(&template, (0..).zip(rows).map(numbered).collect()).await?;
        numbers.into_iter().map(|number| Cells::new(number).integer()).collect()
    }

    /// A join with a list of the rows would be shorter, but values that pass through a temporary table
    /// change their collation, and MariaDB silently truncates them on the way out.
    fn updating(&self, key: &[usize], version: &[usize]) -> Template {
        let (mut template, mut before) = (Template::default(), format!("UPDATE {} SET", self.table));
        for place in (0..self.columns.len()).filter(|place| !key.contains(place)) {
            template = template.section(
                format!("{before} {} = CASE", self.name(place)),
                when(&self.matches(key, &[]), "?", place),
                "",
            );
            before = " END,".to_owned();
        }
        template.section(" END WHERE ", self.matches(key, version), " OR ")
    }

    /// Whether the table's row has a given row's key, and no higher version.
    fn matches(&self, key: &[usize], version: &[usize]) -> Clause {
        let given = |place| self.given(place);
        let conditions = key.iter().map(|&place| format!("{} = {}", self.name(place), given(place)));
        let conditions = conditions.chain((!version.is_empty()).then(|| self.not_older(version, given)));
        let places = key.iter().copied().chain(version.iter().flat_map(|&place| [place; 2])).collect();
        Clause { sql: format!("({})", join(conditions, " AND ", |condition| condition)), places }
    }

    /// A parameter to compare a column with. A decimal travels as text, and text would be compared as a float.
    fn given(&self, place: usize) -> String {
        match self.columns[place].kind {
            ColumnKind::Decimal { scale: Some(scale) } => format!("CAST(? AS DECIMAL(65,{scale}))"),
            _ => "?".to_owned(),
        }
    }

    /// Compares versions as tuples, using each `new` part twice. NULL is lowest, and text compares as
    /// bytes, as in the guard.
    fn not_older(&self, version: &[usize], new: impl Fn(usize) -> String) -> String {
        version.iter().rev().fold("TRUE".to_owned(), |rest, &place| {
            let [new, old] = [new(place), self.name(place)].map(|operand| {
                match (self.columns[place].kind, self.dialect) {
                    (ColumnKind::Text, Dialect::Mysql) => {
                        format!("CAST(CONVERT({operand} USING utf8mb4) AS BINARY)")
                    }
                    (ColumnKind::Text, Dialect::Sqlite) => format!("CAST({operand} AS BLOB)"),
                    _ => operand,
                }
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
        let names = join(key, ", ", |&place| self.name(place));
        Err(Kind::Setup.error(format!(
            "an upsert needs a unique index on exactly ({names}), and {} has none",
            self.table
        )))
    }

    fn places(&self, names: &[String]) -> DbResult<Vec<usize>> {
        let place = |name: &String| {
            let place = self.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name));
            place.ok_or_else(|| {
                Kind::Setup.error(format!("{} is not among the upsert's columns", quoted(name)))
            })
        };
        names.iter().map(place).collect()
    }

    fn name(&self, place: usize) -> String {
        quoted(&self.columns[place].name)
    }

    fn fit(&self, rows: Vec<Row>) -> DbResult<Vec<Row>> {
        let fit_row = |row: Row| {
            if row.len() != self.columns.len() {
                let (values, columns) = (row.len(), self.columns.len());
                return Err(Kind::Setup
                    .error(format!("a row for {} has {values} values for {columns} columns", self.table)));
            }
            let fitted =
                row.into_iter().zip(&self.columns).map(|(value, column)| fit(value, column, self.dialect));
            fitted.collect::<Result<Row, _>>().map_err(|why| Kind::Data.error(why))
        };
        rows.into_iter().map(fit_row).collect()
    }

    async fn run(&mut self, template: Template, rows: Vec<Row>) -> DbResult<()> {
        self.connection.for_target_rows(&template, rows).await.map(drop)
    }
}

/// A branch of a CASE, whose `result` takes the value at `place`.
fn when(condition: &Clause, result: &str, place: usize) -> Clause {
    let places = condition.places.iter().copied().chain([place]).collect();
    Clause { sql: format!(" WHEN {} THEN {result}", condition.sql), places }
}

fn join<T>(items: impl IntoIterator<Item = T>, separator: &str, show: impl FnMut(T) -> String) -> String {
    items.into_iter().map(show).collect::<Vec<_>>().join(separator)
}
