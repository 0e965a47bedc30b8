//! Converts two-dimensional well-known text (WKT), such as `POINT (1 2)`, to well-known binary.

use crate::target::fit::wkb::{LINE_STRING, LITTLE_ENDIAN, POINT, POLYGON};

/// The geometry types in the order of their WKB codes, which start at 1.
const TYPES: [&str; 7] =
    ["POINT", "LINESTRING", "POLYGON", "MULTIPOINT", "MULTILINESTRING", "MULTIPOLYGON", "GEOMETRYCOLLECTION"];
const MULTI_POINT: u32 = 4;
const COLLECTION: u32 = 7;

/// How deep collections may nest.
const MAX_DEPTH: usize = 32;

pub(super) fn to_wkb(text: &str) -> Option<Vec<u8>> {
    let mut parser = Parser { rest: text, wkb: Vec::new() };
    parser.geometry(0)?;
    parser.rest.trim().is_empty().then_some(parser.wkb)
}

struct Parser<'a> {
    rest: &'a str,
    wkb: Vec<u8>,
}

impl<'a> Parser<'a> {
    fn geometry(&mut self, depth: usize) -> Option<()> {
        let name = self.word();
        let (_, kind) = TYPES.iter().zip(1..).find(|(known, _)| known.eq_ignore_ascii_case(name))?;
        self.body(kind, depth)
    }

    fn body(&mut self, kind: u32, depth: usize) -> Option<()> {
        self.start(kind);
        match kind {
            POINT => {
                self.skip("(")?;
                self.point()?;
                self.skip(")")
            }
            LINE_STRING => self.list(Self::point),
            POLYGON => self.list(|parser| parser.list(Self::point)),
            // The brackets around each point are optional.
            MULTI_POINT => self.list(|parser| {
                if parser.rest.trim_start().starts_with('(') {
                    return parser.body(POINT, depth);
                }
                parser.start(POINT);
                parser.point()
            }),
            COLLECTION if depth == MAX_DEPTH => None,
            COLLECTION => self.list(|parser| parser.geometry(depth + 1)),
            multiple => self.list(|parser| parser.body(multiple - (MULTI_POINT - POINT), depth)),
        }
    }

    fn start(&mut self, kind: u32) {
        self.wkb.push(LITTLE_ENDIAN);
        self.wkb.extend(kind.to_le_bytes());
    }

    /// Parses `EMPTY`, or items in brackets. In WKB, the count comes before the items.
    fn list(&mut self, mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        let start = self.wkb.len();
        self.wkb.extend([0; 4]);
        if self.skip("(").is_none() {
            return self.word().eq_ignore_ascii_case("EMPTY").then_some(());
        }
        let mut count = 0_u32;
        while count == 0 || self.skip(",").is_some() {
            item(self)?;
            count += 1;
        }
        self.wkb[start..start + 4].copy_from_slice(&count.to_le_bytes());
        self.skip(")")
    }

    fn point(&mut self) -> Option<()> {
        for _ in ["x", "y"] {
            let number = self.word().parse().ok().filter(|number: &f64| number.is_finite())?;
            self.wkb.extend(number.to_le_bytes());
        }
        Some(())
    }

    /// Reads a name or a number.
    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let end = text.find(|c: char| c.is_whitespace() || "(),".contains(c)).unwrap_or(text.len());
        self.rest = &text[end..];
        &text[..end]
    }

    fn skip(&mut self, token: &str) -> Option<()> {
        self.rest = self.rest.trim_start().strip_prefix(token)?;
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_is_not_a_two_dimensional_geometry_is_refused() {
        let deep = "GEOMETRYCOLLECTION(".repeat(100_000);
        for text in [
            "",
            "POINT",
            "POINT(1)",
            "POINT(1 2 3)",
            "POINT(1 NaN)",
            "POINT(1 2) x",
            "CIRCLE(1 2)",
            "POLYGON(1 2)",
            &deep,
        ] {
            assert_eq!(to_wkb(text), None, "{text:.30}");
        }
    }
}
