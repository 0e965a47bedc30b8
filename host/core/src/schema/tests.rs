//! The rules, on a database that has every type. tests/e2e/schema has the real databases.

use super::*;
use crate::fixtures::{contract, identify, message};
use crate::sql::{Column, Table};
use crate::wanted_table::WantedTable;

struct Standard;

impl ColumnTypes for Standard {
    fn check_name(&self, name: &str) -> Result<(), &'static str> {
        if name.len() > 8 { Err("too long") } else { Ok(()) }
    }

    fn sql_type(&self, wanted: DataType, _: &[DraftColumn], _: usize) -> String {
        match wanted {
            DataType::Boolean => "boolean".into(),
            DataType::Integer { .. } => "bigint".into(),
            DataType::Decimal { precision: Some(precision @ ..=20), scale } => {
                format!("numeric({precision},{scale})")
            }
            DataType::Decimal { .. } => "numeric(20,0)".into(),
            DataType::ShortNumber | DataType::Number => "numeric".into(),
            DataType::Text { length: Some(length) } => format!("varchar({length})"),
            DataType::Json => "json".into(),
            DataType::Timestamp { precision, .. } => format!("timestamp({precision})"),
            _ => "text".into(),
        }
    }

    fn capacity(&self, sql_type: &str) -> Option<DataType> {
        sql_type.parse().ok()
    }
}

/// A table with the key `id`, from a list such as `a int, b text`.
fn existing(columns: &str) -> Draft {
    let column = |text: &str| {
        let (name, sql_type) = text.split_once(' ').unwrap();
        Column { name: name.into(), sql_type: sql_type.into(), ..Column::default() }
    };
    let columns = ["id int"].into_iter().chain(columns.split(", ")).map(column).collect();
    Draft::new(&Standard, "t", Some(&Table { columns, unique: vec![vec!["id".into()]], ..Table::default() }))
}

