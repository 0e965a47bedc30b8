use super::*;

const UPSERT: &str = "insert.mode=upsert\npk.mode=record_key\ndelete.enabled=true";

const UNWRAP: &str = "io.debezium.transforms.ExtractNewRecordState";

/// Each transform is its class and its settings, with spaces between them. Their aliases are `t0`, `t1` and so on.
fn chain(transforms: &[&str]) -> String {
    let aliases: Vec<_> = (0..transforms.len()).map(|index| format!("t{index}")).collect();
    let mut lines = format!("transforms={}\n", aliases.join(","));
    for (alias, transform) in aliases.iter().zip(transforms) {
        for setting in format!("type={transform}").split(' ') {
            lines += &format!("transforms.{alias}.{setting}\n");
        }
    }
    lines
}

fn upserting(transforms: &[&str]) -> Import {
    translate(CONFLUENT, &format!("{UPSERT}\n{}", chain(transforms)))
}

#[test]
fn transforms_of_the_key_become_selectors() {
    upserting(&["ValueToKey fields=id,n", "ReplaceField$Value renames=id:uid"])
        .expect(&["key: [value.uid, value.n]", "id: value.uid"]);
    upserting(&["ExtractField$Key field=id", "HoistField$Key field=uid"])
        .expect(&["key: [key.id]", "uid: key.id"]);
    upserting(&["ReplaceField$Key include=a renames=a:b"]).expect(&["key: [key.a]", "b: key.a"]);
    upserting(&["ReplaceField$Key renames=a:b", "ReplaceField$Value renames=a:b"])
        .expect(&["key: [source.key]"]);
    // A key that nothing reads may be changed in any way.
    translate(CONFLUENT, &chain(&["MaskField$Key fields=a"])).expect(&["write: append"]);
}

#[test]
fn text_from_the_file_stays_text() {
    upserting(&[
        r"InsertField$Value static.field=a.b! static.value=${HOME}'\n#{x}",
        "MaskField$Value fields=value replacement=null",
    ])
    .expect(&[
        r#"- set: { '["a.b"]': { value: "$${HOME}'\u000a#{x}" } }"#,
        r#"- mask: { '["value"]': 'null' }"#,
    ]);
}

#[test]
fn a_router_that_stops_early_in_java_does_so_here() {
    let router = chain(&["RegexRouter regex=a|ab replacement=x"]);
    translate(DEBEZIUM, &format!("topics=ab,c\n{router}"))
        .expect(&["- route: { match: '(?:a|ab)(.*)', to: 'x$1' }", "when: { topic: { matches: 'a|ab' } }"]);
    translate(DEBEZIUM, &format!("topics=a,c\n{router}")).expect(&["- route: { match: 'a|ab', to: x }"]);
}

#[test]
fn a_pattern_with_no_year_only_writes() {
    upserting(&["TimestampConverter$Value field=a target.type=string format=MM/dd"])
        .expect(&["- cast: { a: { from: [epoch_millis], to: MM/dd } }"]);
}

#[test]
fn each_way_to_unwrap_a_delete_is_kept() {
    for (settings, deletes) in [
        ("", None),
        (" delete.tombstone.handling.mode=drop", Some("ignore")),
        (" delete.tombstone.handling.mode=rewrite", Some("rewrite")),
        (" delete.tombstone.handling.mode=rewrite-with-tombstone", None),
        (" drop.tombstones=true", Some("ignore")),
        (" drop.tombstones=false", None),
        (" delete.handling.mode=rewrite", Some("rewrite")),
    ] {
        let import = upserting(&[&format!("{UNWRAP}{settings}")]);
        import.expect(&["format: debezium"]);
        let pipeline = import.yaml.unwrap();
        assert_eq!(pipeline.lines().find_map(|line| line.strip_prefix("  deletes: ")), deletes, "{settings}");
    }
}

#[test]
fn added_fields_come_from_their_part_of_the_envelope() {
    upserting(&[&format!("{UNWRAP} add.fields=ts_ms,source.ts_ms,lsn,txId:tx,id")]).expect(&[
        "- set: { __ts_ms: { from: envelope.ts_ms } }",
        "- set: { __source_ts_ms: { from: envelope.source.ts_ms } }",
        "- set: { __lsn: { from: envelope.source.lsn } }",
        "- set: { __tx: { from: envelope.source.txId } }",
        "- set: { __id: { from: envelope.transaction.id } }",
    ]);
}

#[test]
fn only_the_sinks_that_read_envelopes_unwrap_them() {
    upserting(&["Flatten$Value"]).expect(&["format: connect", "envelopes: keep"]);
    translate(DEBEZIUM, &chain(&["Flatten$Value"])).expect(&["delete_flag: keep"]).expect_no("envelopes:");
}

#[test]
fn what_would_change_the_data_is_refused() {
    let cases = [
        (&["com.example.Encrypt"][..], "transforms.t0.type"),
        (&["Cast$Value spec=string"], "transforms.t0.spec"),
        (&["Filter"], "transforms.t0.predicate"),
        (&["Flatten$Value depth=1"], "transforms.t0.depth"),
        (&["Flatten$Value predicate=missing"], "transforms.t0.predicate"),
        (&["RegexRouter regex=(.*) replacement=$2"], "transforms.t0.replacement"),
        (&["TimestampConverter$Value field=a target.type=string format=YYYY"], "transforms.t0.format"),
        (&["TimestampConverter$Value field=a target.type=string format=yyyy-mm-dd"], "transforms.t0.format"),
        (&["TimestampConverter$Value field=a target.type=Date format=MM/dd"], "transforms.t0.format"),
        (&["TimestampRouter timestamp.format=yyyymmdd"], "transforms.t0.timestamp.format"),
        (&["io.confluent.connect.transforms.MessageTimestampRouter topic.format=a"], "transforms.t0.type"),
        (&["Flatten$Value", UNWRAP], "transforms.t1.type"),
        (&["ValueToKey fields=id", "MaskField$Value fields=id"], "pk.mode"),
        (&["ReplaceField$Key renames=a:b"], "pk.mode"),
    ];
    for (transforms, setting) in cases {
        expect_refused(CONFLUENT, &[(&format!("{UPSERT}\n{}", chain(transforms)), setting)]);
    }
}
