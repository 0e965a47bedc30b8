//! The steps that move, add, remove and mask fields.

use keylane_core::fixtures::seeded;
use keylane_core::value::json::Json;
use proptest::prelude::*;

use super::*;

#[test]
fn fields_move_and_keep_their_order_and_their_digits() {
    expect(&[
        (
            "rename: { b: x }",
            r#"{"c":1.10,"b":9007199254740993,"a":"é\n"}"#,
            r#"{"c":1.10,"x":9007199254740993,"a":"é\n"}"#,
        ),
        ("rename: { a: b, b: a }", r#"{"a":1,"b":2,"c":3}"#, r#"{"b":1,"a":2,"c":3}"#),
        ("rename: { missing: x }", r#"{"a":1}"#, r#"{"a":1}"#),
        ("rename: { a.b: b, c: d.e }", r#"{"a":{"b":1,"z":2},"c":3}"#, r#"{"a":{"z":2},"d":{"e":3},"b":1}"#),
        ("rename: { a.b: b }", r#"{"a":null}"#, r#"{"a":null,"b":null}"#),
        ("rename: { a.b: a.c }", r#"{"a":null}"#, r#"{"a":null}"#),
        ("rename: { a: b }", r#"{"a":1,"b":null}"#, r#"{"b":1}"#),
        ("rename: { a: b }", r#"{"a":1,"b":2}"#, "!step 1 (`rename`) failed: the field `a` can't become `b`"),
        ("rename: { a.b: b }", r#"{"a":[{"b":1}]}"#, "!`a.b` is inside a list"),
        ("drop: [a, b.c, x.y]", r#"{"a":1,"b":[{"c":1,"d":2},3],"x":4}"#, r#"{"b":[{"d":2},3],"x":4}"#),
        (
            "keep: [a, b.c, x.y]",
            r#"{"a":{"z":1},"b":{"c":1,"d":2},"e":3,"x":4}"#,
            r#"{"a":{"z":1},"b":{"c":1}}"#,
        ),
        (
            "flatten: _",
            r#"{"a":{"b":{"c":1},"d":[{"e":2}]},"f":null}"#,
            r#"{"a_b_c":1,"a_d":[{"e":2}],"f":null}"#,
        ),
        ("flatten: _", r#"{"a":{"b":1},"a_b":2}"#, "!`a_b` would appear twice"),
        ("{ flatten: . }, { rename: { a.b: c } }, { drop: a.d }", r#"{"a":{"b":1,"d":2}}"#, r#"{"c":1}"#),
        (r#"drop: '["a.b"]'"#, r#"{"a":{"b":1},"a.b":2}"#, r#"{"a":{"b":1}}"#),
        ("extract: p", r#"{"p":{"a":1},"q":2}"#, r#"{"a":1}"#),
        ("extract: p", "{}", "!`p` is missing"),
        ("wrap: line", "[1]", r#"{"line":[1]}"#),
    ]);
}

#[test]
fn set_takes_a_constant_or_a_selector() {
    expect(&[
        (
            "set: { a: crm, b: 1.50, c.d: null, e: topic }",
            r#"{"a":1}"#,
            r#"{"a":"crm","b":1.50,"c":{"d":null},"e":"topic"}"#,
        ),
        ("set: { a: { x: [1] }, b: { value: { from: x } } }", "{}", r#"{"a":{"x":[1]},"b":{"from":"x"}}"#),
        (
            "set: { t: { from: topic }, p: { from: partition }, at: { from: timestamp }, k: { from: key }, h: { from: header.h } }",
            "{}",
            r#"{"t":"events","p":3,"at":"1970-01-01T00:00:01Z","k":"k","h":null}"#,
        ),
        (
            "set: { a: { from: value.b.c }, x: { from: value.y } }",
            r#"{"b":{"c":1},"x":2}"#,
            r#"{"b":{"c":1},"a":1}"#,
        ),
        ("set: { a: { from: key.id } }", "{}", "!`a` can't be set from `key.id`"),
        ("set: { a.b: 1 }", r#"{"a":2}"#, "!is inside a value that is not an object"),
    ]);
}

#[test]
fn a_mask_reaches_every_value_or_holds_the_record() {
    expect(&[
        (
            "mask: { a: '***', b: null, c: 0, d: x, e: x }",
            r#"{"a":1,"b":{},"c":"s","d":null}"#,
            r#"{"a":"***","b":null,"c":0,"d":null}"#,
        ),
        (
            "mask: { a.b: x }",
            r#"{"a":[{"b":1},[{"b":2}]],"a.b":3}"#,
            r#"{"a":[{"b":"x"},[{"b":"x"}]],"a.b":"x"}"#,
        ),
        ("mask: { a: x }", r#"[{"a":1}]"#, r#"[{"a":"x"}]"#),
        ("mask: { a.b: x }", r#"{"a":"{\"b\":1}"}"#, "!first cast that text to `json`"),
        ("{ cast: { a: json } }, { mask: { a.b: x } }", r#"{"a":"{\"b\":1}"}"#, r#"{"a":{"b":"x"}}"#),
        (
            "mask: { a: { empty: true }, b: { empty: true }, c: { empty: true } }",
            r#"{"a":"s","b":1.5,"c":[1]}"#,
            r#"{"a":"","b":0,"c":[]}"#,
        ),
        (
            "mask: { a: { hash: sha256 } }",
            r#"{"a":"abc"}"#,
            r#"{"a":"ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"}"#,
        ),
        (
            "mask: { a: { hash: SHA256, key: '${KEY}' } }",
            r#"{"a":"what do ya want for nothing?"}"#,
            r#"{"a":"5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"}"#,
        ),
    ]);
}

#[test]
fn a_raw_value_has_fields_only_when_it_is_wrapped() {
    let raw = Setup { source: "format: raw", ..PLAIN };
    assert_eq!(result(&raw.record("{ wrap: line }, { set: { n: 1 } }", "a,b")), r#"{"line":"a,b","n":1}"#);
    assert_eq!(result(&raw.record("route: { match: x, to: y }", "a,b")), "a,b");
    assert!(raw.load("drop: a").err().unwrap().contains("has no fields"));
}

#[test]
fn a_result_that_is_too_large_is_held() {
    let deep = format!(r#"{{"a":"{}{}"}}"#, "[".repeat(128), "]".repeat(128));
    let long_name = format!(r#"{{"a":{{"{}":1}}}}"#, "n".repeat(1_023));
    expect(&[
        ("cast: { a: json }", &deep, "!deeper than 128 levels"),
        ("flatten: _", &long_name, "!longer than 1024 bytes"),
    ]);
}

#[test]
fn wrong_steps_are_refused_on_their_line() {
    for (steps, error) in [
        ("renam: { a: b }", "did you mean `rename`?"),
        ("{ drop: a, keep: b }", "exactly one of the keys"),
        ("when: { topic: a }", "exactly one of the keys"),
        ("flatten", "expected a mapping"),
        ("keep: []", "the step is empty"),
        ("{ drop: a, config: { b: c } }", "only a step with `use`"),
        ("drop: value.a", "without `value.`"),
        ("cast: { a: integr }", "expected text, integer"),
        ("cast: { a: days }", "expected text, integer"),
        ("cast: { a: YYYY-MM-DD }", "the letter `Y`"),
        ("cast: { a: MM/dd }", "needs a year or an hour"),
        ("cast: { a: yyyy-mm-dd }", "confuses the month"),
        ("cast: { a: 'yyyy-mm-dd HH:mm' }", "confuses the month"),
        ("cast: { a: 'yyyy-MM-dd HH:MM' }", "confuses the month"),
        ("cast: { a: { to: '%Y-%M-%d' } }", "confuses the month"),
        ("route: { match: a, to: $timestamp, timestamp: yyyymmdd }", "confuses the month"),
        ("cast: { a: 'yyyy-MM-dd hh:mm' }", "from 1 to 12"),
        ("cast: { a: 'yyyy-MM-dd HH:mm:SS' }", "leaves out a unit"),
        ("flatten: true", "as in `flatten: _`"),
        ("mask: { a: sha256 }", "write `{ hash: sha256 }`"),
        ("mask: { a: { hash: md5 } }", "sha256 or sha512"),
        ("set: { a: { from: b } }", "must be a selector"),
        ("set: { a: { from: source.table } }", "needs the format"),
        ("route: { match: '(', to: a }", "expected a regular expression"),
        ("route: { match: a, to: $1 }", "no such group"),
        ("route: { match: a }", "`transform.route.to` is missing"),
        ("route: { from: key, match: a, to: b }", "`from` must be topic"),
        ("filter: { value.a: { matches: '(a{100}){100}' } }", "expected a regular expression"),
    ] {
        let actual = PLAIN.load(&format!("{{ drop: z }},\n  {steps}")).err().unwrap_or_default();
        assert!(actual.contains("4: ") && actual.contains(error), "{steps}: {actual}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, ..seeded() })]

    #[test]
    fn any_steps_give_valid_json(
        steps in prop::collection::vec(
            concat!(
                r"\{ (rename: \{ [ab](\.[ab])?: [ab](\.[ab])? \}|(drop|keep|extract|wrap): [ab](\.[ab])?|flatten: \.",
                r"|(set|mask): \{ [ab](\.[ab])?: (1|null) \}|cast: \{ [ab]: (json|text) \}|set: \{ a\.b: \{ from: value\.[ab] \} \}) \}",
            ),
            1..6,
        ),
        value in r#"\{"a":(1|null|"\{\}"|\[\{"a":1\}\]|\{"a":\{\},"b":null\}),"(b|a\.b)":("\\""|null|\{"a":2\})\}"#,
    ) {
        let text = result(&PLAIN.record(&steps.join(", "), &value));
        prop_assert!(text.starts_with("held: ") || Json::parse(text.as_bytes()).is_ok(), "{}", text);
    }
}
