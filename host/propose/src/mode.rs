//! Chooses the mode, and whether the table has a row for each key or for each record.

use keylane_core::contract::Mode;

use crate::key::Key;
use crate::names;
use crate::observation::{History, Observation, common_fields};
use crate::proposal::{Choice, Facts, listed};
use crate::version::Version;

pub(crate) struct Delivery {
    pub mode: Choice<Mode>,
    /// `write: append`.
    pub appends: bool,
}

pub(crate) fn choose(facts: &Facts<'_>, key: &Key, version: &Version, histories: &[History<'_>]) -> Delivery {
    let deletes = facts.records.iter().filter(|record| record.is_delete).count();
    let is_state = deletes > 0 || facts.is_compacted;
    let table_exists = facts.target.only_table().is_some();
    let in_order = match version.is_counter && !is_state {
        true => Choice::new(Mode::Sequence).because("The version counts 1, 2, 3 for each key, with no gaps."),
        false => Choice::new(Mode::Every),
    };
    let event_field = common_fields(facts.upserts()).into_iter().find(|field| names::marks_event(field));
    let append = |warning: String| Delivery { mode: in_order.clone().but(warning), appends: true };
    match event_field {
        _ if key.choice.value.is_empty() => {
            return append("With no key, each record is appended as a row.".into());
        }
        _ if !key.has_index => {
            return append(format!(
                "No unique index of the table fits the records, so each record is appended as a row. For one row per \
                 key, add a unique index for {}, and run `keylane init` again.",
                listed(&key.choice.value)
            ));
        }
        Some(field) if !is_state && !table_exists => {
            return append(format!(
                "`{field}` suggests that records are events, so each is appended as a row. If each is its key's whole \
                 state, use `mode: latest` and remove `write`."
            ));
        }
        _ => {}
    }

    let partial = histories
        .iter()
        .flat_map(|history| history.windows(2))
        .filter(|pair| lacks_fields(pair[1], pair[0]))
        .count();
    let lack = format!("{partial} records lack fields that the record before them has");
    let mut mode = Choice::new(Mode::Latest);
    match partial {
        _ if facts.records.is_empty() => mode = mode.but("There is no record to look at, so each is assumed to be its key's whole state."),
        0 if histories.iter().any(|history| history.len() > 1) => mode = mode.because("A key's records have the same fields, so each looks like the key's whole state."),
        0 => mode = mode.because("No key repeats in the sample, so each record is taken for its key's whole state."),
        _ if version.choice.value == ["offset"] => mode = mode.because(format!("{lack}. They are applied in Kafka's order, and absent fields keep their values.")),
        _ if is_state => mode = mode.but(format!("{lack}. If they have only the changed fields, a late record's fields are lost.")),
        _ => mode = in_order.clone().but(format!("{lack}, so they may have only the changed fields, and none is skipped. If each is its key's whole state, use `mode: latest`.")),
    }
    mode.evidence.extend(
        facts
            .is_compacted
            .then(|| "The topic is compacted, so Kafka keeps only each key's last record too.".to_owned()),
    );
    mode.evidence.extend((deletes > 0).then(|| format!("Deletes in the sample: {deletes}.")));
    if mode.value == Mode::Latest && !is_state && !table_exists {
        mode.evidence.push(format!(
            "The table keeps one row per key. If records are events, use `write: append` and `mode: {}`.",
            in_order.value.name()
        ));
    }
    Delivery { mode, appends: false }
}

fn lacks_fields(record: &Observation, earlier: &Observation) -> bool {
    let Some((fields, earlier_fields)) = record.columns.as_ref().zip(earlier.columns.as_ref()) else {
        return false;
    };
    !record.is_delete && earlier_fields.iter().any(|field| fields.binary_search(field).is_err())
}
