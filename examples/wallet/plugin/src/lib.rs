//! Adds each transaction's amount to its wallet's balance.
//!
//! `balance = balance + ?` is not idempotent, and nothing here makes it so. The host calls the
//! plugin with each wallet's transactions in order and once, in the transaction that updates the guard.

use keylane_sdk::{Contract, Failure, Mode, Plugin, Record, Settings, Value, Written, each, sql};

struct Wallet;

impl Plugin for Wallet {
    fn new(_: &mut Settings) -> Self {
        Self
    }

    fn contract(&self) -> Contract {
        Contract::new(["value.wallet"], ["value.seq"]).mode(Mode::Sequence).select(["value.amount"]).raw_sql()
    }

    fn write(&mut self, batch: &[Record]) -> Written {
        each(batch, |record| {
            let parameters = [amount(record)?, record.key[0].as_str().into()];
            if sql::execute("UPDATE wallet SET balance = balance + ? WHERE id = ?", &parameters)? == 0 {
                sql::execute("INSERT INTO wallet (balance, id) VALUES (?, ?)", &parameters)?;
            }
            Ok(())
        })
    }
}

/// The amount's digits, never a float. An amount that the column would have to round is rejected.
fn amount(record: &Record) -> Result<Value, Failure> {
    let text = match &record.selected[0] {
        Some(Value::Integer(whole)) => whole.to_string(),
        Some(Value::Decimal(text) | Value::Text(text)) => text.clone(),
        _ => return Err("the transaction has no amount".into()),
    };
    let unsigned = text.strip_prefix('-').unwrap_or(&text);
    let (whole, cents) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    let is_digits =
        |part: &str, most| (1..=most).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit());
    match is_digits(whole, 28) && is_digits(cents, 2) {
        true => Ok(Value::Decimal(text)),
        false => Err(format!("the amount {text:?} is not a number with at most two decimals").into()),
    }
}

keylane_sdk::export!(Wallet);
