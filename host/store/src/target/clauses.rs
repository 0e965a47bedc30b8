//! The writes in standard SQL, with a clause for each row. A database's `TargetSql` may use them.

use keylane_core::sql::Column;

use super::columns::{Columns, join};
use crate::session::{BulkSql, Clause, Template};

pub(crate) struct Clauses<'a, 'b> {
    pub columns: &'a Columns<'b>,
    /// An expression with one `?`, for assigning a fitted value to a column.
    pub assignable_parameter: fn(&Column) -> &'static str,
}

impl Clauses<'_, '_> {
    pub fn insert(&self) -> Template {
        let all = self.columns.all();
        let values = join(&all, ",", |&index| self.assigned(index).to_owned());
        Template::on_target(format!(
            "INSERT INTO {} ({}) VALUES ",
            self.columns.table,
            self.columns.names(&all)
        ))
        .each_row(Clause { sql: format!("({values})"), indexes: Vec::new() }, ",")
    }

    /// The caller adds its locking clause. `number` is an expression that makes an integer of one `?`.
    pub fn select_existing(&self, key: &[usize], number: &str) -> Template {
        let has_key = among(key, self.matches(key, &[]));
        self.select_numbers(when(&has_key, number, key.len()), has_key)
    }

    /// `number` is as in [`select_existing`](Self::select_existing).
    pub fn select_newer(&self, key: &[usize], version: &[usize], number: &str) -> BulkSql {
        let given = Columns::key_and_version(key, version);
        let has_key = among(&given, self.matches(key, &[]));
        let is_writable = among(&given, self.matches(key, version));
        let is_newer = Clause {
            sql: format!("({} AND {} IS NOT TRUE)", has_key.sql, is_writable.sql),
            indexes: [has_key.indexes, is_writable.indexes].concat(),
        };
        self.select_numbers(when(&is_newer, number, given.len()), is_newer).into()
    }

    fn select_numbers(&self, number: Clause, condition: Clause) -> Template {
        Template::on_target("SELECT CASE")
            .each_row(number, "")
            .then(&format!(" END FROM {} WHERE ", self.columns.table))
            .each_row(condition, " OR ")
    }

    /// A join with a list of the rows would be shorter. But values that pass through a temporary table can change
    /// their collation, and some databases then truncate them without an error.
    pub fn update(&self, key: &[usize], version: &[usize]) -> BulkSql {
        let has_key = self.matches(key, &[]);
        let mut template = Template::on_target(format!("UPDATE {} SET", self.columns.table));
        let mut separator = "";
        for index in self.columns.assignable(key) {
            let name = &self.columns[index].name;
            template = template.then(&format!("{separator} {name} = CASE"));
            if self.columns.only_fills_nulls() {
                template = template.then(&format!(" WHEN {name} IS NOT NULL THEN {name}"));
            }
            template = template.each_row(when(&has_key, self.assigned(index), index), "").then(" END");
            separator = ",";
        }
        template.then(" WHERE ").each_row(self.matches(key, version), " OR ").into()
    }

    pub fn delete(&self, key: &[usize], version: &[usize]) -> BulkSql {
        Template::on_target(format!("DELETE FROM {} WHERE ", self.columns.table))
            .each_row(self.matches(key, version), " OR ")
            .into()
    }

    /// `number` is as in [`select_existing`](Self::select_existing).
    pub fn delete_in_order(&self, key: &[usize], version: &[usize], number: &str) -> BulkSql {
        Template::on_target(format!("DELETE FROM {} WHERE ", self.columns.table))
            .each_row(self.matches(key, version), " OR ")
            .then(" ORDER BY CASE")
            .each_row(when(&self.matches(key, &[]), number, self.columns.len()), "")
            .then(" END")
            .into()
    }

    fn assigned(&self, index: usize) -> &'static str {
        (self.assignable_parameter)(self.columns[index].column)
    }

    /// The condition that the table's row has a given row's key, and no higher version.
    fn matches(&self, key: &[usize], version: &[usize]) -> Clause {
        let columns = self.columns;
        let operands = |index: usize| {
            [columns.sql.comparable_parameter(columns[index].column), columns[index].name.clone()]
        };
        let mut indexes = key.to_vec();
        indexes.extend(columns.spelled(key));
        indexes.extend(version.iter().flat_map(|&index| [index; 2]));
        Clause { sql: columns.matches(key, version, operands), indexes }
    }
}

/// Adapts `clause` to rows that have values only for the `given` columns.
fn among(given: &[usize], mut clause: Clause) -> Clause {
    for index in &mut clause.indexes {
        *index = given.iter().take_while(|column| *column != index).count();
    }
    clause
}

/// A branch of a CASE, whose `result` takes the row's value at `index`.
fn when(condition: &Clause, result: &str, index: usize) -> Clause {
    let indexes = condition.indexes.iter().copied().chain([index]).collect();
    Clause { sql: format!(" WHEN {} THEN {result}", condition.sql), indexes }
}
