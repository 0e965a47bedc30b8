//! The setting `table`, in which a selector in braces stands for a part of the name: `replica_{source.table}`.

use std::collections::HashMap;

use keylane_parts::key;
use keylane_sdk::{Contract, Failure, Record, Value, rows};
use keylane_syntax::selector::Selector;

/// This is longer than any database allows.
const MAX_NAME_BYTES: usize = 256;

/// The setting `table_case`, for the parts of the name that come from a record.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Case {
    #[default]
    Keep,
    Lower,
    Upper,
}

/// For each name as records spell it, the other spelling that its table belongs to, if there is one.
pub type Claims = HashMap<String, Option<String>>;

#[derive(Default)]
pub struct Routing {
    pub case: Case,
    /// The text before, between and after the selectors.
    pieces: Vec<String>,
    selectors: Vec<String>,
    /// The index of the first selector's result in a record's `selected`.
    start: usize,
}

impl Routing {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        if text.contains('*') {
            return Err(
                "must name one table, or have a selector in braces, as in \"replica_{source.table}\"",
            );
        }
        let mut parts = text.split('{');
        let mut pieces = vec![parts.next().unwrap_or_default().to_owned()];
        let mut selectors = Vec::new();
        for part in parts {
            let (selector, after) = part.split_once('}').ok_or("has a `{` with no `}`")?;
            selectors.push(selector.trim().to_owned());
            pieces.push(after.to_owned());
        }
        Ok(Self { pieces, selectors, ..Self::default() })
    }

    /// Adds the possible tables to the contract's needs, and the selectors to its `select`. Also adds the selectors to
    /// the key, so that rows of two tables never have the same key.
    pub fn declare(&mut self, contract: &mut Contract) {
        key::add_in_front(contract, &self.selectors);
        self.start = contract.select.len();
        contract.select.extend(self.selectors.iter().cloned());
        contract.needs.tables.push(self.pieces.join("*"));
    }

    /// The table, if it is the same for every record.
    pub fn fixed(&self) -> Option<&str> {
        self.pieces.first().filter(|_| self.selectors.is_empty()).map(String::as_str)
    }

    pub fn reads(&self, selector: &Selector) -> bool {
        key::contains(&self.selectors, selector)
    }

    pub fn table_of(&self, record: &Record) -> Result<String, Failure> {
        self.name_in(self.case, record)
    }

    /// Refuses a record if its table already has the rows of a source whose name differs only in letter case. The guard
    /// keeps the keys of the two apart, so nothing would order their writes to one row.
    pub fn claim(&self, table: &str, record: &Record, claims: &mut Claims) -> Result<(), Failure> {
        if self.case == Case::Keep {
            return Ok(());
        }
        let spelling = self.name_in(Case::Keep, record)?;
        if !claims.contains_key(&spelling) {
            claims.insert(spelling.clone(), rows::claim_table(table, &spelling)?);
        }
        match &claims[&spelling] {
            None => Ok(()),
            Some(other) => Err(format!(
                "`table_case` would put the rows of {spelling:?} in `{table}`, which has those of {other:?}. Use a `route` \
                 step to give them the same name if they are one table, or another name if they are not. Then \
                 run `guard reset`, start the pipeline, and run `held retry`"
            )
            .into()),
        }
    }

    fn name_in(&self, case: Case, record: &Record) -> Result<String, Failure> {
        let mut name = self.pieces[0].clone();
        for ((selector, found), piece) in
            self.selectors.iter().zip(&record.selected[self.start..]).zip(&self.pieces[1..])
        {
            let part = match found {
                // Kafka Connect does the same. Kafka doesn't allow two topics that differ only in `.` and `_`.
                Some(Value::Text(topic)) if selector.eq_ignore_ascii_case("topic") => topic.replace('.', "_"),
                Some(Value::Text(text)) => text.clone(),
                Some(Value::Integer(number)) => number.to_string(),
                _ => String::new(),
            };
            // A dot would name another schema, and quotes would give one table two names.
            let is_forbidden = |c: char| matches!(c, '.' | '"' | '`') || c.is_control() || c > '\u{ffff}';
            if part.is_empty()
                || part.len() > MAX_NAME_BYTES
                || part.contains(is_forbidden)
                || part.trim() != part
            {
                let shown: String = part.chars().take(60).collect();
                return Err(
                    format!("`{selector}` is {shown:?}, which can't be part of a table's name").into()
                );
            }
            let part = match case {
                Case::Keep => part,
                Case::Lower => part.to_lowercase(),
                Case::Upper => part.to_uppercase(),
            };
            name.extend([part.as_str(), piece]);
        }
        Ok(name)
    }
}
