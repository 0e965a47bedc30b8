//! `cast`.

use super::*;

/// Each case is a cast, a value, and its result.
#[track_caller]
fn expect_casts(cases: &[(&str, &str, &str)]) {
    for (cast, value, expected) in cases {
        let expected =
            if expected.starts_with('!') { (*expected).to_owned() } else { format!(r#"{{"a":{expected}}}"#) };
        expect(&[(&format!("cast: {{ a: {cast} }}"), &format!(r#"{{"a":{value}}}"#), &expected)]);
    }
}

#[test]
fn plain_types_are_exact() {
    expect_casts(&[
        ("text", "1.50", r#""1.50""#),
        ("string", r#"{"b":[1]}"#, r#""{\"b\":[1]}""#),
        ("integer", r#"" 007 ""#, "7"),
        ("integer", r#""18446744073709551616""#, "18446744073709551616"),
        ("integer", "1.2e1", "12"),
        ("integer", "true", "1"),
        ("integer", "null", "null"),
        ("integer", "1.5", "!step 1 (`cast`) failed: the field `a` is not a whole number"),
        ("integer", r#""""#, "!is not a number"),
        ("{ to: int8, truncate: true }", "-128.9", "-128"),
        ("int8", "128", "!doesn't fit in 8 bits"),
        ("decimal", r#""12345678901234567890.10""#, "12345678901234567890.10"),
        ("decimal", r#""+.5""#, "0.5"),
        ("decimal", r#""NaN""#, "!is not a number"),
        ("float", r#""NaN""#, r#""NaN""#),
        ("boolean", r#""Yes""#, "true"),
        ("boolean", "0.0", "false"),
        ("boolean", r#""maybe""#, "!neither true nor false"),
        ("json", r#""{\"z\": 1.10, \"b\": [null]}""#, r#"{"z":1.10,"b":[null]}"#),
        ("json", r#"{"b":1}"#, r#"{"b":1}"#),
        ("json", r#""{""#, "!is not valid JSON text"),
        ("base64", r#""-_8""#, r#""+/8=""#),
        ("base64", r#""a""#, "!is not base64"),
        ("base64_text", r#""aMOp""#, r#""hé""#),
        ("uuid", r#""B68A35A717AD35B3AF2AAE46EDB4545A""#, r#""b68a35a7-17ad-35b3-af2a-ae46edb4545a""#),
    ]);
}

#[test]
fn epoch_numbers_in_each_unit() {
    expect_casts(&[
        ("epoch_seconds", "1700000000.25", r#""2023-11-14T22:13:20.25Z""#),
        ("epoch_millis", r#""1700000000123""#, r#""2023-11-14T22:13:20.123Z""#),
        ("epoch_millis", "-1", r#""1969-12-31T23:59:59.999Z""#),
        ("epoch_millis", "253402300799999", r#""9999-12-31T23:59:59.999Z""#),
        ("epoch_micros", "1700000000123456", r#""2023-11-14T22:13:20.123456Z""#),
        ("epoch_nanos", "1700000000123456789", r#""2023-11-14T22:13:20.123456789Z""#),
        ("epoch_days", "19675", r#""2023-11-14""#),
        ("epoch_seconds", "1700000000123", "!can't be read as epoch_seconds"),
        ("epoch_seconds", "1e999999", "!can't be read as epoch_seconds"),
        ("{ to: epoch_millis }", r#""2023-11-15T00:13:20.1239+02:00""#, "1700000000123"),
        ("{ from: epoch_millis, to: epoch_seconds }", "-1", "-1"),
        ("{ from: epoch_millis, to: date }", "1700000000123", r#""2023-11-14""#),
        ("{ from: epoch_millis, to: time }", "1700000000123", r#""22:13:20.123""#),
    ]);
}

#[test]
fn date_patterns_read_and_write() {
    const JAVA: &str = r#""yyyy-MM-dd'T'HH:mm:ss.SSSXXX""#;
    expect_casts(&[
        ("dd/MM/yyyy", r#""01/03/2026""#, r#""2026-03-01""#),
        ("'%d/%m/%Y %H:%M'", r#""01/03/2026 10:30""#, r#""2026-03-01T10:30:00Z""#),
        ("yyyyMMdd", "20260301", r#""2026-03-01""#),
        ("yyyyMMddHHmmssSSS", r#""20260301103000250""#, r#""2026-03-01T10:30:00.25Z""#),
        ("'yyyy-DDD HH:mm'", r#""2026-060 10:30""#, r#""2026-03-01T10:30:00Z""#),
        ("'%s'", "1700000000", r#""2023-11-14T22:13:20Z""#),
        ("'%F %T%.f'", r#""2026-03-01 10:30:00.5""#, r#""2026-03-01T10:30:00.5Z""#),
        ("'dd.MM.yy hh:mm a'", r#""01.03.26 12:30 AM""#, r#""2026-03-01T00:30:00Z""#),
        ("yyyy-MM", r#""2026-03""#, r#""2026-03-01""#),
        ("'h:mm a'", r#""1:05 PM""#, r#""13:05:00""#),
        ("'EEE, d MMM yyyy HH:mm:ss Z'", r#""Sun, 1 Mar 2026 10:30:00 +0100""#, r#""2026-03-01T09:30:00Z""#),
        (JAVA, r#""2026-03-01T10:30:00.250+05:30""#, r#""2026-03-01T05:00:00.25Z""#),
        (JAVA, r#""2026-03-01T10:30:00.250Z""#, r#""2026-03-01T10:30:00.25Z""#),
        ("'yyyy-MM-dd HH:mm:ss'", r#""9999-12-31 23:59:59""#, r#""9999-12-31T23:59:59Z""#),
        ("dd/MM/yyyy", r#""30/02/2026""#, "!can't be read as `dd/MM/yyyy`"),
        ("d/M/yyyy", r#""1/3/26""#, "!can't be read"),
        ("dd/MM/yyyy", r#""01/03/2026 x""#, "!can't be read"),
        (
            "{ from: [epoch_millis, dd.MM.yyyy], to: timestamp }",
            r#""01.03.2026""#,
            r#""2026-03-01T00:00:00Z""#,
        ),
        (&format!("{{ from: epoch_millis, to: {JAVA} }}"), "1700000000000", r#""2023-11-14T22:13:20.000Z""#),
        ("{ to: '%d %b %Y' }", r#""2026-03-01""#, r#""01 Mar 2026""#),
        ("timestamp", r#""2026-03-01 10:30:00+01:00""#, r#""2026-03-01T09:30:00Z""#),
        ("date", r#""2026-03-01T10:30:00""#, r#""2026-03-01""#),
        ("time", r#""10:30""#, r#""10:30:00""#),
        ("timestamp", "20260301", "!can't be read as ISO 8601 timestamp"),
    ]);
}

#[test]
fn a_local_time_is_in_the_sources_zone() {
    let berlin = Setup { source: "time_zone: Europe/Berlin", ..PLAIN };
    let cast = |text: &str| {
        result(&berlin.record("cast: { a: 'dd.MM.yyyy HH:mm' }", &format!(r#"{{"a":"{text}"}}"#)))
    };
    assert_eq!(cast("01.07.2026 12:00"), r#"{"a":"2026-07-01T10:00:00Z"}"#);
    let skipped = cast("29.03.2026 02:30");
    assert!(skipped.contains("set `source.ambiguous_times`") && !skipped.contains("02:30"), "{skipped}");
}

#[test]
fn a_cast_gives_a_type_even_to_a_null_and_leaves_the_formats_types() {
    let record = PLAIN.record(
        "{ cast: { a: epoch_millis, b.c: base64 } }, { flatten: _ }",
        r#"{"a":null,"b":{"c":"AA=="},"d":1}"#,
    );
    let context = record.context.unwrap();
    assert_eq!(Vec::from_iter(context.types.fields()), [("a", "timestamp"), ("b_c", "bytes")]);
    assert_eq!(*context.sent_types(), Default::default());
}
