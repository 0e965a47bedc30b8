//! Every column type, with its edge values as SQL. What a connector itself loses is left out, and docs/reference/types.md lists it.

use keylane_harness::Server;

use crate::schema::Connector;

#[derive(Clone, Copy)]
pub struct Column {
    pub sql_type: &'static str,
    pub values: &'static [&'static str],
}

impl Column {
    pub const fn new(sql_type: &'static str, values: &'static [&'static str]) -> Self {
        Self { sql_type, values }
    }

    pub fn is_nullable(&self) -> bool {
        !self.sql_type.contains("not null")
    }

    /// An expression for the column `name` that shows all of its value as text.
    pub fn shown(&self, server: Server, name: &str) -> String {
        let is_any = |words: &[&str]| words.iter().any(|word| self.sql_type.contains(word));
        match server {
            Server::Postgres => format!("{name}::text"),
            _ if is_any(&["binary", "blob", "bit", "geometry", "point", "linestring", "polygon"]) => {
                format!("hex({name})")
            }
            _ if is_any(&["float"]) => format!("cast({name} as double)"),
            _ => name.to_owned(),
        }
    }
}

type Columns = &'static [(&'static str, &'static [&'static str])];

const MYSQL_AND_MARIADB: Columns = &[
    ("boolean", &["true", "false", "7"]),
    ("tinyint", &["-128", "127"]),
    ("tinyint unsigned", &["255", "0"]),
    ("smallint", &["-32768", "32767"]),
    ("smallint unsigned", &["65535", "0"]),
    ("mediumint", &["-8388608", "8388607"]),
    ("mediumint unsigned", &["16777215", "1"]),
    ("int", &["-2147483648", "2147483647"]),
    ("int unsigned", &["4294967295", "7"]),
    ("int default 5", &["5", "0"]),
    ("bigint", &["-9223372036854775808", "9007199254740993"]),
    ("bigint unsigned", &["18446744073709551615", "1"]),
    ("decimal(65,30)", &["-12345678901234567890123456789012345.000000000000000000000000000001", "0.5"]),
    ("decimal(6,2) not null default 1", &["-19.99", "0", "9999.99"]),
    ("decimal(20,0)", &["99999999999999999999", "1234"]),
    ("float", &["3.14", "-1e-10", "3.4028234e38", "0"]),
    ("double", &["0.1", "1.7976931348623157e308", "-2.2250738585072014e-308"]),
    ("bit(1)", &["1", "0"]),
    ("bit(10)", &["513", "2", "0"]),
    ("bit(30)", &["1073741823", "256"]),
    ("char(4)", &["'é'", "''", "' a'"]),
    ("varchar(40)", &[r"'🙂 \' \\ \n'", "'1234'", "'trailing '", "''"]),
    ("tinytext", &["'null'", "'{\"a\": 1}'"]),
    ("text", &[r"'a\0b'", "'true'"]),
    ("binary(3)", &["0xFF0001", "0x010000", "0x000000"]),
    ("varbinary(9)", &["0xD76DF8", "''", "0x0100"]),
    ("blob", &["0x00FF", "'text'"]),
    (
        "json",
        &[r#"'{"a": [1, 2.5, "é"], "b": null}'"#, r#"'"a string"'"#, "'9007199254740993'", "'[]'", "'true'"],
    ),
    ("enum('2', '1', 'it is')", &["'1'", "'2'", "'it is'"]),
    ("set('a', 'b', '3')", &["'a,3'", "''", "'3'"]),
    ("year", &["1901", "2155", "2000"]),
    ("date", &["'1600-03-01'", "'9999-12-31'", "'1970-01-01'"]),
    ("time", &["'23:59:59'", "'00:00:00'"]),
    ("time(6)", &["'10:00:00.000001'", "'00:00:00.5'"]),
    ("datetime", &["'1969-12-31 23:59:59'", "'9999-12-31 23:59:59'"]),
    ("datetime(3)", &["'2026-03-01 10:00:00.125'", "'1970-01-01 00:00:00'"]),
    ("datetime(6)", &["'2026-03-29 02:30:00.000001'", "'2200-12-31 23:59:59.999999'"]),
    ("timestamp null", &["'2038-01-19 03:14:07'", "'1970-01-01 00:00:01'"]),
    ("timestamp(6) null", &["'2026-10-25 01:30:00.999999'", "'2000-01-01 00:00:00'"]),
    ("point", &["point(1, 2)", "point(-0.1, 1e300)"]),
    ("linestring", &["st_geomfromtext('linestring(0 0, 1.5 2, 3 4)')"]),
    ("polygon", &["st_geomfromtext('polygon((0 0, 4 0, 4 4, 0 0), (2 1, 3 1, 3 2, 2 1))')"]),
    ("multipoint", &["st_geomfromtext('multipoint(1 1, 2 2)')"]),
    ("geometry", &["point(3, 4)", "st_geomfromtext('geometrycollection(point(1 1), linestring(0 0, 1 1))')"]),
];

/// Canal reads all text in one character set.
const NOT_FOR_CANAL: Columns = &[("varchar(9) character set latin1", &["'Köln'", "'a'"])];

/// Maxwell 1.22 changes the values of these types, or drops part of them.
const NOT_FOR_MAXWELL: Columns = &[
    ("time(1)", &["'-838:59:59'", "'838:59:58.5'", "'24:00:00'"]),
    ("bit(64)", &["18446744073709551615", "9223372036854775807", "256"]),
    ("json", &["'null'"]),
    ("date", &["'1200-03-01'", "'1000-01-01'"]),
    ("datetime(6)", &["'9999-12-31 23:59:59.999999'", "'1000-01-01 00:00:00'"]),
    (
        "geometry",
        &["st_geomfromtext('point(50.9 6.9)', 4326)", "st_geomfromtext('linestring(1 2, 3 4)', 3857)"],
    ),
];

/// Debezium moves a UUID's trailing zero bytes to its front.
const MARIADB: Columns = &[("uuid", &["'123e4567-e89b-12d3-a456-426655440001'"])];

pub const POSTGRES_TYPES: &str = "create extension hstore; create extension citext; create extension ltree;
    create type mood as enum ('2', '1', 'it is');
    create domain price as numeric(8,2);
    create domain code as varchar(3)";

const POSTGRES: Columns = &[
    ("boolean", &["true", "false"]),
    ("boolean not null", &["true", "false"]),
    ("smallint", &["-32768", "32767"]),
    ("int", &["-2147483648", "2147483647"]),
    ("int default 5", &["5", "0"]),
    ("bigint", &["-9223372036854775808", "9007199254740993"]),
    ("oid", &["4294967295", "0"]),
    ("numeric(40,10)", &["-123456789012345678901234567890.0000000001", "0"]),
    ("numeric", &["1e40", "-0.000000000000000000001", "12.5"]),
    ("price", &["19.99", "-0.01"]),
    ("money", &["'-92233720368547758.08'", "'12.34'", "'0'"]),
    ("real", &["3.14", "'NaN'", "'Infinity'", "'-Infinity'", "1e-37"]),
    ("double precision", &["0.1", "1.7976931348623157e308", "'NaN'", "'-Infinity'"]),
    ("bit(1)", &["B'1'", "B'0'"]),
    ("bit(10)", &["B'1000000001'", "B'0000000010'", "B'0000000000'"]),
    ("bit(70)", &["(B'1' || 5::bit(69))", "1::bit(70)"]),
    ("varbit(12)", &["B'101'", "B'100000000001'"]),
    ("char(4)", &["'é'", "''"]),
    ("varchar(40)", &[r"E'🙂 \' \\ \n'", "'trailing '", "''"]),
    ("text not null", &["'null'", "''", "'{\"a\": 1}'"]),
    ("citext", &["'MiXed'"]),
    ("ltree", &["'a.b.c'"]),
    ("bytea", &[r"'\x00ff'", "''", "'text'"]),
    ("json", &[r#"'{"b": 1,  "a": [2.50]}'"#, r#"'"a string"'"#, "'null'"]),
    ("jsonb", &[r#"'{"a": [1, 2.5, "é"], "b": null}'"#, "'9007199254740993'", "'null'"]),
    ("xml", &["'<a b=\"c\">é</a>'"]),
    ("uuid", &["'123e4567-e89b-12d3-a456-426655440000'", "'00000000-0000-0000-0000-000000000000'"]),
    ("mood", &["'1'", "'it is'"]),
    (
        "date",
        &["'1200-03-01'", "'9999-12-31'", "'1970-01-01'", "'0044-03-15 BC'", "'infinity'", "'-infinity'"],
    ),
    ("time", &["'23:59:59.999999'", "'00:00:00'", "'24:00:00'"]),
    ("time(2)", &["'10:00:00.25'"]),
    ("timetz", &["'10:00:00.5+00'"]),
    (
        "timestamp",
        &["'1969-12-31 23:59:59.000001'", "'9999-12-31 23:59:59.999999'", "'infinity'", "'-infinity'"],
    ),
    ("timestamp(3)", &["'2026-03-01 10:00:00.125'"]),
    ("timestamptz", &["'2026-10-25 01:30:00.999999+02'", "'infinity'", "'-infinity'"]),
    ("interval", &["'01:02:03.000004'", "'-00:00:00.5'", "'0'"]),
    ("inet", &["'192.0.2.1'", "'2001:db8::1/64'"]),
    ("cidr", &["'192.0.2.0/24'"]),
    ("macaddr", &["'08:00:2b:01:02:03'"]),
    ("macaddr8", &["'08:00:2b:01:02:03:04:05'"]),
    ("point", &["'(1.5,-2)'", "'(0,0)'"]),
    ("box", &["'((2,2),(0,0.5))'"]),
    ("lseg", &["'[(0,0),(1,2)]'"]),
    ("path", &["'[(0,0),(1,2),(3,1)]'", "'((0,0),(1,2),(3,1))'"]),
    ("polygon", &["'((0,0),(1,2),(3,1))'"]),
    ("circle", &["'<(1,2),3.5>'"]),
    ("line", &["'{1,-1,0.5}'"]),
    ("tsvector", &["'a:1 fat:2'"]),
    ("hstore", &[r#"'a=>1, "b c"=>NULL, "é"=>"\"q\""'"#, "''"]),
    ("int4range", &["'[1,5)'", "'empty'"]),
    ("numrange", &["'(,2.50]'"]),
    ("daterange", &["'[2026-01-01,2026-02-01)'"]),
    ("tsrange", &["'[2026-01-01 10:00,)'"]),
    ("tstzrange", &["'[2026-01-01 10:00+00,2026-01-02 00:00+00)'"]),
    ("boolean[]", &["'{t,f,NULL}'", "'{}'"]),
    ("smallint[]", &["'{-32768,1}'"]),
    ("int[]", &["'{1,NULL,3}'", "'{}'"]),
    ("bigint[]", &["'{9007199254740993}'"]),
    ("numeric(6,2)[]", &["'{1.50,NULL,-0.01}'"]),
    ("double precision[]", &["'{0.1,NaN,Infinity}'"]),
    ("text[]", &[r#"'{"a,b","",NULL,"NULL","\"{"}'"#, "'{}'"]),
    ("varchar(5)[]", &["'{é}'"]),
    ("bytea[]", &[r#"'{"\\x00ff","\\x"}'"#]),
    ("uuid[]", &["'{123e4567-e89b-12d3-a456-426655440000}'"]),
    ("json[]", &[r#"array['{"k": 1}', '"s"']::json[]"#]),
    ("jsonb[]", &[r#"array['{"k": [1]}', '2']::jsonb[]"#]),
    ("date[]", &["'{2025-11-20,NULL}'"]),
    ("time[]", &["'{10:00:00}'"]),
    ("timestamp[]", &["'{\"2026-03-01 10:00:00.123456\"}'"]),
    ("timestamptz[]", &["'{\"2026-03-01 10:00:00.5+00\"}'"]),
    ("inet[]", &["'{192.0.2.1}'"]),
    ("mood[]", &["'{1,\"it is\"}'"]),
];

/// Values that don't compress, so that PostgreSQL stores them outside their rows (TOAST). Most updates don't
/// change them.
const LARGE_IN_POSTGRES: Columns = &[
    ("int", &["1", "2", "3"]),
    ("int not null", &["4", "5"]),
    ("text", &["(select string_agg(md5(n::text), '') from generate_series(1, 200) n)", "'short'"]),
    ("bytea", &["(select decode(string_agg(md5(n::text), ''), 'hex') from generate_series(1, 300) n)", "''"]),
    ("jsonb", &["(select jsonb_agg(md5(n::text)) from generate_series(1, 200) n)"]),
    (
        "hstore",
        &["(select hstore(array_agg(n::text), array_agg(md5(n::text))) from generate_series(1, 200) n)"],
    ),
    ("text[]", &["(select array_agg(md5(n::text)) from generate_series(1, 200) n)"]),
    ("int[]", &["(select array_agg(hashint4(n)) from generate_series(1, 900) n)"]),
    ("bigint[]", &["(select array_agg(hashint8extended(n, 0)) from generate_series(1, 500) n)"]),
    (
        "date[]",
        &["(select array_agg(date '2000-01-01' + hashint4(n) % 90000) from generate_series(1, 1200) n)"],
    ),
    ("uuid[]", &["(select array_agg(md5(n::text)::uuid) from generate_series(1, 300) n)"]),
    ("bytea[]", &["(select array_agg(decode(md5(n::text), 'hex')) from generate_series(1, 300) n)"]),
];

const LARGE_IN_MYSQL: Columns = &[
    ("int", &["1", "2", "3"]),
    ("mediumtext", &["repeat('é', 20000)", "'short'"]),
    ("longblob", &["repeat(0x00FF, 9000)", "''"]),
];

pub fn every_type(server: Server, connector: Connector) -> Vec<Column> {
    match (server, connector) {
        (Server::Postgres, _) => list(&[POSTGRES]),
        (_, Connector::Maxwell) => list(&[MYSQL_AND_MARIADB, NOT_FOR_CANAL]),
        (_, Connector::Canal) => list(&[MYSQL_AND_MARIADB, NOT_FOR_MAXWELL]),
        (Server::Mariadb, _) => list(&[MYSQL_AND_MARIADB, NOT_FOR_CANAL, NOT_FOR_MAXWELL, MARIADB]),
        _ => list(&[MYSQL_AND_MARIADB, NOT_FOR_CANAL, NOT_FOR_MAXWELL]),
    }
}

pub fn large(server: Server) -> Vec<Column> {
    list(&[if server == Server::Postgres { LARGE_IN_POSTGRES } else { LARGE_IN_MYSQL }])
}

/// A primary key of bytes that end in zeros, a date, and text that is padded.
pub fn compound_key(server: Server) -> [(&'static str, Column); 3] {
    let token = match server {
        Server::Postgres => Column::new("bytea", &[r"'\xff00'", r"'\x0102'"]),
        _ => Column::new("binary(2)", &["0xFF00", "0x0102"]),
    };
    [
        ("token", token),
        ("day", Column::new("date", &["'2026-03-01'", "'1970-01-01'"])),
        ("code", Column::new("char(3)", &["'a'", "'bcd'"])),
    ]
}

fn list(groups: &[Columns]) -> Vec<Column> {
    groups.iter().flat_map(|group| *group).map(|(sql_type, values)| Column::new(sql_type, values)).collect()
}
