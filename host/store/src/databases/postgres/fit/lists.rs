//! PostgreSQL's arrays, whose items are fitted as a column of their type would be.

use keylane_core::sql::Value;
use keylane_core::text::quote;
use keylane_core::value::number::Decimal;
use keylane_syntax::postgres::quote_element;
use serde_json::value::RawValue;

use super::PostgresRule;
use super::nested::{Element, MapElement};
use crate::target::fit::Rule;

/// PostgreSQL's own limit.
const MAX_DIMENSIONS: usize = 6;

pub(crate) struct List {
    pub items: Element,
    /// The character between two items.
    delimiter: char,
}

impl List {
    pub fn new(items: Element) -> Self {
        Self { delimiter: if items.sql_type == "box" { ';' } else { ',' }, items }
    }

    pub fn fit_json(&self, json: &str) -> Result<String, String> {
        self.fit_dimension(json, 1)
    }

    /// A list in the list is a further dimension, unless an item could be a list itself.
    fn fit_dimension(&self, json: &str, dimension: usize) -> Result<String, String> {
        let items: Vec<&RawValue> =
            serde_json::from_str(json).map_err(|_| format!("{} is not a list", quote(json)))?;
        let takes_lists = matches!(
            self.items.rule,
            PostgresRule::Usual(Rule::Json | Rule::Text(_)) | PostgresRule::Nested(_) | PostgresRule::Unknown
        );
        let format_item = |item: &str| match serde_json::from_str::<Option<String>>(item) {
            Ok(None) => Ok("NULL".to_owned()),
            _ if matches!(self.items.rule, PostgresRule::Usual(Rule::Bytes { .. })) => {
                Err("bytes in a list have no known encoding".to_owned())
            }
            Ok(Some(text)) => self.fit_item(Value::Text(text)),
            Err(_) if item.starts_with('[') && !takes_lists && dimension < MAX_DIMENSIONS => {
                self.fit_dimension(item, dimension + 1)
            }
            Err(_) if Decimal::parse(item).is_some() => self.fit_item(Value::Decimal(item.to_owned())),
            Err(_) => {
                self.fit_item(item.parse().map_or_else(|_| Value::Json(item.to_owned()), Value::Boolean))
            }
        };
        let items = items.into_iter().map(|item| format_item(item.get())).collect::<Result<Vec<_>, _>>()?;
        Ok(format!("{{{}}}", items.join(&self.delimiter.to_string())))
    }

    /// Rewrites each item of an array literal such as `[0:1]={1.5,"a b"}`. The server checks the literal's structure.
    pub fn map_items<'a>(&'a self, literal: &str, map: MapElement<'a, '_>) -> Result<String, String> {
        let malformed = || format!("{} is neither a list nor an array such as {{1,2}}", quote(literal));
        let (bounds, mut rest) = literal.split_at(literal.find('{').ok_or_else(malformed)?);
        let mut fitted = bounds.to_owned();
        while let Some(first) = rest.chars().next() {
            if first.is_ascii_whitespace() || ['{', '}', self.delimiter].contains(&first) {
                fitted.push(first);
                rest = &rest[1..];
                continue;
            }
            let (item, after) = self.split_item(rest).ok_or_else(malformed)?;
            fitted += &match item {
                Some(text) => quote_element(&map(&self.items, text)?),
                None => "NULL".to_owned(),
            };
            rest = after;
        }
        Ok(fitted)
    }

    /// Returns the first item's text, or `None` for NULL, and the text after that item.
    fn split_item<'a>(&self, text: &'a str) -> Option<(Option<String>, &'a str)> {
        let mut characters = text.char_indices();
        let mut item = String::new();
        let mut in_quotes = false;
        // Trailing spaces are not part of the item, unless they are quoted or escaped.
        let mut length = 0;
        let end = loop {
            match characters.next()? {
                (_, '"') => in_quotes = !in_quotes,
                (_, '\\') => item.push(characters.next()?.1),
                (end, character) if !in_quotes && ['}', self.delimiter].contains(&character) => break end,
                (_, '{') if !in_quotes => return None,
                (_, character) => {
                    item.push(character);
                    if !in_quotes && character.is_ascii_whitespace() {
                        continue;
                    }
                }
            }
            length = item.len();
        };
        item.truncate(length);
        Some((Some(item).filter(|_| !text[..end].trim_end().eq_ignore_ascii_case("null")), &text[end..]))
    }

    fn fit_item(&self, value: Value) -> Result<String, String> {
        Ok(quote_element(&self.items.fit(value)?))
    }
}
