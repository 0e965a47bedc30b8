//! Chooses the key. The table's unique index counts most, then the Kafka key, and last a field's name.

use keylane_core::contract::MAX_PARTS;
use keylane_core::contract::selector::Selector;
use keylane_core::sql::{NullReplacement, Table};

use crate::observation::{Observation, common_fields, histories, is_common, spread_keys};
use crate::proposal::{Choice, Facts, Proposal, listed};
use crate::{names, version};

pub(crate) struct Key {
    /// Has no parts if nothing identifies a record.
    pub choice: Choice<Vec<String>>,
    /// The parts that need an entry in `columns`.
    pub columns: Vec<(String, String)>,
    /// Whether the table has a unique index on the key, or will be created with one.
    pub has_index: bool,
}

/// One part of a key.
#[derive(Clone)]
struct Part {
    selector: String,
    column: String,
    /// The part of the Kafka key that it reads, or always equals.
    in_kafka_key: Option<String>,
}

pub(crate) fn choose(facts: &Facts<'_>) -> Key {
    let kafka_key = kafka_key(facts);
    let mut key = match facts.target.only_table() {
        Some(table) if let Some(key) = by_index(facts, table, &kafka_key) => key,
        table => {
            let key = without_index(facts, kafka_key);
            if table.is_some() { Key { columns: Vec::new(), has_index: false, ..key } } else { key }
        }
    };
    let histories = histories(facts.records, &key.choice.value);
    if !histories.is_empty() {
        let repeated = histories.iter().filter(|history| history.len() > 1).count();
        key.choice
            .evidence
            .push(format!("Keys in the sample: {}. With several records: {repeated}.", histories.len()));
    }
    if let spread @ 1.. = spread_keys(&histories) {
        key.choice.warnings.push(format!(
            "{spread} of {} keys have records in several partitions, so Kafka doesn't keep their order.",
            histories.len()
        ));
    }
    key
}

/// A new column for the Kafka key would be text. So an integer that a field repeats is read from that field, which
/// `source.key_field` gives to tombstones too.
pub(crate) fn prefer_integer_field(facts: &Facts<'_>, proposal: &mut Proposal) {
    let [(column, selector)] = &proposal.columns[..] else { return };
    let field = Selector::Value(vec![column.clone()]).to_string();
    let repeats_integer = |record: &Observation| {
        record.get(&field).is_some_and(|text| record.get("key") == Some(text) && text.parse::<i64>().is_ok())
    };
    let is_new_column =
        selector == "key" && proposal.key.value == ["key"] && facts.target.only_table().is_none();
    if is_new_column && facts.upserts().next().is_some() && facts.upserts().all(repeats_integer) {
        proposal.key_field = proposal.columns.pop().map(|(column, _)| column);
        proposal.key.value = vec![field];
        proposal.key.evidence.push("A tombstone gets that field from `source.key_field`.".into());
    }
}

fn of_parts(parts: &[Part], choice: Choice<()>) -> Key {
    let has_own_column = |part: &&Part| matches!(&names::path_of(&part.selector)[..], [name] if name.to_lowercase() == part.column.to_lowercase());
    let mapped = parts.iter().filter(|part| !has_own_column(part));
    Key {
        choice: choice.map(|()| parts.iter().map(|part| part.selector.clone()).collect()),
        columns: mapped.map(|part| (part.column.clone(), part.selector.clone())).collect(),
        has_index: !parts.is_empty(),
    }
}

/// The parts of the Kafka key. None if many records have no key that is text or a JSON object.
fn kafka_key(facts: &Facts<'_>) -> Vec<Part> {
    let values = common_fields(facts.upserts());
    let may_have_tombstones = facts.is_compacted || facts.records.iter().any(|record| record.is_tombstone);
    let part = |selector: &str| {
        let name = names::path_of(selector).join("_");
        let is_twin = |field: &&str| {
            let mut pairs = facts.upserts().filter_map(|record| record.get(field).zip(record.get(selector)));
            pairs.all(|(in_value, in_key)| in_value == in_key)
        };
        let twins = values
            .iter()
            .copied()
            .filter(is_twin)
            .filter_map(|field| Some((field, names::value_field(field)?)));
        let twin = twins.min_by_key(|(field, column)| (*column != name, !names::is_id(field)));
        let in_kafka_key = Some(selector.to_owned());
        match twin {
            // A tombstone can give a field of the value only if its Kafka key has a field of that name.
            Some((field, column)) if column == name || !may_have_tombstones => {
                Part { selector: field.into(), column, in_kafka_key }
            }
            Some((_, column)) => Part { selector: selector.into(), column, in_kafka_key },
            None => {
                let column = if name.is_empty() { "id".to_owned() } else { name };
                let is_taken = facts
                    .upserts()
                    .flat_map(|record| record.columns.iter().flatten())
                    .any(|name| name.eq_ignore_ascii_case(&column));
                Part {
                    selector: selector.into(),
                    column: if is_taken { format!("key_{column}") } else { column },
                    in_kafka_key,
                }
            }
        }
    };
    let selectors =
        common_fields(facts.records.iter()).into_iter().filter(|selector| selector.starts_with("key"));
    Some(selectors.map(part).collect::<Vec<_>>()).filter(|parts| parts.len() <= MAX_PARTS).unwrap_or_default()
}

