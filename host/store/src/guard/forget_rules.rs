//! Saves, reads and caches the rules of `guard forget`, in `keylane_rules`.
//!
//! A rule belongs to a pipeline's name and not to its epoch, so it outlives a reset. Each change raises the pipeline's
//! `rules_revision`, which every transaction reads.

use keylane_core::contract::StoredContract;
use keylane_core::guard::Epoch;
use keylane_core::guard::forget::{ForgetRule, ForgetRules, MAX_RULES, WrongVersions};
use keylane_core::sql::Value;
use keylane_core::{Cause, Failure, Key, LogId, Offset, Version};
use serde::{Deserialize, Serialize};

use super::{Forgetting, GuardStore, Registration};
use crate::error::DbResult;
use crate::session::{Cells, OpenTransaction, damaged};

#[derive(Clone, Debug)]
pub struct SavedRule {
    pub id: i64,
    pub rule: ForgetRule,
    /// Milliseconds since 1970.
    pub saved_at: i64,
    /// False if the rule was made for another key or version, under which its values meant something else.
    pub fits_contract: bool,
}

/// The column `rule`, which is JSON. Keys and versions have their stored encodings, in hex.
#[derive(Serialize, Deserialize)]
struct StoredRule {
    saved_at: i64,
    contract: StoredContract,
    /// Each partition's log id and end offset.
    ends: Vec<(i64, i64)>,
    #[serde(flatten)]
    versions: StoredVersions,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredVersions {
    Above(String),
    Keys(Vec<(String, String)>),
}

impl StoredRule {
    fn new(rule: &ForgetRule, contract: &StoredContract, saved_at: i64) -> Self {
        let versions = match &rule.versions {
            WrongVersions::Above(version) => StoredVersions::Above(hex::encode(version.encode())),
            WrongVersions::OfKeys(keys) => {
                let pair = |(key, version): (&Key, &Version)| {
                    (hex::encode(key.as_bytes()), hex::encode(version.encode()))
                };
                StoredVersions::Keys(keys.iter().map(pair).collect())
            }
        };
        let ends = rule.ends.iter().map(|(log, end)| (log.0, end.0)).collect();
        Self { saved_at, contract: contract.clone(), ends, versions }
    }

    fn to_rule(&self) -> Option<ForgetRule> {
        let version = |text: &str| Version::decode(&hex::decode(text).ok()?);
        let versions = match &self.versions {
            StoredVersions::Above(text) => WrongVersions::Above(version(text)?),
            StoredVersions::Keys(pairs) => {
                let pair = |(key, text): &(String, String)| {
                    Some((Key::from_bytes(&hex::decode(key).ok()?), version(text)?))
                };
                WrongVersions::OfKeys(pairs.iter().map(pair).collect::<Option<_>>()?)
            }
        };
        let ends = self.ends.iter().map(|(log, end)| (LogId(*log), Offset(*end))).collect();
        Some(ForgetRule { versions, ends })
    }
}

impl Forgetting<'_> {
    pub async fn rules(&mut self, pipeline: &Registration) -> Result<Vec<SavedRule>, Failure> {
        self.0.session.connect().await?;
        Ok(read(&mut self.0, pipeline).await?)
    }

    /// Returns the rule's id. Every transaction that commits after this one obeys the rule.
    pub async fn save_rule(&mut self, pipeline: &Registration, rule: &ForgetRule) -> Result<i64, Failure> {
        let sql = self.0.sql;
        let mut transaction = OpenTransaction::begin(self.0.session).await?;
        let store = &mut GuardStore { session: transaction.session(), sql };
        let now = pipeline.lock_and_check(store, sql.exclusive_lock).await?.now;
        let saved = read(store, pipeline).await?;
        if let Some(same) = saved.iter().find(|saved| saved.fits_contract && saved.rule == *rule) {
            transaction.commit().await?;
            return Ok(same.id);
        }
        if saved.len() >= MAX_RULES {
            let message = format!(
                "the pipeline already has {MAX_RULES} rules; `keylane guard rules` lists them, and removes one"
            );
            return Err(Failure::new(Cause::InvalidConfig, message));
        }
        let id = saved.last().map_or(1, |last| last.id + 1);
        let text = serde_json::to_string(&StoredRule::new(rule, &pipeline.contract, now))
            .map_err(|error| Failure::new(Cause::Internal, error.to_string()))?;
        let insert = "INSERT INTO keylane_rules (pipeline, rule_id, rule) VALUES (?, ?, ?)";
        store.session.call(insert, vec![pipeline.name.as_str().into(), id.into(), Value::Text(text)]).await?;
        raise_revision(store, pipeline).await?;
        transaction.commit().await?;
        Ok(id)
    }

