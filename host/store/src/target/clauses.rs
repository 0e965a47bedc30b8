//! A target's statements on MySQL and SQLite, with a clause for each row.

use super::write::{Statements, Target, join};
use crate::dialect::Dialect;
use crate::statement::{Clause, Template};

pub(super) struct Clauses<'a, 'b>(pub &'a Target<'b>);

impl Statements for Clauses<'_, '_> {
    fn inserting(&self) -> Template {
        let Self(target) = self;
        let all = 0..target.columns.len();
        let row = join(all.clone(), ",", |place| target.placeholder(place).to_owned());
        Template::new(
            format!("INSERT INTO {} ({}) VALUES ", target.table, target.names(all)),
            format!("({row})"),
            ",",
        )
    }

    /// Another unique index would make MySQL update whichever row was in the way. It assigns from left
    /// to right, and later conditions see the new values. With the version last, and its least
    /// significant part first, every condition still has the same answer. For a row whose key is spelled
    /// otherwise it has no way to raise an error, but to assign a NULL that the column refuses.
    fn inserting_or_updating(&self, key: &[usize], version: &[usize]) -> Option<Template> {
        let Self(target) = self;
        let operands = |place| [format!("VALUES({})", target.name(place)), target.name(place)];
        let newer = target.not_older(version, operands);
        let spelled = target.spelled(key);
        let others = (0..target.columns.len()).filter(|place| !version.contains(place));
        let changing: Vec<usize> =
            others.chain(version.iter().rev().copied()).filter(|place| !key.contains(place)).collect();
        let checks = spelled.iter().map(|&place| {
            format!(
                "{0} = IF({1}, {0}, NULL)",
                target.name(place),
                target.same_spelling(place, operands(place))
            )
        });
        let changes =
            changing.iter().map(|&place| format!("{0} = IF({newer}, VALUES({0}), {0})", target.name(place)));
        let assignments = match join(checks.chain(changes), ", ", |assignment| assignment) {
            none if none.is_empty() => format!("{0} = {0}", target.name(0)),
            assignments => assignments,
        };
        let can_check = spelled.iter().all(|&place| !target.columns[place].nullable);
        (target.dialect == Dialect::Mysql && target.shape.unique.len() == 1 && can_check)
            .then(|| self.inserting().tail(format!(" ON DUPLICATE KEY UPDATE {assignments}")))
    }

    fn locking(&self, key: &[usize]) -> Template {
        let mut found = self.matches(key, &[]);
        // These rows have only the key's values.
        found
            .places
            .iter_mut()
            .for_each(|place| *place = key.iter().take_while(|part| *part != place).count());
        Template::default()
            .section("SELECT CASE", when(&found, "CAST(? AS SIGNED)", key.len()), "")
            .section(format!(" END FROM {} WHERE ", self.0.table), found, " OR ")
            .tail(format!(" {}", self.0.dialect.for_update()))
    }

    /// A join with a list of the rows would be shorter, but values that pass through a temporary table
    /// change their collation, and MariaDB silently truncates them on the way out.
    fn updating(&self, key: &[usize], version: &[usize]) -> Template {
        let (mut template, mut before) = (Template::default(), format!("UPDATE {} SET", self.0.table));
        for place in self.0.changing(key) {
            let head = format!("{before} {} = CASE", self.0.name(place));
            template =
                template.section(head, when(&self.matches(key, &[]), self.0.placeholder(place), place), "");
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
        let places = key
            .iter()
            .copied()
            .chain(self.0.spelled(key))
            .chain(version.iter().flat_map(|&place| [place; 2]))
            .collect();
        Clause { sql: self.0.matches(key, version, operands), places }
    }
}

/// A branch of a CASE, whose `result` takes the value at `place`.
fn when(condition: &Clause, result: &str, place: usize) -> Clause {
    let places = condition.places.iter().copied().chain([place]).collect();
    Clause { sql: format!(" WHEN {} THEN {result}", condition.sql), places }
}
