//! Runs a statement that a plugin wrote itself.

use keylane_core::sql::{Row, Value};
use keylane_core::text::quote;
use keylane_core::value::number::Decimal;

use super::fit::utc;
use super::sql::TargetSql;
use crate::error::{DbResult, Kind};
use crate::session::{Answer, Session};

/// No statement that starts with one of these words can end a transaction. A second statement can't follow it,
/// because it is sent as a prepared statement.
const VERBS: [&str; 6] = ["SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "REPLACE"];

/// The limits on a decimal parameter, which are the same for all databases: its digits, and its digits after the point.
const MAX_DIGITS: usize = 65;
const MAX_SCALE: u64 = 30;

const TIMESTAMP_PRECISION: u32 = 6;

pub(super) async fn run(
    session: &mut Session,
    sql: &dyn TargetSql,
    statement: &str,
    mut parameters: Row,
) -> DbResult<Answer> {
    let verb = statement.trim_start().split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
    if !VERBS.iter().any(|allowed| allowed.eq_ignore_ascii_case(verb)) {
        let allowed = VERBS.join(", ");
        return Err(Kind::Setup.error(format!(
            "a plugin's SQL must start with one of {allowed}, and {} doesn't",
            quote(statement)
        )));
    }
    for parameter in &mut parameters {
        match parameter {
            Value::Timestamp(text) => {
                *text = utc(text, TIMESTAMP_PRECISION, sql.calendar())
                    .map_err(|reason| Kind::Data.error(format!("{} {reason}", quote(text))))?
            }
            Value::Decimal(text) => *text = without_exponent(text)?,
            _ => {}
        }
    }
    let statement = sql.raw_statement(statement, &parameters);
    session.call(&statement, parameters).await
}

fn without_exponent(text: &str) -> DbResult<String> {
    Decimal::parse(text)
        .filter(|number| number.scale() <= MAX_SCALE)
        .and_then(|number| number.to_plain())
        .filter(|plain| plain.bytes().filter(u8::is_ascii_digit).count() <= MAX_DIGITS)
        .ok_or_else(|| Kind::Data.error(format!("{} is not a decimal that SQL can hold", quote(text))))
}