/// The key for a unique index that the records can fill. An index that agrees with the Kafka key is preferred.
fn by_index(facts: &Facts<'_>, table: &Table, kafka_key: &[Part]) -> Option<Key> {
    let covers_kafka_key = |parts: &[Part]| {
        kafka_key.iter().all(|wanted| parts.iter().any(|part| part.in_kafka_key == wanted.in_kafka_key))
    };
    let filled = table.unique.iter().filter_map(|index| fill(facts, table, index, kafka_key));
    let parts = filled.min_by_key(|parts| !covers_kafka_key(parts))?;
    let columns = listed(parts.iter().map(|part| &part.column));
    let choice = Choice::new(()).because(format!("The table has a unique index on {columns}."));
    let has_bare_key = parts.iter().any(|part| part.selector == "key" && !has_field(facts, &part.column));
    let choice = match () {
        () if facts.records.is_empty() => {
            choice.but("No record shows that the values have fields with those names.")
        }
        () if kafka_key.is_empty() => choice.but(no_kafka_key(facts)),
        () if has_bare_key => {
            choice.but(format!("No field fills {columns}, so the Kafka key is assumed to belong there."))
        }
        () if covers_kafka_key(&parts) => choice.because("The Kafka key agrees with that index."),
        () => choice.but(
            "The Kafka key is not part of that index. Check that the index identifies what a record changes.",
        ),
    };
    Some(of_parts(&parts, choice))
}

/// A selector for each column of `index`.
fn fill(facts: &Facts<'_>, table: &Table, index: &[String], kafka_key: &[Part]) -> Option<Vec<Part>> {
    let values = common_fields(facts.upserts());
    let by_name = |column: &String| {
        let is_named = |name: &str| name.to_lowercase() == column.to_lowercase();
        let in_kafka_key = kafka_key
            .iter()
            .find(|part| is_named(&part.column) && (part.selector != "key" || has_field(facts, column)));
        let field = values.iter().find(|field| names::value_field(field).is_some_and(|name| is_named(&name)));
        let assumed = facts.records.is_empty().then(|| Selector::Value(vec![column.clone()]).to_string());
        let in_value = field.map(|field| field.to_string()).or(assumed);
        in_kafka_key.cloned().or(in_value.map(|selector| Part {
            selector,
            column: column.clone(),
            in_kafka_key: None,
        }))
    };
    if let Some(parts) = index.iter().map(by_name).collect() {
        return Some(parts);
    }
    // A Kafka key that no field repeats may be meant for the index, unless the database numbers that column itself.
    let ([column], [only]) = (index, kafka_key) else { return None };
    let is_numbered = table
        .columns
        .iter()
        .any(|own| own.name == *column && own.null_replacement == Some(NullReplacement::NextNumber));
    let is_number = facts
        .records
        .iter()
        .filter_map(|record| record.get(&only.selector))
        .all(|key| key.parse::<i64>().is_ok());
    let is_free = !has_field(facts, &only.column) && (is_number || !is_numbered);
    is_free.then(|| vec![Part { column: column.clone(), ..only.clone() }])
}

fn has_field(facts: &Facts<'_>, name: &str) -> bool {
    facts
        .upserts()
        .any(|record| record.columns.iter().flatten().any(|field| field.eq_ignore_ascii_case(name)))
}

fn without_index(facts: &Facts<'_>, kafka_key: Vec<Part>) -> Key {
    if facts.records.is_empty() {
        let part = Part { selector: "key".into(), column: "id".into(), in_kafka_key: None };
        return of_parts(
            &[part],
            Choice::new(()).but("There is no record to look at, so the Kafka key is assumed."),
        );
    }
    if kafka_key.is_empty() {
        return by_name(facts);
    }
    let keyed = facts.records.iter().filter(|record| record.has_kafka_key).count();
    let mut choice =
        Choice::new(()).because(format!("{keyed} of {} records have a Kafka key.", facts.records.len()));
    for Part { selector, column, in_kafka_key } in &kafka_key {
        if has_field(facts, column) {
            let part = in_kafka_key.as_ref().unwrap_or(selector);
            choice.evidence.push(format!("The field `{column}` always equals `{part}`."));
        }
    }
    of_parts(&kafka_key, choice)
}

/// A field that is named as the topic's own id, or else the only id for which a version rises.
fn by_name(facts: &Facts<'_>) -> Key {
    let mut ids = common_fields(facts.upserts());
    ids.retain(|field| {
        names::value_field(field).is_some() && names::is_id(field) && !names::marks_event(field)
    });
    let has_version = |field: &&str| {
        let key = [field.to_string()];
        version::has_rising_counter(facts, &key, &histories(facts.records, &key))
    };
    let versioned: Vec<&str> = ids.iter().copied().filter(has_version).collect();
    let own = ids
        .iter()
        .copied()
        .filter(|field| names::is_id_of(field, facts.topic))
        .min_by_key(|field| field.len());
    let choice = Choice::new(()).but(no_kafka_key(facts));
    match own.or(versioned.first().copied().filter(|_| versioned.len() == 1)) {
        Some(field) => {
            let column = names::path_of(field).concat();
            let warning = format!("`{field}` is a guess from its name. Records that share it share one row.");
            of_parts(&[Part { selector: field.into(), column, in_kafka_key: None }], choice.but(warning))
        }
        None if ids.is_empty() => of_parts(&[], choice.but("No field is named like an id.")),
        None => of_parts(
            &[],
            choice.but(format!("Nothing shows which of these fields identifies a record: {}.", listed(ids))),
        ),
    }
}

fn no_kafka_key(facts: &Facts<'_>) -> String {
    let keyed = facts.records.iter().filter(|record| record.has_kafka_key).count();
    let total = facts.records.len();
    match is_common(keyed, total) {
        true => {
            "The Kafka keys are neither text nor JSON objects with the same fields, so they are not used."
                .into()
        }
        false => format!("{} of {total} records have no Kafka key.", total - keyed),
    }
}
