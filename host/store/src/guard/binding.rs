//! Each pipeline's saved [`Binding`]. A guard reset deletes it with the pipeline's row.

use keylane_core::binding::Binding;
use keylane_core::sql::Value;
use keylane_core::{Cause, Failure};

use super::{Pipelines, Registration};
use crate::session::Cells;

#[derive(Default)]
pub struct SavedBinding {
    /// `None` until the pipeline has run on a store of format 2.
    pub binding: Option<Binding>,
    text: String,
}

impl Pipelines<'_> {
    pub async fn binding(&mut self, pipeline: &Registration) -> Result<SavedBinding, Failure> {
        if !pipeline.is_current() {
            return Ok(SavedBinding::default());
        }
        self.0.session.connect().await?;
        let sql = "SELECT binding FROM keylane_pipelines WHERE name = ?";
        let Some(mut cells) = self.0.session.query_row(sql, vec![pipeline.name.as_str().into()]).await?
        else {
            return Ok(SavedBinding::default());
        };
        let text = cells.optional(Cells::text)?.unwrap_or_default();
        Ok(SavedBinding { binding: serde_json::from_str(&text).ok(), text })
    }

    /// Fails with a cause that is retried if the binding is no longer `old`. So of two pipelines with one name that
    /// start together, one is compared with the other.
    pub async fn replace_binding(
        &mut self,
        pipeline: &Registration,
        old: &SavedBinding,
        new: &Binding,
    ) -> Result<(), Failure> {
        if !pipeline.is_current() {
            return Ok(());
        }
        let new =
            serde_json::to_string(new).map_err(|error| Failure::new(Cause::Internal, error.to_string()))?;
        let sql =
            "UPDATE keylane_pipelines SET binding = ? WHERE name = ? AND COALESCE(binding, '') IN (?, ?)";
        let parameters = vec![
            Value::Text(new.clone()),
            pipeline.name.as_str().into(),
            old.text.as_str().into(),
            Value::Text(new),
        ];
        self.0.session.connect().await?;
        match self.0.session.call(sql, parameters).await?.matched {
            0 => Err(Failure::new(Cause::ConcurrentReset, "another instance with this name is starting")),
            _ => Ok(()),
        }
    }
}
