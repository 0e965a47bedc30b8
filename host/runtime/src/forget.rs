//! `guard forget`: works out which keys have wrong versions, saves a rule against those versions, and frees the keys.

use std::cmp::Ordering::Greater;
use std::collections::{BTreeMap, BTreeSet};

use keylane_config::{Config, StartupError};
use keylane_core::contract::identify::parse_part;
use keylane_core::contract::{PartKind, VersionSelector};
use keylane_core::failure::{Action, backoff};
use keylane_core::guard::forget::{ForgetRule, WrongVersions};
use keylane_core::{Contract, Failure, Key, Version};
use keylane_store::{Access, Connection, Registration};

use crate::definition::PipelineDefinition;
use crate::kafka::Observer;
use crate::progress::Progress;
use crate::seed;

/// A rule is loaded by every connection, so it may name only this many keys.
const MAX_NAMED_KEYS: usize = 10_000;
const KEYS_PER_TRANSACTION: usize = 1_024;
/// How often a transaction runs again after losing a race with a running instance.
const MAX_RACES: u32 = 8;

/// What an operator wants forgotten, as it was typed.
pub enum Request {
    Keys(Vec<String>),
    Above(String),
}

/// What a [`Request`] would change. Making a plan changes no key and saves no rule.
pub struct Plan<'a> {
    definition: &'a PipelineDefinition,
    connection: Connection,
    registration: Registration,
    pub versions: WrongVersions,
    /// The keys that have a wrong version in the guard or in the target, each with the higher of the two. That
    /// version is empty if the key is already free, or if only a target that can't be read has it.
    pub keys: BTreeMap<Key, Version>,
}

impl<'a> Plan<'a> {
    pub async fn new(definition: &'a PipelineDefinition, request: Request) -> anyhow::Result<Self> {
        let startup_error = |failure| definition.startup_error(failure);
        let name = &definition.config.name;
        let mut connection = definition.connection(Access::Write)?;
        // After a reset, the rule must be in place before the next run reads the wrong versions again.
        if connection.pipelines().inherited_epochs(name).await?.is_none() {
            connection.pipelines().register(name, &definition.decoding.decoder.stored_contract()).await?;
        }
        let registration = registration(&definition.config).await?;
        definition.check_contract(&registration).map_err(startup_error)?;
        let versions = WrongVersions::OfKeys(BTreeMap::new());
        let mut plan = Self { definition, connection, registration, versions, keys: BTreeMap::new() };
        match request {
            Request::Keys(keys) => plan.find_named(&keys).await?,
            Request::Above(version) => {
                let version = parse_version(definition.plugin.contract(), &version)
                    .map_err(|reason| StartupError::Usage(format!("--above: {reason}")))?;
                plan.versions = WrongVersions::Above(version);
                plan.find_above().await?;
            }
        }
        Ok(plan)
    }

    /// Saves the rule, and rewrites the guard rows. Returns the rule's id. It is safe to interrupt, and to run again.
    pub async fn carry_out(&mut self) -> anyhow::Result<i64> {
        let ends = self.definition.ask_kafka(Observer::ends).await?;
        let rule = ForgetRule { versions: self.versions.clone(), ends };
        let id = self.connection.forgetting().save_rule(&self.registration, &rule).await?;
        // Running instances may have applied more wrong versions while the operator was reading the plan.
        if matches!(self.versions, WrongVersions::Above(_)) {
            self.find_in_guard().await?;
        }
        let keys: Vec<Key> = self.keys.keys().cloned().collect();
        for page in keys.chunks(KEYS_PER_TRANSACTION) {
            let mut races = 0;
            while let Err(failure) =
                self.connection.forgetting().forget(&self.registration, &rule, page).await
            {
                races += 1;
                if failure.action() != Action::RunAgain || races > MAX_RACES {
                    anyhow::bail!("{failure}. Rule {id} is saved; run the command again to free the keys");
                }
                tokio::time::sleep(backoff(races)).await;
            }
        }
        Ok(id)
    }

