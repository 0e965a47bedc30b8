//! A statement over many rows as one short text, with an array for each column. It is prepared once,
//! however many rows each batch has.

use keylane_core::sql::{Row, Value};

use super::values::Parameter;
use crate::statement::{Form, PieceLimits, Section, Template};

const MAX_ROWS: usize = 4_096;

/// `None` if it has to repeat its clauses.
fn only_section(template: &Template) -> Option<&Section> {
    let [section] = template.sections.as_slice() else { return None };
    (template.form != Form::Clauses || is_query(section)).then_some(section)
}

fn is_query(section: &Section) -> bool {
    section.head.starts_with("SELECT") || section.clause.sql.starts_with("(SELECT")
}

pub(super) fn limits(template: &Template) -> PieceLimits {
    match template.form == Form::Arrays || only_section(template).is_some() {
        true => PieceLimits { rows: MAX_ROWS, parameters: usize::MAX, ..template.limits() },
        false => template.limits(),
    }
}

pub(super) fn render(template: &Template, rows: Vec<Row>) -> (String, Vec<Parameter>) {
    let (tail, leading) = (&template.tail, template.leading.iter().cloned().map(Parameter::one));
    if template.form == Form::Arrays {
        return (tail.clone(), columns(rows).map(Parameter::texts).collect());
    }
    let Some(section @ Section { head, clause, .. }) = only_section(template) else {
        let (sql, parameters) = template.render(rows);
        return (sql, parameters.into_iter().map(Parameter::one).collect());
    };
    let arrays: Vec<Option<Parameter>> = columns(rows).map(Parameter::array).collect();
    // A column of NULLs has no type, and a bare NULL takes whichever is wanted.
    let unnested: Vec<&str> =
        arrays.iter().map(|array| if array.is_some() { "unnest(?)" } else { "NULL" }).collect();
    let (unnested, names) = (unnested.join(", "), (0..arrays.len()).map(|place| format!("c{place}")));
    let arrays = arrays.into_iter().flatten();

    if is_query(section) {
        // Each row is looked up on its own and in order, whatever the statistics say. OFFSET keeps it from becoming a join.
        let one = names
            .clone()
            .fold(clause.sql.clone(), |sql, name| sql.replacen('?', &format!("given.{name}"), 1));
        let sql = format!(
            "SELECT found.* FROM (SELECT {unnested}) AS given({}), LATERAL ({head}{one}{tail} OFFSET 0) AS found",
            names.collect::<Vec<_>>().join(", ")
        );
        return (sql, arrays.chain(leading).collect());
    }
    let sql = match template.form {
        Form::List => format!("{}= ANY(?{tail}", head.trim_end_matches("IN (")),
        _ => format!("{}SELECT {unnested}{tail}", head.trim_end_matches("VALUES ")),
    };
    (sql, leading.chain(arrays).collect())
}

fn columns(rows: Vec<Row>) -> impl Iterator<Item = Vec<Value>> {
    let width = rows.first().map_or(0, Vec::len);
    let mut columns: Vec<Vec<Value>> = (0..width).map(|_| Vec::with_capacity(rows.len())).collect();
    for row in rows {
        columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
    }
    columns.into_iter()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_does_not_grow_with_the_rows() {
        let sql = |template: Template, row: Row| render(&template, vec![row; 3]).0;
        assert_eq!(
            sql(Template::values("INSERT INTO t", 2), vec![1.into(), Value::Null]),
            "INSERT INTO t SELECT unnest(?), NULL"
        );
        assert_eq!(
            sql(Template::list("DELETE FROM t WHERE a IN ("), vec![1.into()]),
            "DELETE FROM t WHERE a = ANY(?)"
        );
        assert_eq!(
            sql(
                Template::new("SELECT a FROM t WHERE ", "(a = ? AND b = ?)", " OR "),
                vec![1.into(), 2.into()]
            ),
            "SELECT found.* FROM (SELECT unnest(?), unnest(?)) AS given(c0, c1), \
             LATERAL (SELECT a FROM t WHERE (a = given.c0 AND b = given.c1) OFFSET 0) AS found"
        );
    }
}
