//! Well-known binary (WKB), as far as keylane reads it. A geometry starts with its byte order and its type.

pub(crate) const POINT: u32 = 1;
pub(crate) const LINE_STRING: u32 = 2;
pub(crate) const POLYGON: u32 = 3;

/// The size of a point of two dimensions.
pub(crate) const POINT_BYTES: usize = 21;

pub(crate) const LITTLE_ENDIAN: u8 = 1;

/// In extended WKB, the flag in a type that says that an SRID follows.
const HAS_SRID: u32 = 0x2000_0000;

pub(crate) type Point = [f64; 2];

struct Reader<'a> {
    is_little_endian: bool,
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    /// Also returns the geometry's type.
    fn new(wkb: &'a [u8]) -> Option<(Self, u32)> {
        let (order, rest) = wkb.split_first()?;
        let mut reader = Self { is_little_endian: *order == LITTLE_ENDIAN, rest };
        let kind = reader.integer()?;
        Some((reader, kind))
    }

    /// Converts between little-endian order and the geometry's byte order, in either direction.
    fn ordered<const N: usize>(&self, mut bytes: [u8; N]) -> [u8; N] {
        if !self.is_little_endian {
            bytes.reverse();
        }
        bytes
    }

    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let bytes = self.rest.split_off(..N)?.try_into().ok()?;
        Some(self.ordered(bytes))
    }

    fn integer(&mut self) -> Option<u32> {
        self.take().map(u32::from_le_bytes)
    }

    /// Reads a list of points, which must be the end of the geometry.
    fn last_points(mut self) -> Option<Vec<Point>> {
        let count = self.integer()?;
        let points = (0..count).map(|_| Some([self.take()?, self.take()?].map(f64::from_le_bytes)));
        points.collect::<Option<_>>().filter(|_| self.rest.is_empty())
    }

    /// Rebuilds the geometry from its byte order, these header `numbers`, and the unread bytes.
    fn with_header(&self, numbers: &[u32]) -> Vec<u8> {
        let numbers = numbers.iter().flat_map(|number| self.ordered(number.to_le_bytes()));
        [self.is_little_endian.into()].into_iter().chain(numbers).chain(self.rest.iter().copied()).collect()
    }
}

pub(crate) fn line_string(wkb: &[u8]) -> Option<Vec<Point>> {
    let (reader, LINE_STRING) = Reader::new(wkb)? else { return None };
    reader.last_points()
}

/// The corners of a polygon that has no holes. WKB repeats the first corner at the end.
pub(crate) fn ring(wkb: &[u8]) -> Option<Vec<Point>> {
    let (mut reader, POLYGON) = Reader::new(wkb)? else { return None };
    reader.integer().filter(|rings| *rings == 1)?;
    let mut points = reader.last_points()?;
    if points.len() > 1 && points.first() == points.last() {
        points.pop();
    }
    Some(points)
}

pub(crate) fn with_srid(wkb: Vec<u8>, srid: Option<u32>) -> Vec<u8> {
    match Reader::new(&wkb).zip(srid) {
        Some(((reader, kind), srid)) if kind & HAS_SRID == 0 => reader.with_header(&[kind | HAS_SRID, srid]),
        _ => wkb,
    }
}

pub(crate) fn without_srid(wkb: Vec<u8>) -> Vec<u8> {
    let Some((mut reader, kind)) = Reader::new(&wkb) else { return wkb };
    if kind & HAS_SRID != 0 && reader.integer().is_some() {
        reader.with_header(&[kind & !HAS_SRID])
    } else {
        wkb
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_srid_is_added_and_removed_in_either_byte_order() {
        for (plain, extended) in
            [("0101000000aa", "0101000020e6100000aa"), ("0000000001aa", "0020000001000010e6aa")]
        {
            let [plain, extended] = [plain, extended].map(|text| hex::decode(text).unwrap());
            assert_eq!(with_srid(plain.clone(), Some(4_326)), extended);
            assert_eq!(with_srid(extended.clone(), Some(4_326)), extended);
            assert_eq!(without_srid(extended), plain);
        }
    }

    #[test]
    fn a_count_larger_than_the_data_allocates_nothing() {
        assert_eq!(line_string(&hex::decode("0102000000ffffffff00").unwrap()), None);
    }
}