    async fn find_named(&mut self, texts: &[String]) -> anyhow::Result<()> {
        if texts.len() > MAX_NAMED_KEYS {
            let message = format!("a rule can name at most {MAX_NAMED_KEYS} keys; for more, use --above");
            return Err(StartupError::Usage(message).into());
        }
        let mut named = BTreeMap::new();
        let mut kept_out = BTreeSet::new();
        for text in texts {
            let key = Key::parse(text, self.registration.contract.key.len()).map_err(StartupError::Usage)?;
            let row = self.connection.forgetting().row(&self.registration, &key).await?.unwrap_or_default();
            match row.applied {
                // An earlier run has freed the key, so any version that it has now is right.
                _ if row.overwrites_target => self.keys.insert(key, Version::default()),
                // That record's version is right too. The wrong one is in the target.
                Some(applied) if applied.is_kept_out() => {
                    kept_out.insert(key.clone());
                    named.insert(key, Version::default())
                }
                applied => named.insert(key, applied.map(|applied| applied.version).unwrap_or_default()),
            };
        }
        if named.values().any(|version| version.0.is_empty()) {
            self.read_target(|key, version| {
                named.entry(key).and_modify(|highest| raise(highest, version));
            })
            .await?;
        }
        if let Some((key, _)) =
            named.iter().find(|(key, version)| version.0.is_empty() && !kept_out.contains(*key))
        {
            let message = format!("key {} has no version to forget, so nothing was changed", key.quoted());
            return Err(StartupError::Precondition(message).into());
        }
        self.keys.extend(named.clone());
        named.retain(|_, version| !version.0.is_empty());
        self.versions = WrongVersions::OfKeys(named);
        Ok(())
    }

    async fn find_above(&mut self) -> anyhow::Result<()> {
        self.find_in_guard().await?;
        let versions = self.versions.clone();
        let mut keys = std::mem::take(&mut self.keys);
        self.read_target(|key, version| {
            if versions.include(&key, &version) {
                raise(keys.entry(Key::from_bytes(&key.indexed())).or_default(), version);
            }
        })
        .await?;
        self.keys = keys;
        Ok(())
    }

    async fn find_in_guard(&mut self) -> Result<(), Failure> {
        let mut progress = Progress::new("read", "guard rows");
        let mut previous = None;
        loop {
            let page = self.connection.forgetting().rows_after(&self.registration, previous.as_ref()).await?;
            let Some((last, _)) = page.last() else { return Ok(()) };
            previous = Some(last.clone());
            progress.add(page.len() as u64);
            for (key, row) in page {
                if let Some(applied) =
                    row.applied.filter(|applied| self.versions.include(&key, &applied.version))
                {
                    raise(self.keys.entry(key).or_default(), applied.version);
                }
            }
        }
    }

    /// After a guard reset, only the target still has the wrong versions. A target with no version columns can't
    /// keep a record out, so it need not be read.
    async fn read_target(&mut self, mut each: impl FnMut(Key, Version)) -> anyhow::Result<()> {
        let Some(source) = seed::default_source(self.definition) else { return Ok(()) };
        let contract = self.definition.plugin.contract();
        let mut progress = Progress::new("read", "rows");
        let mut cursor = Vec::new();
        loop {
            let (rows, next_cursor) = match self.connection.seed_page(&source, &cursor).await {
                Err(failure) if cursor.is_empty() && !failure.is_transient() => {
                    tracing::debug!("the target's versions were not read: {failure}");
                    return Ok(());
                }
                page => page?,
            };
            progress.add(rows.len() as u64);
            let versions = seed::highest_versions(contract, rows).map_err(StartupError::Precondition)?;
            versions.into_iter().for_each(|(key, version)| each(key, version));
            if next_cursor.is_empty() {
                return Ok(());
            }
            cursor = next_cursor;
        }
    }
}

/// The registration of a pipeline that can have rules.
pub async fn registration(config: &Config) -> anyhow::Result<Registration> {
    let name = &config.name;
    let Some(registration) = config.connection(Access::Inspect)?.pipelines().registration(name).await? else {
        let message =
            format!("`{name}` has never run on {}, or not since its guard was reset", config.store()?);
        return Err(StartupError::Precondition(message).into());
    };
    registration.require_current().map_err(|failure| StartupError::check(&config.path, failure))?;
    Ok(registration)
}

fn raise(highest: &mut Version, version: Version) {
    if version.compare(highest) == Some(Greater) {
        *highest = version;
    }
}

/// A version of several parts is a JSON array, as a key of several parts is.
fn parse_version(contract: &Contract, text: &str) -> Result<Version, String> {
    if let Some(part) = contract.version.iter().find(|part| part.kind == PartKind::Position) {
        return Err(format!("the version includes `{part}`, which is a position in a log; use --key"));
    }
    let count = contract.version.len();
    let parts = Key::parse(text, count)
        .map_err(|_| format!("the version has {count} parts, so write it as a JSON array of {count} values"))?
        .parts();
    let parse = |(part, text): (&VersionSelector, &String)| {
        parse_part(part.kind, text.trim()).map_err(|reason| reason.to_string())
    };
    contract.version.iter().zip(&parts).map(parse).collect()
}
