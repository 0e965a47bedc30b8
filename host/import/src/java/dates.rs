//! `SimpleDateFormat`'s patterns. A `cast` step has the same letters, but some of them mean something else there.

use keylane_core::transform::{TimeCast, TimeForm};

/// The runs of letters that mean the same in both.
const SAME: &[&str] = &[
    "yyyy", "M", "MM", "MMM", "MMMM", "d", "dd", "EEE", "EEEE", "H", "HH", "h", "hh", "a", "m", "mm", "s",
    "ss", "SSS",
];

const OFFSETS: &[&str] = &["X", "XX", "XXX", "Z"];

pub fn check(pattern: &str) -> Result<(), String> {
    if pattern.contains('%') {
        return Err("a pattern with `%` would be read as strftime's".into());
    }
    if pattern.matches('\'').count() % 2 == 1 {
        return Err("the pattern has a quote that is not closed".into());
    }
    let unquoted: Vec<&str> = pattern.split('\'').step_by(2).collect();
    let runs = unquoted.iter().flat_map(|text| text.as_bytes().chunk_by(|a, b| a == b));
    let runs: Vec<_> = runs.filter(|run| run[0].is_ascii_alphabetic()).map(String::from_utf8_lossy).collect();
    if unquoted.iter().any(|text| text.contains(['[', ']', '{', '}', '#'])) {
        return Err("put quotes around the brackets, braces and `#` of the pattern".into());
    }
    if let Some(run) =
        runs.iter().find(|run| !SAME.contains(&run.as_ref()) && !OFFSETS.contains(&run.as_ref()))
    {
        return Err(match run.as_bytes()[0] {
            b'S' => format!(
                "Java takes `{run}` as a count of milliseconds, and not as a fraction; only `SSS` is both"
            ),
            b'Y' => {
                "`Y` is the year of the week, which is wrong around New Year; `yyyy` is the calendar's".into()
            }
            b'y' => {
                "Java chooses the century of a short year by today's date; only `yyyy` is translated".into()
            }
            _ => format!("keylane has no pattern that means the same as `{run}`"),
        });
    }
    let has = |letter: char| runs.iter().any(|run| run.starts_with(letter));
    if has('h') != has('a') {
        return Err("`h` counts the hours from 1 to 12, so it needs `a`; `H` counts them from 0 to 23".into());
    }
    if runs.is_empty() {
        return Err("the pattern has no part of a date or time".into());
    }
    pattern.parse::<TimeForm>().map(drop)
}

/// A pattern such as `MM/dd` can write a time, but not read one.
pub fn check_for_reading(pattern: &str) -> Result<(), String> {
    check(pattern)?;
    TimeCast::new(vec![pattern.parse()?], None).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_letters_with_the_same_meaning_pass() {
        for pattern in ["yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "dd/MM/yyyy hh:mm a", "yyyyMMdd", "HH 'o''clock'"] {
            assert_eq!(check(pattern), Ok(()), "{pattern}");
        }
        for pattern in
            ["YYYY-MM-dd", "dd.MM.yy", "ss.SSSSSS", "hh:mm", "yyyy z", "yyyy'", "%Y", "yyyy[MM]", "'x'"]
        {
            assert!(check(pattern).is_err(), "{pattern}");
        }
    }
}