    /// Returns whether the pipeline had that rule.
    pub async fn remove_rule(&mut self, pipeline: &Registration, id: i64) -> Result<bool, Failure> {
        let sql = self.0.sql;
        let mut transaction = OpenTransaction::begin(self.0.session).await?;
        let store = &mut GuardStore { session: transaction.session(), sql };
        pipeline.lock_and_check(store, sql.exclusive_lock).await?;
        let delete = "DELETE FROM keylane_rules WHERE pipeline = ? AND rule_id = ?";
        let removed =
            store.session.call(delete, vec![pipeline.name.as_str().into(), id.into()]).await?.matched;
        raise_revision(store, pipeline).await?;
        transaction.commit().await?;
        Ok(removed > 0)
    }
}

async fn raise_revision(store: &mut GuardStore<'_>, pipeline: &Registration) -> DbResult<()> {
    let sql = "UPDATE keylane_pipelines SET rules_revision = rules_revision + 1 WHERE name = ?";
    store.session.call(sql, vec![pipeline.name.as_str().into()]).await.map(drop)
}

async fn read(store: &mut GuardStore<'_>, pipeline: &Registration) -> DbResult<Vec<SavedRule>> {
    if !pipeline.is_current() {
        return Ok(Vec::new());
    }
    let sql = "SELECT rule_id, rule FROM keylane_rules WHERE pipeline = ? ORDER BY rule_id";
    let rows = store.session.query(sql, vec![pipeline.name.as_str().into()]).await?;
    let saved_rule = |mut cells: Cells| {
        let id = cells.integer()?;
        let stored: StoredRule = serde_json::from_slice(&cells.bytes()?).map_err(|_| damaged("rule"))?;
        let StoredContract { key, version, transform, .. } = &stored.contract;
        let fits_contract = *key == pipeline.contract.key
            && *version == pipeline.contract.version
            && *transform == pipeline.contract.transform;
        let rule = stored.to_rule().ok_or_else(|| damaged("rule"))?;
        Ok(SavedRule { id, rule, saved_at: stored.saved_at, fits_contract })
    };
    rows.into_iter().map(Cells::new).map(saved_rule).collect()
}

/// The rules that a connection last read. A reset starts the revisions again, so the epoch counts too.
#[derive(Default)]
pub(crate) struct RuleCache {
    read_at: Option<(Epoch, i64)>,
    rules: ForgetRules,
}

impl RuleCache {
    pub(super) async fn get(
        &mut self,
        store: &mut GuardStore<'_>,
        pipeline: &Registration,
        revision: i64,
    ) -> DbResult<ForgetRules> {
        if self.read_at != Some((pipeline.epoch, revision)) {
            let saved = read(store, pipeline).await?.into_iter();
            self.rules = saved.filter(|saved| saved.fits_contract).map(|saved| saved.rule).collect();
            self.read_at = Some((pipeline.epoch, revision));
        }
        Ok(self.rules.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_never_changes() {
        let start = r#"{"saved_at":5,"contract":{"key":["key"],"version":["value.v"],"mode":"latest","id":null},"ends":[[-2,30]],"#;
        let version = Version::decode(b"i7").unwrap();
        for (end, versions) in [
            (r#""above":"6937"}"#, WrongVersions::Above(version.clone())),
            (r#""keys":[["61","6937"]]}"#, WrongVersions::OfKeys([(Key::new(&["a"]), version)].into())),
        ] {
            let text = format!("{start}{end}");
            let stored: StoredRule = serde_json::from_str(&text).unwrap();
            let rule = ForgetRule { versions, ends: [(LogId(-2), Offset(30))].into() };
            assert_eq!(stored.to_rule().as_ref(), Some(&rule));
            assert_eq!(serde_json::to_string(&StoredRule::new(&rule, &stored.contract, 5)).unwrap(), text);
        }
    }
}
