//! The proposal for a change stream, whose records name their table, their primary key and their position.

use std::collections::BTreeMap;

use keylane_core::contract::Mode;

use crate::key;
use crate::observation::Origin;
use crate::proposal::{Choice, Facts, Proposal, listed};

pub(crate) fn propose(facts: &Facts<'_>) -> Proposal {
    let origins: Vec<&Origin> = facts.records.iter().filter_map(|record| record.source.as_ref()).collect();
    let by_table: BTreeMap<&str, &Origin> =
        origins.iter().map(|origin| (origin.table.as_str(), *origin)).collect();
    let mut proposal = Proposal {
        table: Choice::new(facts.target.setting.clone()),
        key: primary_key(facts, &by_table),
        version: position(&origins),
        mode: Choice::new(Mode::Latest.name())
            .because("Each change has the whole row, so only a row's newest change matters."),
        ..Proposal::default()
    };
    // Without a primary key at the source, a unique index of the target can still identify the rows.
    if let [Origin { primary_key: Err(_), .. }] = by_table.values().copied().collect::<Vec<_>>()[..]
        && facts.target.only_table().is_some()
        && let key @ key::Key { has_index: true, .. } = key::choose(facts)
    {
        proposal.key = key.choice;
        proposal.columns = key.columns;
    }
    proposal
}

fn primary_key(facts: &Facts<'_>, by_table: &BTreeMap<&str, &Origin>) -> Choice<Vec<String>> {
    let mut choice = Choice::new(vec!["source.key".to_owned()]);
    if by_table.is_empty() {
        return choice.but("There is no change to look at, so the source is assumed to have a primary key.");
    }
    for (name, origin) in by_table {
        let target = facts.target.only_table().or_else(|| facts.target.tables.get(*name)?.as_ref());
        let Ok(columns) = &origin.primary_key else {
            let result = match target {
                Some(_) => "Its records are held",
                None => "Its changes are appended to a change log",
            };
            let reason = origin.primary_key.as_ref().err().map_or("", String::as_str);
            choice = choice.but(format!("`{name}` has no primary key in the stream: {reason}. {result}."));
            continue;
        };
        choice = choice.because(format!("The primary key of `{name}` is {}.", listed(columns)));
        let is_key = |index: &Vec<String>| {
            index.len() == columns.len()
                && index.iter().all(|own| columns.iter().any(|column| column.eq_ignore_ascii_case(own)))
        };
        choice = match target.map(|table| table.unique.iter().any(is_key)) {
            Some(true) => choice.because("Its target table has a unique index on those columns."),
            Some(false) => choice.but(format!(
                "Add a unique index on {} to the target table of `{name}`, or its records are held.",
                listed(columns)
            )),
            None => choice,
        };
    }
    choice
}

fn position(origins: &[&Origin]) -> Choice<Vec<String>> {
    let offset = Choice::new(vec!["offset".to_owned()]);
    match origins.iter().find_map(|origin| origin.position.err()) {
        _ if origins.is_empty() => offset.but("There is no change to look at, so Kafka's order is used."),
        Some(reason) => offset.but(format!(
            "A change has no position in the source's log ({reason}), so Kafka's order is used. All changes of a row \
             must then be in one partition."
        )),
        None => Choice::new(vec!["source.position".to_owned()]).because("Every change has its position in the source's log."),
    }
}
