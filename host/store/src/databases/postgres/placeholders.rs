//! Turns the placeholders `?` into `$1`, `$2` and so on.

use std::fmt::Write;

use crate::session::Syntax;

const SYNTAX: Syntax = Syntax {
    backslash_escapes: false,
    escape_strings: true,
    dollar_quotes: true,
    backticks: false,
    hash_comments: false,
    dashes_need_space: false,
    nested_comments: true,
    double_question_mark: true,
};

/// As in JDBC, `??` stands for the question mark of an operator.
pub(super) fn numbered(sql: &str) -> String {
    let mut text = String::with_capacity(sql.len());
    let mut count = 0;
    for token in SYNTAX.tokens(sql) {
        match token {
            "??" => text.push('?'),
            "?" => {
                count += 1;
                let _ = write!(text, " ${count} ");
            }
            _ => text += token,
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_placeholders_are_numbered() {
        let noise = r#"'\', '?''?', E'\'?''?', "?", $$?$$, $a$ $$? $a$, a$b$ /* /* ? */ ? */ -- ?"#;
        assert_eq!(numbered(&format!("?,{noise}\nx ?? ?")), format!(" $1 ,{noise}\nx ?  $2 "));
    }

    proptest! {
        #![proptest_config(keylane_core::fixtures::seeded())]

        #[test]
        fn a_statement_with_no_question_mark_is_unchanged(sql in r#"([E'"$\\é \n]|/\*|\*/|--){0,12}"#) {
            prop_assert_eq!(numbered(&sql), sql);
        }
    }
}
