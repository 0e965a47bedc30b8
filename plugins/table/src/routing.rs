//! The setting `table`, in which a selector in braces stands for a part of the name: `replica_{source.table}`.

use keylane_sdk::{Contract, Failure, Record, Value};

use crate::selector::Selector;

/// Longer than any database takes.
const MAX_NAME_BYTES: usize = 256;

#[derive(Default)]
pub struct Routing {
    /// The text before, between and after the selectors.
    pieces: Vec<String>,
    selectors: Vec<String>,
    /// Where among a record's `selected` they start.
    start: usize,
}

impl Routing {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        if text.contains('*') {
            return Err("names one table, or has a selector in braces, as in \"replica_{source.table}\"");
        }
        let mut parts = text.split('{');
        let (mut pieces, mut selectors) = (vec![parts.next().unwrap_or_default().to_owned()], Vec::new());
        for part in parts {
            let (selector, after) = part.split_once('}').ok_or("has a `{` with no `}`")?;
            selectors.push(selector.trim().to_owned());
            pieces.push(after.to_owned());
        }
        Ok(Self { pieces, selectors, start: 0 })
    }

    /// Needs the tables that it can name, has its selectors evaluated, and puts them in the key, so
    /// that rows of two tables are never one key. `source.key` has its table in it already.
    pub fn declare(&mut self, contract: &mut Contract) {
        let has =
            |key: &[String], selector: &Selector| key.iter().any(|part| Selector::parse(part) == *selector);
        for text in self.selectors.iter().rev() {
            let selector = Selector::parse(text);
            let is_implied = selector.root == "source" && has(&contract.key, &Selector::primary_key());
            if !is_implied && !has(&contract.key, &selector) {
                contract.key.insert(0, text.clone());
            }
        }
        self.start = contract.select.len();
        contract.select.extend(self.selectors.iter().cloned());
        contract.needs.tables.push(self.pieces.join("*"));
    }

    /// The table, if it is the same for every record.
    pub fn fixed(&self) -> Option<&str> {
        self.pieces.first().filter(|_| self.selectors.is_empty()).map(String::as_str)
    }

    pub fn reads(&self, selector: &Selector) -> bool {
        self.selectors.iter().any(|text| Selector::parse(text) == *selector)
    }

    pub fn table_of(&self, record: &Record) -> Result<String, Failure> {
        let mut name = self.pieces[0].clone();
        for ((selector, found), piece) in
            self.selectors.iter().zip(&record.selected[self.start..]).zip(&self.pieces[1..])
        {
            let part = match found {
                // As in Kafka Connect. Kafka lets no two topics differ only in that.
                Some(Value::Text(topic)) if selector.eq_ignore_ascii_case("topic") => topic.replace('.', "_"),
                Some(Value::Text(text)) => text.clone(),
                Some(Value::Integer(number)) => number.to_string(),
                _ => String::new(),
            };
            // A dot would lead into another schema, and quotes would give one table two names.
            let is_odd = |c: char| matches!(c, '.' | '"' | '`') || c.is_control() || c > '\u{ffff}';
            if part.is_empty() || part.len() > MAX_NAME_BYTES || part.contains(is_odd) || part.trim() != part
            {
                let shown: String = part.chars().take(60).collect();
                return Err(
                    format!("`{selector}` is {shown:?}, which can't be part of a table's name").into()
                );
            }
            name.extend([part.as_str(), piece]);
        }
        Ok(name)
    }
}
