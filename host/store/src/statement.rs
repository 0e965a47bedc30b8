//! Statements over any number of rows, cut into pieces that a database takes.

use keylane_core::sql::{Row, Value};

/// Both ends keep a description of every parameter of a prepared statement, so pieces stay well
/// under the protocol's 65,535. A longer list of keys would also make MySQL scan and lock past them.
const MAX_PARAMETERS: usize = 8_192;
const MAX_ROWS: usize = 512;
const PREFERRED_BYTES: usize = 4 << 20;

/// Each row is compared with every other in a CASE, so the cost grows with the square of this.
const MAX_ROWS_IN_CASES: usize = 128;

/// SQL that stands once for each row.
#[derive(Clone, Default)]
pub(crate) struct Clause {
    pub sql: String,
    /// Which of the row's values each `?` takes. If there are none, they take all in order.
    pub places: Vec<usize>,
}

/// `head`, and then the clause for each row, with `separator` between them.
pub(crate) struct Section {
    pub head: String,
    pub clause: Clause,
    separator: &'static str,
}

/// What a template is, for a database that has a better way than repeating its clause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Form {
    #[default]
    Clauses,
    List,
    Values,
    /// Whole, with an array of text for each of the rows' columns. Only PostgreSQL takes it.
    Arrays,
}

/// The most that one statement takes. A row that is past them is a piece of its own.
#[derive(Clone, Copy)]
pub(crate) struct PieceLimits {
    pub rows: usize,
    pub parameters: usize,
    pub bytes: usize,
}

/// It must do the same however its rows are cut into pieces.
#[derive(Default)]
pub(crate) struct Template {
    pub form: Form,
    /// Whether it is on a plugin's table. The values in keylane's own are only integers, bytes and text.
    pub is_on_target: bool,
    /// The parameters in the first head.
    pub leading: Row,
    pub sections: Vec<Section>,
    pub tail: String,
}

impl Template {
    /// For a `row` that takes a whole row's values in order.
    pub fn new(head: impl Into<String>, row: impl Into<String>, separator: &'static str) -> Self {
        Self::default().section(head, Clause { sql: row.into(), places: Vec::new() }, separator)
    }

    /// For a `head` that ends in `IN (`, and rows of one value.
    pub fn list(head: impl Into<String>) -> Self {
        Self { form: Form::List, ..Self::new(head, "?", ",").tail(")") }
    }

    /// `head VALUES (?, ?), (?, ?)`, for rows of `width` values.
    pub fn values(head: &str, width: usize) -> Self {
        let row = format!("({})", vec!["?"; width].join(","));
        Self { form: Form::Values, ..Self::new(format!("{head} VALUES "), row, ",") }
    }

    pub fn arrays(sql: String) -> Self {
        Self { form: Form::Arrays, ..Self::default().tail(sql) }
    }

    pub fn section(mut self, head: impl Into<String>, clause: Clause, separator: &'static str) -> Self {
        self.sections.push(Section { head: head.into(), clause, separator });
        self
    }

    pub fn leading(self, leading: Row) -> Self {
        Self { leading, ..self }
    }

    /// Adds to its end.
    pub fn tail(mut self, more: impl AsRef<str>) -> Self {
        self.tail += more.as_ref();
        self
    }

    /// For a statement that repeats its clauses.
    pub fn limits(&self) -> PieceLimits {
        let rows = if self.sections.len() > 1 { MAX_ROWS_IN_CASES } else { MAX_ROWS };
        PieceLimits { rows, parameters: MAX_PARAMETERS, bytes: PREFERRED_BYTES }
    }

    /// The rows of each piece, as the parameters that they give.
    pub fn pieces(&self, rows: Vec<Row>, limits: PieceLimits) -> impl Iterator<Item = Vec<Row>> {
        let mut rows = rows.into_iter().map(|row| self.pick(row)).peekable();
        std::iter::from_fn(move || {
            let (mut piece, mut parameters, mut bytes) = (Vec::new(), 0, 0);
            while let Some(row) = rows.next_if(|row| {
                (parameters, bytes) = (parameters + row.len(), bytes + size(row));
                let fits = parameters <= limits.parameters && bytes <= limits.bytes;
                piece.is_empty() || (fits && piece.len() < limits.rows)
            }) {
                piece.push(row);
            }
            (!piece.is_empty()).then_some(piece)
        })
    }

    /// A row's parameters, section after section.
    fn pick(&self, row: Row) -> Row {
        let places = self.sections.iter().flat_map(|section| &section.clause.places);
        Some(places.map(|&place| row[place].clone()).collect::<Row>())
            .filter(|picked| !picked.is_empty())
            .unwrap_or(row)
    }

    /// A piece's text and parameters.
    pub fn render(&self, piece: Vec<Row>) -> (String, Row) {
        let mut rows: Vec<_> = piece.into_iter().map(Row::into_iter).collect();
        let (mut sql, mut parameters) = (String::new(), self.leading.clone());
        for Section { head, clause, separator } in &self.sections {
            sql.extend([head, &vec![clause.sql.as_str(); rows.len()].join(separator)].map(String::as_str));
            let count = if clause.places.is_empty() { usize::MAX } else { clause.places.len() };
            rows.iter_mut().for_each(|row| parameters.extend(row.take(count)));
        }
        (sql + &self.tail, parameters)
    }
}

/// At least what a row takes on the wire, and about what it takes in memory.
pub(crate) fn size(row: &[Value]) -> usize {
    let heap = |value: &Value| match value {
        Value::Bytes(bytes) => bytes.len(),
        other => other.as_text().map_or(0, str::len),
    };
    row.iter().map(|value| size_of::<Value>() + heap(value)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(rows: usize, width: usize, bytes: usize) -> Vec<usize> {
        let rows = vec![vec![Value::Bytes(vec![0; bytes]); width]; rows];
        let template = Template::values("INSERT INTO t", width);
        let count = |piece| {
            let (sql, parameters) = template.render(piece);
            assert_eq!(sql.matches('?').count(), parameters.len());
            parameters.len() / width
        };
        template.pieces(rows, PieceLimits { bytes: 1 << 20, ..template.limits() }).map(count).collect()
    }

    #[test]
    fn pieces_respect_every_limit_and_lose_no_row() {
        assert_eq!(counts(0, 1, 1), [0; 0]);
        assert_eq!(counts(1_030, 2, 1), [512, 512, 6]);
        assert_eq!(counts(300, 40, 1), [204, 96]);
        assert_eq!(counts(5, 1, 400_000), [2, 2, 1]);
        assert_eq!(counts(2, 1, 2_000_000), [1, 1]);
    }
}
