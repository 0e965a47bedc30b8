//! Statements for any number of rows, and how the rows are split into chunks that a database accepts.

use keylane_core::sql::{Row, Value};

/// Client and server both keep a description of each parameter of a prepared statement, so a chunk stays far below
/// the protocols' limit of 65,535.
const MAX_PARAMETERS: usize = 8_192;

/// With a longer list of keys, a database may scan the table and lock other keys' rows.
const MAX_REPEATED_ROWS: usize = 512;

/// A CASE compares each row with every other row, so its cost grows with the square of this number.
const MAX_ROWS_IN_CASES: usize = 128;

const MAX_ARRAY_ROWS: usize = 4_096;
const PREFERRED_BYTES: usize = 4 << 20;

/// A statement for many rows. Its effect must not depend on how the rows are split into chunks.
pub(crate) enum BulkSql {
    /// The text has a clause for each row.
    Repeated(Template),
    /// The text is fixed. Its parameters are the shared values, and then one array for each column of the rows.
    Arrays(String),
}

/// These constructors are for keylane's own tables. Statements on the user's tables start at [`Template::on_target`].
impl BulkSql {
    fn repeated(
        head: impl Into<String>,
        clause: impl Into<String>,
        separator: &'static str,
        tail: &str,
    ) -> Self {
        let clause = Clause { sql: clause.into(), indexes: Vec::new() };
        Template::on_own_table(head).each_row(clause, separator).then(tail).into()
    }

    /// `head (?,?,…) tail`, with one placeholder for each row.
    pub fn list(head: impl Into<String>, tail: &str) -> Self {
        Self::repeated(head.into() + " (", "?", ",", &format!(") {tail}"))
    }

    /// `head condition OR condition … tail`, with one `condition` for each row.
    pub fn any_of(head: impl Into<String>, condition: &str, tail: &str) -> Self {
        Self::repeated(head.into() + " ", condition, " OR ", &format!(" {tail}"))
    }

    /// `head (columns) VALUES (?,?,…),(?,?,…)`. The `columns` are separated by commas.
    pub fn values(head: &str, columns: &str) -> Self {
        let row = format!("({})", vec!["?"; columns.split(',').count()].join(","));
        Self::repeated(format!("{head} ({columns}) VALUES "), row, ",", "")
    }

    /// `query UNION ALL query …`, with one `query` for each row.
    pub fn union_all(query: String) -> Self {
        Self::repeated("", query, " UNION ALL ", "")
    }

    /// Splits `rows` into the rows of each statement. A row that exceeds a limit gets a statement of its own.
    pub(super) fn chunks(&self, rows: Vec<Row>, max_bytes: usize) -> impl Iterator<Item = Vec<Row>> {
        let max_bytes = max_bytes.min(PREFERRED_BYTES);
        let (max_rows, max_parameters) = match self {
            Self::Repeated(template) if template.sections.len() > 1 => (MAX_ROWS_IN_CASES, MAX_PARAMETERS),
            Self::Repeated(_) => (MAX_REPEATED_ROWS, MAX_PARAMETERS),
            Self::Arrays(_) => (MAX_ARRAY_ROWS, usize::MAX),
        };
        let parameters_of = move |row| match self {
            Self::Repeated(template) => template.parameters_of(row),
            Self::Arrays(_) => row,
        };
        let mut rows = rows.into_iter().map(parameters_of).peekable();
        std::iter::from_fn(move || {
            let mut chunk = Vec::new();
            let mut parameters = 0;
            let mut bytes = 0;
            while let Some(row) = rows.next_if(|row| {
                parameters += row.len();
                bytes += size(row);
                let fits = parameters <= max_parameters && bytes <= max_bytes && chunk.len() < max_rows;
                chunk.is_empty() || fits
            }) {
                chunk.push(row);
            }
            (!chunk.is_empty()).then_some(chunk)
        })
    }
}

impl From<Template> for BulkSql {
    fn from(template: Template) -> Self {
        Self::Repeated(template)
    }
}

/// SQL that is repeated for each row.
pub(crate) struct Clause {
    pub sql: String,
    /// For each `?`, the index of its value in the row. If empty, the clause takes the whole row in order.
    pub indexes: Vec<usize>,
}

struct Section {
    head: String,
    clause: Clause,
    separator: &'static str,
}

