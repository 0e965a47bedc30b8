//! The setting `statuses`: what a response's status means, where the usual meaning is wrong for this API.

use keylane_sdk::http::{self, Meaning, Response};
use keylane_sdk::{Failure, Settings};

const OUTCOMES: &[(&str, Outcome)] = &[
    ("done", Outcome::Done),
    ("retry", Outcome::Failed(Meaning::Retry)),
    ("hold", Outcome::Failed(Meaning::Reject)),
    ("stop", Outcome::Failed(Meaning::Fatal)),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    Done,
    Failed(Meaning),
}

/// A code comes before a class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Pattern {
    Code(u16),
    /// The first digit.
    Class(u16),
}

/// The first rule that matches applies.
#[derive(Clone, Default)]
pub struct Statuses(Vec<(Pattern, Outcome)>);

impl Statuses {
    pub fn read(settings: &mut Settings) -> Self {
        let pairs = settings.pairs("statuses");
        let rules = pairs.iter().filter_map(|(pattern, outcome)| {
            parse(pattern, outcome).map_err(|reason| settings.problem("statuses", reason)).ok()
        });
        let mut rules = Vec::from_iter(rules);
        rules.sort_by_key(|(pattern, _)| *pattern);
        Self(rules)
    }

    /// The rules for deletes, where these are their own. A resource that is not there has been deleted, unless one of
    /// these rules names that very code.
    pub fn for_deletes(self, general: &Self) -> Self {
        let (codes, classes): (Vec<_>, Vec<_>) =
            self.0.into_iter().partition(|(pattern, _)| matches!(pattern, Pattern::Code(_)));
        let gone = [404, 410].map(|code| (Pattern::Code(code), Outcome::Done));
        Self([&codes[..], &gone[..], &classes[..], &general.0[..]].concat())
    }

    pub fn check(&self, response: &Response<Vec<u8>>) -> Result<(), Failure> {
        match self.outcome(response.status().as_u16()) {
            None => http::check(response),
            Some(Outcome::Done) => Ok(()),
            Some(Outcome::Failed(meaning)) => http::check_as(response, meaning),
        }
    }

    fn outcome(&self, status: u16) -> Option<Outcome> {
        let patterns = [Pattern::Code(status), Pattern::Class(status / 100)];
        self.0.iter().find(|(pattern, _)| patterns.contains(pattern)).map(|(_, outcome)| *outcome)
    }
}

fn parse(pattern: &str, outcome: &str) -> Result<(Pattern, Outcome), &'static str> {
    let pattern = pattern.trim().to_ascii_lowercase();
    let pattern = match (pattern.parse::<u16>(), pattern.strip_suffix("xx").map(str::parse::<u16>)) {
        (Ok(code @ 200..=599), _) => Pattern::Code(code),
        (_, Some(Ok(class @ 2..=5))) => Pattern::Class(class),
        _ => return Err("each key of `statuses` must be a code from 200 to 599, or a class such as 4xx"),
    };
    let outcome = OUTCOMES.iter().find(|(word, _)| word.eq_ignore_ascii_case(outcome.trim()));
    Ok((pattern, outcome.ok_or("each value of `statuses` must be done, retry, hold or stop")?.1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn statuses(rules: &[(&str, &str)]) -> Statuses {
        Statuses(rules.iter().map(|(pattern, outcome)| parse(pattern, outcome).unwrap()).collect())
    }

    #[test]
    fn a_delete_of_what_is_gone_is_done_unless_its_own_rule_names_the_code() {
        let general = statuses(&[("404", "hold"), ("5XX", "Stop")]);
        let deletes = statuses(&[("410", "retry"), ("4xx", "hold")]).for_deletes(&general);
        let expected = [Outcome::Failed(Meaning::Retry), Outcome::Failed(Meaning::Reject)];
        assert_eq!([410, 400].map(|code| deletes.outcome(code)), expected.map(Some));
        assert_eq!(deletes.outcome(404), Some(Outcome::Done));
        assert_eq!(
            [503, 200].map(|code| deletes.outcome(code)),
            [Some(Outcome::Failed(Meaning::Fatal)), None]
        );
    }

    #[test]
    fn a_wrong_rule_is_refused() {
        for (pattern, outcome) in
            [("199", "done"), ("600", "done"), ("1xx", "done"), ("40x", "done"), ("404", "skip")]
        {
            assert!(parse(pattern, outcome).is_err(), "{pattern}: {outcome}");
        }
    }
}
