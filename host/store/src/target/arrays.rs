//! A target's statements on PostgreSQL, with an array of text for each column.

use super::write::{Statements, Target, join};
use crate::statement::Template;

pub(super) struct Arrays<'a, 'b>(pub &'a Target<'b>);

impl Statements for Arrays<'_, '_> {
    fn inserting(&self) -> Template {
        let (table, all) = (&self.0.table, self.all());
        let (names, rows) = (self.0.names(all.iter().copied()), self.rows(&all));
        Template::arrays(format!(
            "INSERT INTO {table} AS target ({names}) OVERRIDING SYSTEM VALUE SELECT {rows}"
        ))
    }

    /// Only for whole rows. The defaults of the other columns would be computed and checked for every update.
    fn inserting_or_updating(&self, key: &[usize], version: &[usize]) -> Option<Template> {
        let is_plain = self.0.spelled(key).is_empty() && self.0.identities(key).is_empty();
        if !is_plain || self.0.columns.len() < self.0.shape.columns.len() {
            return None;
        }
        let operands = |place| self.operands("EXCLUDED", place);
        let action = match self.assignments(key, "EXCLUDED") {
            none if none.is_empty() => "NOTHING".to_owned(),
            assignments => format!("UPDATE SET {assignments} WHERE {}", self.0.not_older(version, operands)),
        };
        Some(
            self.inserting()
                .tail(format!(" ON CONFLICT ({}) DO {action}", self.0.names(key.iter().copied()))),
        )
    }

    fn locking(&self, key: &[usize]) -> Template {
        let (table, rows, matches) = (&self.0.table, self.rows(key), self.matches(key, &[]));
        Template::arrays(format!(
            "SELECT MIN(number) FROM (SELECT keylane_number, target.tableoid, target.ctid
                 FROM (SELECT {rows}, CAST(unnest(?) AS BIGINT) AS keylane_number) AS given, {table} AS target
                 WHERE {matches} FOR UPDATE OF target) AS found(number, owner, place) GROUP BY owner, place"
        ))
    }

    fn updating(&self, key: &[usize], version: &[usize]) -> Template {
        let (table, rows, matches) = (&self.0.table, self.rows(&self.all()), self.matches(key, version));
        let assignments = self.assignments(key, "given");
        Template::arrays(format!(
            "UPDATE {table} AS target SET {assignments} FROM (SELECT {rows}) AS given WHERE {matches}"
        ))
    }

    fn deleting(&self, key: &[usize], version: &[usize]) -> Template {
        let (table, rows, matches) = (&self.0.table, self.rows(&self.all()), self.matches(key, version));
        Template::arrays(format!(
            "DELETE FROM {table} AS target USING (SELECT {rows}) AS given WHERE {matches}"
        ))
    }
}

impl Arrays<'_, '_> {
    /// A row that [`Statements::updating`] would match, and that has another value at `place`.
    pub fn finding_other_value(&self, key: &[usize], version: &[usize], place: usize) -> Template {
        let (table, rows, matches) = (&self.0.table, self.rows(&self.all()), self.matches(key, version));
        let [new, old] = self.operands("given", place);
        Template::arrays(format!(
            "SELECT 1 FROM (SELECT {rows}) AS given, {table} AS target WHERE {matches} AND {old} IS DISTINCT FROM {new} LIMIT 1"
        ))
    }

    fn all(&self) -> Vec<usize> {
        (0..self.0.columns.len()).collect()
    }

    fn rows(&self, places: &[usize]) -> String {
        join(places, ", ", |&place| format!("{} AS {}", self.0.cast(place, "unnest(?)"), self.0.name(place)))
    }

    fn operands(&self, new: &str, place: usize) -> [String; 2] {
        [new, "target"].map(|table| format!("{table}.{}", self.0.name(place)))
    }

    fn assignments(&self, key: &[usize], new: &str) -> String {
        join(self.0.changing(key), ", ", |place| format!("{0} = {new}.{0}", self.0.name(place)))
    }

    fn matches(&self, key: &[usize], version: &[usize]) -> String {
        self.0.matches(key, version, |place| self.operands("given", place))
    }
}