/// `fields` are those of a JSON object, after its `id`.
fn fit(draft: &mut Draft, fields: &str) -> Result<(), String> {
    let contract = contract(&["value.id"], &["offset"]);
    let record = identify(&contract, message(0, 0, 0, Some(&format!(r#"{{"id":1,{fields}}}"#))));
    let table =
        WantedTable { key: vec!["id".into()], has_fields: true, evolves: true, ..WantedTable::default() };
    draft.fit(&table, &contract.version, &record)
}

fn changes(draft: &Draft) -> String {
    let changed = draft.columns.iter().filter(|column| column.change.is_some());
    Vec::from_iter(changed.map(|column| format!("{} {}", column.name, column.sql_type))).join(", ")
}

#[test]
fn plain_json_is_inferred_cautiously_and_in_the_order_of_its_text() {
    let mut draft = Draft::new(&Standard, "t", None);
    fit(&mut draft, r#""z":"2026-01-01","n":null,"f":1.0,"b":true,"big":9223372036854775808,"doc":[1]"#)
        .unwrap();
    assert_eq!(changes(&draft), "id bigint, z text, f numeric, b boolean, big numeric, doc json");
    assert_eq!(draft.key, [0]);
    draft.finish(false);
    assert!(changes(&draft).ends_with("doc json, n text"));
}

#[test]
fn a_value_widens_a_column_only_if_it_does_not_fit() {
    for (column, value, expected) in [
        ("a smallint", "32767", ""),
        ("a smallint", "32768", "a bigint"),
        ("a int unsigned", "-1", "a bigint"),
        ("a int", "2.0", ""),
        ("a int", "2.5", "a numeric"),
        ("a int", r#""text""#, ""),
        ("a int", r#""99999999999""#, "a bigint"),
        ("a numeric(5,2)", r#""1234.5""#, "a numeric(6,2)"),
        ("a numeric(5,2)", "999.990", ""),
        ("a numeric(5,2)", "1.234", "a numeric(6,3)"),
        ("a numeric(5,2)", "1e3", "a numeric(6,2)"),
        ("a varchar(2)", r#""éé""#, ""),
        ("a varchar(2)", r#""abc""#, "a varchar(255)"),
        ("a timestamp(0)", r#""2026-01-01T00:00:00.000Z""#, ""),
        ("a timestamp(0)", r#""2026-01-01T00:00:00.5Z""#, "a timestamp(6)"),
        ("A text", "1", ""),
    ] {
        let mut draft = existing(column);
        fit(&mut draft, &format!(r#""a":{value}"#)).unwrap();
        assert_eq!(changes(&draft), expected, "{column} {value}");
    }
}

#[test]
fn a_declared_type_widens_and_never_narrows() {
    let read = |text: &str| text.parse::<DataType>().unwrap();
    for (column, declared, expected) in [
        ("int", "bigint", Some("bigint")),
        ("bigint", "int", None),
        ("bigint unsigned", "bigint", None),
        ("int unsigned", "bigint", None),
        ("mediumint", "int", None),
        ("tinyint", "smallint", None),
        ("smallint unsigned", "bigint", Some("bigint")),
        ("int", "int unsigned", Some("bigint")),
        ("bigint", "bigint unsigned", Some("decimal(20,0)")),
        ("int", "decimal(5,2)", Some("decimal(12,2)")),
        ("decimal(10,2)", "decimal(6,4)", Some("decimal(12,4)")),
        ("int", "double", Some("double")),
        ("bigint", "double", None),
        ("float", "double", Some("double")),
        ("varchar(4)", "varchar(9)", Some("varchar(9)")),
        ("varchar(4)", "text", None),
        ("text", "varchar(4)", None),
        ("date", "timestamp(3)", Some("timestamp(3)")),
        ("int", "varchar(9)", None),
    ] {
        assert_eq!(
            widen::for_schema(read(column), read(declared)),
            expected.map(read),
            "{column} {declared}"
        );
    }
}

#[test]
fn a_record_that_cannot_fit_names_its_field_and_changes_nothing() {
    for (fields, expected) in [
        (r#""new":1,"a":1e30"#, r#"the field "a" doesn't fit `t`.`a` (numeric(5,2))"#),
        (r#""new":1,"a":"007""#, "another spelling"),
        (r#""a":"-007""#, "another spelling"),
        (r#""a":1,"A":2"#, r#""A": another field has that name"#),
        (r#""new":1,"NEW":2"#, r#""NEW": another field has that name"#),
        (r#""new":1,"much_too_long":2"#, r#""much_too_long": too long"#),
        (r#""a\n":1"#, "control character"),
        (r#""":1"#, "is empty"),
        (r#""b":1,"c":1,"d":1"#, r#""d": the table would have more than limits.columns, 4"#),
    ] {
        let mut draft = existing("a numeric(5,2)");
        draft.max_columns = 4;
        let error = fit(&mut draft, fields).unwrap_err();
        assert!(error.contains(expected), "{error}");
        assert_eq!(changes(&draft), "");
    }
}

#[test]
fn a_field_that_replaces_one_of_its_kind_may_be_a_rename() {
    for (fields, is_rename) in
        [(r#""a":1,"new":"x""#, true), (r#""a":1,"new":1"#, false), (r#""a":1,"b":null,"new":"x""#, false)]
    {
        let mut draft = existing("a int, b text");
        fit(&mut draft, fields).unwrap();
        let expected = is_rename.then(|| Rename { old: vec!["b".into()], new: "new".into() });
        assert_eq!(draft.renames, Vec::from_iter(expected), "{fields}");
    }
}

#[test]
fn a_rename_names_every_column_that_it_may_continue() {
    let renames = |columns: &str, placed: &[usize], first_added: usize| {
        let found = renames::find(&existing(columns).columns, placed, first_added, true);
        Vec::from_iter(found.iter().map(|Rename { old, new }| format!("{} to {new}", old.join(" or "))))
    };
    assert_eq!(renames("gone text, n int, tel text, phone text", &[0, 4], 4), ["gone or tel to phone"]);
    assert_eq!(renames("tel text, note text, phone text", &[0, 2, 3], 2), ["tel to note", "tel to phone"]);
}

#[test]
fn a_code_is_not_stored_as_a_number() {
    for (column, value) in [("a int", "12E3"), ("a double", "007")] {
        let error = fit(&mut existing(column), &format!(r#""a":"{value}""#)).unwrap_err();
        assert!(error.contains("another spelling"), "{error}");
    }
}

#[test]
fn columns_that_differ_only_in_letter_case_each_take_their_own_field() {
    let mut draft = existing("a int, A int");
    fit(&mut draft, r#""a":3000000000,"A":1,"new":1"#).unwrap();
    assert_eq!(changes(&draft), "a bigint, new bigint");
}
