//! Compares a definition with the pipeline's saved [`Binding`], and saves the new binding.

use keylane_config::Topics;
use keylane_core::binding::{Binding, Change, Input, endpoint};
use keylane_core::sql::Request;
use keylane_core::{Cause, Failure};
use keylane_store::{Access, Connection, Registration};
use serde_json::{Map, Value};

use super::PipelineDefinition;
use crate::operator::advice::command;

impl PipelineDefinition {
    /// Fails if this seems to be another pipeline with the same name. Returns a warning if the pipeline has moved.
    pub(crate) async fn check_binding(&self) -> Result<Option<String>, Failure> {
        let mut connection = self.connection(Access::Inspect)?;
        let Some(registration) = connection.pipelines().registration(&self.config.name).await? else {
            return Ok(None);
        };
        match connection.pipelines().binding(&registration).await?.binding {
            Some(old) => self.compare_with(&old, &mut connection).await,
            None => Ok(None),
        }
    }

    /// Fails unless the pipeline last ran with this file's topics and group. Its instances would otherwise go on from
    /// their own offsets, with the guard that a command has emptied.
    pub async fn check_same_input(&self) -> Result<(), Failure> {
        let mut connection = self.connection(Access::Inspect)?;
        let name = &self.config.name;
        let Some(registration) = connection.pipelines().registration(name).await? else { return Ok(()) };
        let Some(old) = connection.pipelines().binding(&registration).await?.binding else { return Ok(()) };
        let new = self.binding();
        if old.input.is_none() || old.input == new.input {
            return Ok(());
        }
        let message = format!(
            "`{name}` last ran with other topics or another group.\n  last run: {}\n  this file: {}\n  \
             If this is a new pipeline, give it its own `name`. Otherwise run it with this file first",
            old.describe(),
            new.describe()
        );
        Err(Failure::new(Cause::CommandRefused, message))
    }

    /// Checks as [`check_binding`](Self::check_binding) does, logs the warning, and saves this definition's binding.
    pub(crate) async fn bind(&self, registration: &Registration) -> Result<(), Failure> {
        let mut connection = self.connection(Access::Write)?;
        let saved = connection.pipelines().binding(registration).await?;
        let mut new = self.binding();
        let mut warning = None;
        if let Some(old) = &saved.binding {
            warning = self.compare_with(old, &mut connection).await?;
            new = old.followed_by(&new);
        }
        if saved.binding.as_ref() != Some(&new) {
            connection.pipelines().replace_binding(registration, &saved, &new).await?;
        }
        if let Some(warning) = warning {
            tracing::warn!("{warning}");
        }
        Ok(())
    }

    async fn compare_with(
        &self,
        old: &Binding,
        connection: &mut Connection,
    ) -> Result<Option<String>, Failure> {
        let new = self.binding();
        let tables_are_gone = old.has_other_target(&new) && are_gone(&old.tables, connection).await?;
        let matches = |pattern: &str, topic: &str| {
            Topics::matching(pattern).is_some_and(|topics| topics.include(topic))
        };
        let name = &self.config.name;
        let sides = format!("  last run: {}\n  this run: {}", old.describe(), new.describe());
        let if_copied = "If this is a new pipeline, give it its own `name` and `source.group`";
        let moved = |part: &str, consequence: &str| {
            Ok(Some(format!(
                "the pipeline `{name}` has moved to {part}, and its guard keeps every key's version: {consequence}. \
                 The last run was {}. {if_copied}",
                old.describe()
            )))
        };
        match old.change_to(&new, tables_are_gone, matches) {
            Change::None => Ok(None),
            Change::Topics => {
                moved("other topics", "a record that is not newer is dropped as duplicate or stale")
            }
            Change::Target => {
                moved("another target", "the records that the old target got are not applied again")
            }
            Change::Copy => Err(Failure::new(
                Cause::InvalidConfig,
                format!(
                    "the name `{name}` seems to belong to another pipeline. The two would share one guard, so records \
                     would be dropped as duplicate or stale.\n{sides}\n  {if_copied}.\n  \
                     If the pipeline has moved and must keep its versions, start it once with only its topics or only \
                     its target changed.\n  \
                     If the other pipeline is no longer used, forget its versions with `{}`",
                    command("guard reset", &self.config.path, "")
                ),
            )),
        }
    }

    fn binding(&self) -> Binding {
        let source = &self.config.source;
        let group = source.group.clone();
        let input = match &source.topics {
            Topics::Named(names) if names.is_empty() => None,
            Topics::Named(names) => Some(Input { topics: names.clone(), pattern: None, group }),
            Topics::Matching(pattern, _) => {
                Some(Input { topics: Vec::new(), pattern: Some(pattern.clone()), group })
            }
        };
        let plugin = self.config.plugin.as_ref();
        let settings: Map<String, Value> =
            plugin.and_then(|plugin| serde_json::from_str(&plugin.json).ok()).unwrap_or_default();
        let url = settings
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case("url"))
            .and_then(|(_, url)| url.as_str());
        let needs = &self.plugin.contract().needs;
        Binding {
            file: self.config.path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            input,
            tables: needs.tables.clone(),
            endpoints: needs
                .hosts
                .iter()
                .map(|host| endpoint(host, url))
                .chain(self.plugin.redis_urls())
                .collect(),
        }
    }
}

/// Whether there were tables, and none of them exists now. A pattern of names counts as existing.
async fn are_gone(tables: &[String], connection: &mut Connection) -> Result<bool, Failure> {
    for table in tables {
        if table.contains('*') {
            return Ok(false);
        }
        let mut transaction = connection.begin_reading().await?;
        let described = transaction.serve(Request::Describe { table: table.clone() }).await;
        transaction.rollback().await;
        match described {
            Err(failure) if failure.cause == Cause::TableMissing => {}
            Err(failure) if failure.is_transient() => return Err(failure),
            _ => return Ok(false),
        }
    }
    Ok(!tables.is_empty())
}
