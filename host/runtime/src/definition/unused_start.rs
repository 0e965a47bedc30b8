//! The warning that `source.start` does nothing, because the consumer group is not new.

use keylane_config::Start;
use keylane_core::Failure;
use keylane_store::Access;

use super::PipelineDefinition;
use crate::operator::advice::command;

impl PipelineDefinition {
    pub(crate) async fn unused_start(&self) -> Result<Option<String>, Failure> {
        let source = &self.config.source;
        if !source.is_start_set || !(self.survey().await?.has_commits || self.has_saved_offsets().await?) {
            return Ok(None);
        }
        let reset_to = |position: &str| {
            let path = &self.config.path;
            format!(
                "run `{}`, `{}` and `{}`",
                command("pause", path, ""),
                command("offsets reset", path, &format!("--to {position}")),
                command("resume", path, "")
            )
        };
        let advice = match &source.start {
            Start::Earliest => reset_to("earliest"),
            Start::Latest => reset_to("latest"),
            Start::Time(time) => reset_to(&time.to_string()),
            Start::Group(_) => "set a new `source.group`".to_owned(),
        };
        Ok(Some(format!(
            "`source.start` has no effect, because the group `{}` already has offsets, and the pipeline continues \
             from them. To move to that start, {advice}",
            source.group
        )))
    }

    /// Whether the store's copy of the offsets takes the place of a group that Kafka has lost.
    async fn has_saved_offsets(&self) -> Result<bool, Failure> {
        let source = &self.config.source;
        let mut connection = self.connection(Access::Inspect)?;
        let Some(registration) = connection.pipelines().registration(&self.config.name).await? else {
            return Ok(false);
        };
        let saved = connection.offsets().load(&registration, &source.group).await?;
        // With `earliest`, the offsets from before a guard reset are not used.
        Ok(saved.iter().any(|(offset, is_of_this_epoch)| {
            offset.partition >= 0
                && (source.start != Start::Earliest
                    || (*is_of_this_epoch && source.topics.include(&offset.topic)))
        }))
    }
}
