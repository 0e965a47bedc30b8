//! PostgreSQL's composites and ranges. Each field or bound is fitted as a column of its type would be.

use keylane_core::sql::Value;
use keylane_core::text::quote;
use keylane_core::value::number::Decimal;
use keylane_syntax::postgres::quote_element;

use super::PostgresRule;
use super::lists::List;
use crate::target::fit::{Fit, Rule, Whole};

/// A type whose values contain other values.
pub(crate) enum Nested {
    List(List),
    Composite(Vec<Element>),
    /// A range, or a multirange.
    Range(Element),
}

/// The type of an array's items, a composite's field, or a range's bounds.
pub(crate) struct Element {
    pub sql_type: String,
    pub(super) rule: PostgresRule,
}

/// Takes an element's text, and returns the text to store.
pub(super) type MapElement<'a, 'f> = &'f mut dyn FnMut(&'a Element, String) -> Result<String, String>;

impl Element {
    /// Fits text from a literal. There JSON, bytes and booleans are in PostgreSQL's syntax, and the server reads them.
    pub fn fit_text(&self, text: String) -> Result<String, String> {
        match self.rule {
            PostgresRule::Usual(Rule::Json | Rule::Bytes { .. } | Rule::Whole(Whole::Boolean)) => Ok(text),
            // PostgreSQL prints money as `-$1,234.50`.
            PostgresRule::Money
                if text.contains('$')
                    && let plain = text.replace(['$', ','], "")
                    && Decimal::parse(&plain).is_some() =>
            {
                Ok(plain)
            }
            _ => self.fit(Value::Text(text)),
        }
    }

    pub fn fit(&self, value: Value) -> Result<String, String> {
        Ok(self.rule.fit(value)?.into_text().unwrap_or_default())
    }
}

impl Nested {
    /// Whether `matches` holds for any type inside this type, at any depth.
    pub fn has_element(&self, matches: &dyn Fn(&Element) -> bool) -> bool {
        let elements = match self {
            Self::List(List { items: element, .. }) | Self::Range(element) => std::slice::from_ref(element),
            Self::Composite(fields) => fields,
        };
        elements.iter().any(|element| {
            matches(element)
                || matches!(&element.rule, PostgresRule::Nested(nested) if nested.has_element(matches))
        })
    }

    pub fn fit_literal(&self, literal: &str) -> Result<String, String> {
        self.map_elements(literal, &mut Element::fit_text)
    }

    /// Calls `visit` for each value in `literal`, at any depth, that has no other values in it.
    pub fn visit_scalars<'a>(
        &'a self,
        literal: &str,
        visit: &mut dyn FnMut(&'a Element, &str) -> Result<(), String>,
    ) -> Result<(), String> {
        let mut visit_element = |element: &'a Element, text: String| {
            match &element.rule {
                PostgresRule::Nested(nested) => nested.visit_scalars(&text, visit)?,
                _ => visit(element, &text)?,
            }
            Ok(text)
        };
        self.map_elements(literal, &mut visit_element).map(drop)
    }

    fn map_elements<'a>(&'a self, literal: &str, map: MapElement<'a, '_>) -> Result<String, String> {
        match self {
            Self::List(list) => list.map_items(literal, map),
            Self::Composite(fields) => map_fields(fields, literal, map),
            Self::Range(bound) => map_bounds(bound, literal, map),
        }
    }
}

/// For a literal such as `(1,"a b",)`.
fn map_fields<'a>(types: &'a [Element], literal: &str, map: MapElement<'a, '_>) -> Result<String, String> {
    let malformed = || format!("{} is not a composite value such as (1,a)", quote(literal));
    let opened = literal.trim_start().strip_prefix('(').ok_or_else(malformed)?;
    let (fields, end) = split_elements(opened, &[')']).ok_or_else(malformed)?;
    // Either the server refuses the value, or the type has been altered since keylane read it.
    if fields.len() != types.len() {
        return Ok(literal.to_owned());
    }
    Ok(format!("({}{end}", join_elements(types.iter().zip(fields), map)?))
}

/// For a literal such as `[1,5)`, `empty` or `{[1,5),[7,)}`. The server checks what is outside the brackets.
fn map_bounds<'a>(bound: &'a Element, literal: &str, map: MapElement<'a, '_>) -> Result<String, String> {
    let malformed = || format!("{} is not a range such as [1,5)", quote(literal));
    let mut mapped = String::new();
    let mut rest = literal;
    while let Some(bracket) = rest.find(['[', '(']) {
        let (bounds, end) = split_elements(&rest[bracket + 1..], &[']', ')']).ok_or_else(malformed)?;
        mapped += &rest[..=bracket];
        mapped += &join_elements(bounds.into_iter().map(|text| (bound, text)), map)?;
        rest = end;
    }
    Ok(mapped + rest)
}

/// Returns the elements before the closing bracket, and the text from that bracket on. An empty element is `None`.
fn split_elements<'a>(text: &'a str, closing: &[char]) -> Option<(Vec<Option<String>>, &'a str)> {
    let mut characters = text.char_indices().peekable();
    let mut elements = Vec::new();
    let mut element: Option<String> = None;
    let mut in_quotes = false;
    loop {
        match characters.next()? {
            (_, '\\') => element.get_or_insert_default().push(characters.next()?.1),
            (_, '"') if in_quotes && characters.next_if(|(_, next)| *next == '"').is_some() => {
                element.get_or_insert_default().push('"');
            }
            (_, '"') => {
                in_quotes = !in_quotes;
                element.get_or_insert_default();
            }
            (_, ',') if !in_quotes => elements.push(element.take()),
            (end, character) if !in_quotes && closing.contains(&character) => {
                elements.push(element);
                return Some((elements, &text[end..]));
            }
            (_, character) => element.get_or_insert_default().push(character),
        }
    }
}

fn join_elements<'a>(
    elements: impl Iterator<Item = (&'a Element, Option<String>)>,
    map: MapElement<'a, '_>,
) -> Result<String, String> {
    let written = elements.map(|(element, text)| {
        let Some(text) = text else { return Ok(String::new()) };
        // Spaces around an element are part of it, but only text types keep them. Others are written as `[1, 5)`.
        let text = if element.rule.ignores_outer_spaces() { text.trim().to_owned() } else { text };
        Ok(quote_element(&map(element, text)?))
    });
    Ok(written.collect::<Result<Vec<_>, String>>()?.join(","))
}