/// Fixed text, alternating with clauses that are repeated for each row.
pub(crate) struct Template {
    /// On keylane's own tables, every `?` is a placeholder, and values are only integers, bytes and text.
    pub is_on_own_table: bool,
    sections: Vec<Section>,
    tail: String,
}

impl Template {
    pub fn on_own_table(text: impl Into<String>) -> Self {
        Self { is_on_own_table: true, sections: Vec::new(), tail: text.into() }
    }

    pub fn on_target(text: impl Into<String>) -> Self {
        Self { is_on_own_table: false, ..Self::on_own_table(text) }
    }

    /// Appends `clause` once for each row.
    pub fn each_row(mut self, clause: Clause, separator: &'static str) -> Self {
        let head = std::mem::take(&mut self.tail);
        self.sections.push(Section { head, clause, separator });
        self
    }

    /// Appends fixed text.
    pub fn then(mut self, text: &str) -> Self {
        self.tail += text;
        self
    }

    /// The parameters that one row contributes, section by section.
    fn parameters_of(&self, row: Row) -> Row {
        let indexes = self.sections.iter().flat_map(|section| &section.clause.indexes);
        let picked: Row = indexes.map(|&index| row[index].clone()).collect();
        if picked.is_empty() { row } else { picked }
    }

    /// The text and the parameters for one chunk. The `shared` values fill the placeholders before the first clause,
    /// and then those after the last clause.
    pub fn render(&self, shared: &[Value], chunk: Vec<Row>) -> (String, Row) {
        let in_head = self.sections.first().map_or(0, |first| first.head.matches('?').count());
        let (leading, trailing) = shared.split_at(in_head.min(shared.len()));
        let mut rows: Vec<_> = chunk.into_iter().map(Row::into_iter).collect();
        let mut sql = String::new();
        let mut parameters = leading.to_vec();
        for Section { head, clause, separator } in &self.sections {
            sql += head;
            sql += &vec![clause.sql.as_str(); rows.len()].join(separator);
            let count = if clause.indexes.is_empty() { usize::MAX } else { clause.indexes.len() };
            rows.iter_mut().for_each(|row| parameters.extend(row.take(count)));
        }
        parameters.extend_from_slice(trailing);
        (sql + &self.tail, parameters)
    }
}

/// An upper bound on a row's size in a message to the server. It is also roughly the row's size in memory.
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

    fn render(sql: &BulkSql, shared: &[Value], rows: Vec<Row>) -> (String, Row) {
        let BulkSql::Repeated(template) = sql else { panic!("the statement has no template") };
        template.render(shared, rows)
    }

    fn chunk_lengths(rows: usize, width: usize, bytes: usize) -> Vec<usize> {
        let rows = vec![vec![Value::Bytes(vec![0; bytes]); width]; rows];
        let sql = BulkSql::values("INSERT INTO t", &vec!["c"; width].join(","));
        let length = |chunk| {
            let (text, parameters) = render(&sql, &[], chunk);
            assert_eq!(text.matches('?').count(), parameters.len());
            parameters.len() / width
        };
        sql.chunks(rows, 1 << 20).map(length).collect()
    }

    #[test]
    fn chunks_respect_every_limit_and_lose_no_row() {
        assert_eq!(chunk_lengths(0, 1, 1), [0; 0]);
        assert_eq!(chunk_lengths(1_030, 2, 1), [512, 512, 6]);
        assert_eq!(chunk_lengths(300, 40, 1), [204, 96]);
        assert_eq!(chunk_lengths(5, 1, 400_000), [2, 2, 1]);
        assert_eq!(chunk_lengths(2, 1, 2_000_000), [1, 1]);
    }

    #[test]
    fn arrays_take_more_rows_than_repeated_clauses() {
        let sql = BulkSql::Arrays(String::new());
        let chunks = sql.chunks(vec![vec![Value::Null; 3]; 5_000], usize::MAX);
        assert_eq!(chunks.map(|chunk| chunk.len()).collect::<Vec<_>>(), [4_096, 904]);
    }

    #[test]
    fn shared_values_go_before_and_after_the_rows() {
        let sql = BulkSql::list("SELECT a FROM t WHERE b = ? AND c IN", "LIMIT ?");
        let (text, parameters) = render(&sql, &[1.into(), 4.into()], vec![vec![2.into()], vec![3.into()]]);
        assert_eq!(text, "SELECT a FROM t WHERE b = ? AND c IN (?,?) LIMIT ?");
        assert_eq!(parameters, [1, 2, 3, 4].map(Value::Integer));
    }
}
