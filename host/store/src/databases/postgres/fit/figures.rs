//! Converts Debezium's geometries for PostGIS and for PostgreSQL's own geometric types.

use keylane_core::value::json::Json;

use crate::target::fit::geometry::{COORDINATES, binary, has_only, with_struct};
use crate::target::fit::wkb::{self, Point};

/// PostGIS reads its extended WKB in hex. Any other JSON may be GeoJSON, which it reads too.
pub(super) fn for_postgis(json: &str) -> String {
    let extended = with_struct(json, binary).map(|(srid, wkb)| wkb::with_srid(wkb, srid));
    extended.map_or_else(|_| json.to_owned(), hex::encode)
}

/// One of PostgreSQL's own geometric types.
#[derive(Clone, Copy)]
pub(crate) enum Figure {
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
