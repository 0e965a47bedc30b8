//! Keeps decimals exact in a statement that a plugin wrote itself.

use keylane_core::sql::Value;

use crate::session::Syntax;

const SYNTAX: Syntax = Syntax {
    backslash_escapes: true,
    escape_strings: false,
    dollar_quotes: false,
    backticks: true,
    hash_comments: true,
    dashes_need_space: true,
    nested_comments: false,
    double_question_mark: false,
};

/// A decimal is sent as text, and MySQL computes with text in floating point. This casts it back.
pub(super) fn decimal_parameter(scale: usize) -> String {
    format!("CAST(? AS DECIMAL(65,{scale}))")
}

/// Replaces the placeholder of each decimal with a [`decimal_parameter`].
pub(super) fn cast_decimals(statement: &str, parameters: &[Value]) -> String {
    let mut cast = String::with_capacity(statement.len());
    let mut parameters = parameters.iter();
    for token in SYNTAX.tokens(statement) {
        match (token == "?").then(|| parameters.next()).flatten() {
            Some(Value::Decimal(text)) => {
                cast += &decimal_parameter(text.split_once('.').map_or(0, |(_, fraction)| fraction.len()));
            }
            _ => cast += token,
        }
    }
    cast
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
        #![proptest_config(keylane_core::fixtures::seeded())]

        #[test]
        fn casting_changes_nothing_else_in_any_statement(statement in r#"([?'"`\\#é \n]|/\*|\*/|--){0,12}"#) {
            let cast = cast_decimals(&statement, &vec![Value::Decimal("1".into()); 12]);
            prop_assert_eq!(cast.replace("CAST(? AS DECIMAL(65,0))", "?"), statement);
        }

        #[test]
        fn a_question_mark_inside_a_string_is_no_placeholder(text in r#"[?'"`\\#é/*-]{0,8}"#) {
            let string = format!("'{}'", text.replace('\\', r"\\").replace('\'', "''"));
            let cast = cast_decimals(&format!("{string}?"), &[Value::Decimal("1".into())]);
            prop_assert_eq!(cast, format!("{string}CAST(? AS DECIMAL(65,0))"));
        }
    }
}
