//! A plugin's own statements.

use keylane_core::sql::{Row, Value};
use keylane_core::text::quote;
use keylane_core::value::number::Decimal;

use super::fit::utc;
use crate::Connection;
use crate::dialect::Dialect;
use crate::driver::Answer;
use crate::error::{DbResult, Kind};

/// None of these can end a transaction, and a prepared statement can't have a second one behind it.
const VERBS: [&str; 6] = ["SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "REPLACE"];

/// The most digits that MySQL's DECIMAL has, and the most after the point.
const MYSQL_PRECISION: usize = 65;
const MYSQL_SCALE: u64 = 30;

pub(super) async fn run(
    connection: &mut Connection,
    statement: &str,
    mut parameters: Row,
) -> DbResult<Answer> {
    let verb = statement.trim_start().split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
    if !VERBS.iter().any(|allowed| allowed.eq_ignore_ascii_case(verb)) {
        let allowed = VERBS.join(", ");
        return Err(Kind::Setup.error(format!(
            "a plugin's SQL starts with one of {allowed}, and {} doesn't",
            quote(statement)
        )));
    }
    for parameter in &mut parameters {
        match parameter {
            Value::Timestamp(text) => {
                *text = utc(text, 6, connection.dialect())
                    .map_err(|why| Kind::Data.error(format!("{} {why}", quote(text))))?
            }
            Value::Decimal(text) => *text = plain(text)?,
            _ => {}
        }
    }
    match connection.dialect() {
        Dialect::Mysql => connection.call(&cast_decimals(statement, &parameters), parameters).await,
        Dialect::Postgres | Dialect::Sqlite => connection.call(statement, parameters).await,
    }
}

fn plain(text: &str) -> DbResult<String> {
    let plain = Decimal::parse(text)
        .filter(|number| number.scale() <= MYSQL_SCALE)
        .and_then(|number| number.to_plain());
    let fits = |plain: &String| plain.bytes().filter(u8::is_ascii_digit).count() <= MYSQL_PRECISION;
    plain
        .filter(fits)
        .ok_or_else(|| Kind::Data.error(format!("{} is not a decimal that SQL can hold", quote(text))))
}

/// A decimal travels as text, and `balance + ?` with text is computed in floating point.
fn cast_decimals(statement: &str, parameters: &[Value]) -> String {
    let (mut cast, mut rest) = (String::with_capacity(statement.len()), statement);
    let mut parameters = parameters.iter();
    while !rest.is_empty() {
        let (token, after) = rest.split_at(token_length(rest));
        match (token == "?").then(|| parameters.next()).flatten() {
            Some(Value::Decimal(text)) => {
                let scale = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
                cast += &format!("CAST(? AS DECIMAL({MYSQL_PRECISION},{scale}))");
            }
            _ => cast += token,
        }
        rest = after;
    }
    cast
}

/// The length of the string, quoted name, comment or single character that `sql` starts with.
fn token_length(sql: &str) -> usize {
    let until =
        |start: usize, end: &str| sql[start..].find(end).map_or(sql.len(), |at| start + at + end.len());
    match sql.as_bytes() {
        [b'`', ..] => until(1, "`"),
        [b'/', b'*', ..] => until(2, "*/"),
        [b'#', ..] | [b'-', b'-', b' ' | b'\t' | b'\r' | b'\n', ..] => until(1, "\n"),
        [quote @ (b'\'' | b'"'), rest @ ..] => {
            let mut escaped = false;
            let closes = |byte: &u8| {
                let closes = !escaped && byte == quote;
                escaped = !escaped && *byte == b'\\';
                closes
            };
            rest.iter().position(closes).map_or(sql.len(), |at| at + 2)
        }
        _ => sql.chars().next().map_or(0, char::len_utf8),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_the_placeholders_of_decimals_are_cast() {
        let parameters = [Value::Integer(1), Value::Decimal("0.25".into())];
        let noise = "SELECT 'é\\'?', \"?\", `?`, ? /* ? */ -- ?\n, 1--";
        assert_eq!(
            cast_decimals(&format!("{noise}?"), &parameters),
            format!("{noise}CAST(? AS DECIMAL(65,2))")
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn casting_changes_nothing_else_in_any_statement(statement in r#"([?'"`\\#é \n]|/\*|\*/|--){0,12}"#) {
            let cast = cast_decimals(&statement, &vec![Value::Decimal("1".into()); 12]);
            prop_assert_eq!(cast.replace("CAST(? AS DECIMAL(65,0))", "?"), statement);
        }

        #[test]
        fn a_mark_inside_a_string_is_no_placeholder(text in r#"[?'"`\\#é/*-]{0,8}"#) {
            let string = format!("'{}'", text.replace('\\', r"\\").replace('\'', "''"));
            let cast = cast_decimals(&format!("{string}?"), &[Value::Decimal("1".into())]);
            prop_assert_eq!(cast, format!("{string}CAST(? AS DECIMAL(65,0))"));
        }
    }
}
