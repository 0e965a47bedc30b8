//! The part of a contract that is saved in the store.

use serde::{Deserialize, Serialize};

/// The part of a contract that gives guard rows their meaning. Stores save it as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredContract {
    pub key: Vec<String>,
    pub version: Vec<String>,
    pub mode: String,
    pub id: Option<String>,
    /// The parts of the pipeline's steps that feed the key, the version or the id.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub transform: Vec<String>,
}

impl StoredContract {
    /// One line for each field that is different in `new`.
    pub fn changes(&self, new: &Self) -> Vec<String> {
        let show = |contract: &Self| {
            [
                ("key", format!("[{}]", contract.key.join(", "))),
                ("version", format!("[{}]", contract.version.join(", "))),
                ("mode", contract.mode.clone()),
                ("id", contract.id.clone().unwrap_or_else(|| "none".to_owned())),
                ("the steps that feed the key or version", format!("[{}]", contract.transform.join("; "))),
            ]
        };
        let pairs = show(self).into_iter().zip(show(new)).filter(|(old, new)| old != new);
        pairs.map(|((name, old), (_, new))| format!("{name}: was {old}, is now {new}")).collect()
    }
}

#[cfg(test)]
mod tests {
    use crate::fixtures::contract;

    #[test]
    fn the_stored_form_never_changes() {
        let versions =
            [r#"value["at"] AS Timestamp"#, "value.v as integer", r#"value["a as b"]"#, "timestamp"];
        assert_eq!(
            serde_json::to_string(&contract(&["value.id"], &versions).to_stored()).unwrap(),
            r#"{"key":["value.id"],"version":["value.at as timestamp","value.v","value[\"a as b\"]","timestamp"],"mode":"latest","id":null}"#
        );
    }

    #[test]
    fn changes_show_both_sides() {
        let old = contract(&["key"], &["offset"]).to_stored();
        let new = contract(&["key"], &["value.v"]).to_stored();
        assert_eq!(old.changes(&new), ["version: was [offset], is now [value.v]"]);
        assert!(old.changes(&old).is_empty());
    }
}
