//! A target's statements on MySQL and SQLite, with a clause for each row.

use super::write::{Statements, Target, join};
use crate::dialect::Dialect;
use crate::statement::{Clause, Template};

pub(super) struct Clauses<'a, 'b>(pub &'a Target<'b>);

impl Statements for Clauses<'_, '_> {
    fn inserting(&self) -> Template {
        let Target { table, columns, .. } = self.0;
        Template::values(&format!("INSERT INTO {table} ({})", self.0.names(0..columns.len())), columns.len())
    }

    /// Another unique index would make MySQL update whichever row was in the way. It assigns from left
    /// to right, and later conditions see the new values. With the version last, and its least
    /// significant part first, every condition still has the same answer.
    fn inserting_or_updating(&self, key: &[usize], version: &[usize]) -> Option<Template> {
        let Self(target) = self;
        let newer = target
            .not_older(version, |place| [format!("VALUES({})", target.name(place)), target.name(place)]);
        let others = (0..target.columns.len()).filter(|place| !version.contains(place));
        let changing: Vec<usize> =
            others.chain(version.iter().rev().copied()).filter(|place| !key.contains(place)).collect();
        let assignments = match changing.as_slice() {
            [] => format!("{0} = {0}", target.name(0)),
            _ => join(&changing, ", ", |&place| {
                format!("{0} = IF({newer}, VALUES({0}), {0})", target.name(place))
            }),
        };
        (target.dialect == Dialect::Mysql && target.shape.unique.len() == 1)
            .then(|| self.inserting().tail(format!(" ON DUPLICATE KEY UPDATE {assignments}")))
    }

    fn locking(&self, key: &[usize]) -> Template {
        let found = Clause { places: (0..key.len()).collect(), ..self.matches(key, &[]) };
        Template::default()
            .section("SELECT CASE", when(&found, "CAST(? AS SIGNED)", key.len()), "")
            .section(format!(" END FROM {} WHERE ", self.0.table), found, " OR ")
            .tail(format!(" {}", self.0.dialect.for_update()))
    }

    /// A join with a list of the rows would be shorter, but values that pass through a temporary table
    /// change their collation, and MariaDB silently truncates them on the way out.
    fn updating(&self, key: &[usize], version: &[usize]) -> Template {
        let (mut template, mut before) = (Template::default(), format!("UPDATE {} SET", self.0.table));
        for place in (0..self.0.columns.len()).filter(|place| !key.contains(place)) {
            let head = format!("{before} {} = CASE", self.0.name(place));
            template = template.section(head, when(&self.matches(key, &[]), "?", place), "");
            before = " END,".to_owned();
        }
        template.section(" END WHERE ", self.matches(key, version), " OR ")
    }

    fn deleting(&self, key: &[usize], version: &[usize]) -> Template {
        Template::default().section(
            format!("DELETE FROM {} WHERE ", self.0.table),
            self.matches(key, version),
            " OR ",
        )
    }
}

impl Clauses<'_, '_> {
    /// Whether the table's row has a given row's key, and no higher version.
    fn matches(&self, key: &[usize], version: &[usize]) -> Clause {
        let operands = |place| [self.0.parameter(place), self.0.name(place)];
        let places = key.iter().copied().chain(version.iter().flat_map(|&place| [place; 2])).collect();
        Clause { sql: self.0.matches(key, version, operands), places }
    }
}

/// A branch of a CASE, whose `result` takes the value at `place`.
fn when(condition: &Clause, result: &str, place: usize) -> Clause {
    let places = condition.places.iter().copied().chain([place]).collect();
    Clause { sql: format!(" WHEN {} THEN {result}", condition.sql), places }
}
