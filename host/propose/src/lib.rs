//! Proposes a pipeline from a sample of a topic, for `keylane init`. Nothing here does I/O.
//!
//! | module | job |
//! | --- | --- |
//! | `observation` | Reduces each sampled record to its fields, and groups records by key. |
//! | `names` | What a field's name suggests. |
//! | `target` | Chooses the table, and compares its columns with the fields. |
//! | `key`, `version`, `mode` | Choose the contract, in that order. |
//! | `changes` | Chooses the contract of a change stream, which names its own key and order. |
//! | `connections`, `yaml` | Write the pipeline's file, with variables in place of secrets. |

mod changes;
mod connections;
mod key;
mod mode;
mod names;
mod observation;
mod proposal;
mod target;
#[cfg(test)]
mod tests;
mod version;
mod yaml;

pub use connections::Connections;
use keylane_core::contract::Mode;
pub use observation::{Observation, probe_contract};
pub use proposal::{Choice, Facts, Proposal};
pub use target::{Target, table_names};
pub use yaml::{pipeline_yaml, probe_yaml};

pub fn propose(facts: &Facts<'_>) -> Proposal {
    let mut proposal =
        if facts.format.captures_changes() { changes::propose(facts) } else { of_records(facts) };
    target::complete(facts, &mut proposal);
    proposal
}

fn of_records(facts: &Facts<'_>) -> Proposal {
    let key = key::choose(facts);
    let histories = observation::histories(facts.records, &key.choice.value);
    let version = version::choose(facts, &key.choice.value, &histories);
    let mode::Delivery { mode, appends } = mode::choose(facts, &key, &version, &histories);
    let mut proposal = Proposal {
        table: Choice::new(facts.target.setting.clone()),
        key: key.choice,
        version: version.choice,
        mode: mode.map(|mode| mode.name()),
        appends,
        columns: key.columns,
        ..Proposal::default()
    };
    if appends {
        proposal.ignores_tombstones = facts.records.iter().any(|record| record.is_tombstone);
    }
    // Mode `every` holds a record that is out of order, and a log needs no order other than Kafka's.
    if appends && proposal.mode.value == Mode::Every.name() {
        proposal.version =
            Choice::new(vec!["offset".to_owned()]).because("Rows are appended in Kafka's order.");
        if proposal.key.value.is_empty() || observation::spread_keys(&histories) > 0 {
            proposal.key.value = vec!["partition".to_owned(), "offset".to_owned()];
            proposal
                .key
                .evidence
                .push("Each message is its own key, so a copy at another offset is another row.".into());
        }
    }
    key::prefer_integer_field(facts, &mut proposal);
    proposal
}
