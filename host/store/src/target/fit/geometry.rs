//! Converts the geometries in change streams to the form that each database accepts.
//!
//! Debezium sends a struct with well-known binary (WKB) and an SRID, Maxwell well-known text (WKT), and Canal
//! MySQL's own bytes. All have x, the longitude, first, as MySQL stores it whatever the SRID's axis order.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use keylane_core::sql::Value;
use keylane_core::text::quote;
use keylane_core::value::json::Json;

use super::wkb::{self, Point};
use super::{into_text, wkt};

/// The fields that any of Debezium's geometry structs may have.
const COMMON_FIELDS: [&str; 3] = ["wkb", "srid", "extensions"];

const COORDINATES: [&str; 2] = ["x", "y"];

/// MySQL's own format: the SRID in four bytes, and then WKB. Text has no SRID, and so gets the column's.
pub(super) fn for_mysql(value: Value, column_srid: Option<u32>) -> Result<Vec<u8>, String> {
    let (srid, wkb) = match value {
        Value::Bytes(bytes) => return Ok(bytes),
        Value::Json(json) => {
            let (srid, wkb) = with_struct(&json, binary)?;
            (srid.unwrap_or(0), wkb::without_srid(wkb))
        }
        value => {
            let text = into_text(value)?;
            let wkb = wkt::to_wkb(&text)
                .ok_or_else(|| format!("{} is not a geometry such as POINT(1 2)", quote(&text)))?;
            (column_srid.unwrap_or(0), wkb)
        }
    };
    Ok([&srid.to_le_bytes()[..], &wkb].concat())
}

/// PostGIS reads its extended WKB in hex. Any other JSON may be GeoJSON, which it reads too.
pub(super) fn for_postgis(json: &str) -> String {
    let extended = with_struct(json, binary).map(|(srid, wkb)| wkb::with_srid(wkb, srid));
    extended.map_or_else(|_| json.to_owned(), hex::encode)
}

/// One of PostgreSQL's own geometric types.
#[derive(Clone, Copy)]
pub(super) enum Figure {
    Point,
    Line,
    Segment,
    Box,
    Path,
    Polygon,
    Circle,
}

impl Figure {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "point" => Self::Point,
            "line" => Self::Line,
            "lseg" => Self::Segment,
            "box" => Self::Box,
            "path" => Self::Path,
            "polygon" => Self::Polygon,
            "circle" => Self::Circle,
            _ => return None,
        })
    }

    fn own_fields(self) -> &'static [&'static str] {
        match self {
            Self::Point => &COORDINATES,
            Self::Line => &["a", "b", "c"],
            Self::Circle => &["center", "radius"],
            Self::Segment | Self::Box | Self::Path | Self::Polygon => &[],
        }
    }

    /// Converts Debezium's struct to a literal. These types have no SRID, so a struct with an SRID is refused.
    pub fn format(self, json: &str) -> Result<String, String> {
        with_struct(json, |json| match self {
            _ if has_srid(json) || !has_only(json, self.own_fields()) => None,
            Self::Point => Some(format!("({})", point(json)?)),
            Self::Line => Some(format!("{{{}}}", numbers(json, &["a", "b", "c"])?)),
            Self::Circle => {
                Some(format!("<({}),{}>", point(json.field("center")?)?, numbers(json, &["radius"])?))
            }
            Self::Segment => Some(format!("[{}]", format_points(&wkb::line_string(&binary(json)?.1)?))),
            Self::Path => {
                let points = format_points(&wkb::line_string(&binary(json)?.1)?);
                let is_closed = json.field("extensions").and_then(|more| more.text("closed")) == Some("true");
                Some(if is_closed { format!("({points})") } else { format!("[{points}]") })
            }
            Self::Box => match wkb::ring(&binary(json)?.1)?[..] {
                [a, b, c, d] if [b, d] == [[a[0], c[1]], [c[0], a[1]]] => Some(format_points(&[a, c])),
                _ => None,
            },
            Self::Polygon => Some(format!("({})", format_points(&wkb::ring(&binary(json)?.1)?))),
        })
    }
}

fn with_struct<T>(text: &str, read: impl FnOnce(&Json<'_>) -> Option<T>) -> Result<T, String> {
    let found = Json::parse(text.as_bytes()).ok().and_then(|json| read(&json));
    found.ok_or_else(|| format!("{} is not a geometry that the column can keep whole", quote(text)))
}

fn binary(json: &Json<'_>) -> Option<(Option<u32>, Vec<u8>)> {
    let srid = json.integer("srid").map(|srid| srid as u32);
    let wkb = BASE64_STANDARD.decode(json.text("wkb")?).ok()?;
    has_only(json, &COORDINATES).then_some((srid, wkb))
}

/// Any other field, such as a point's `z`, would be lost.
fn has_only(json: &Json<'_>, own_fields: &[&str]) -> bool {
    let is_known = |name: &str| own_fields.contains(&name) || COMMON_FIELDS.contains(&name);
    json.fields().iter().all(|(name, value)| is_known(name) || *value == Json::Null)
}

fn has_srid(json: &Json<'_>) -> bool {
    json.integer("srid").is_some_and(|srid| srid != 0)
}

/// The coordinates of a point that has two dimensions and no SRID.
fn point(json: &Json<'_>) -> Option<String> {
    let has_more_dimensions =
        binary(json).is_some_and(|(_, wkb)| wkb::without_srid(wkb).len() > wkb::POINT_BYTES);
    numbers(json, &COORDINATES)
        .filter(|_| has_only(json, &COORDINATES) && !has_srid(json) && !has_more_dimensions)
}

/// Joins the named fields with commas. NaN and the infinities are strings.
fn numbers(json: &Json<'_>, names: &[&str]) -> Option<String> {
    let number = |name: &&str| match json.field(name)? {
        Json::Number(text) => Some(*text),
        _ => json.text(name).filter(|text| text.parse::<f64>().is_ok()),
    };
    Some(names.iter().map(number).collect::<Option<Vec<_>>>()?.join(","))
}

fn format_points(points: &[Point]) -> String {
    points.iter().map(|[x, y]| format!("({x:e},{y:e})")).collect::<Vec<_>>().join(",")
}
