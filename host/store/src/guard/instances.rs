//! What each running instance has last said about itself.

use std::time::Duration;

use keylane_core::Failure;
use keylane_core::sql::{Row, Value};

use super::GuardStore;
use crate::error::DbResult;
use crate::session::Cells;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SeenInstance {
    /// How long ago the instance saved its report, by the store's clock.
    pub age: Duration,
    pub report: String,
}

pub struct Instances<'a>(pub(crate) GuardStore<'a>);

impl Instances<'_> {
    /// Each row has only one writer, so this needs no transaction.
    pub async fn report(&mut self, pipeline: &str, instance_id: i64, report: &str) -> Result<(), Failure> {
        let GuardStore { session, sql } = &mut self.0;
        session.connect().await?;
        let now = sql.now;
        let parameters: Row = vec![report.into(), pipeline.into(), instance_id.into()];
        let update = format!(
            "UPDATE keylane_instances SET seen_at = {now}, report = ? WHERE pipeline = ? AND instance_id = ?"
        );
        if session.call(&update, parameters.clone()).await?.matched == 0 {
            let insert = format!(
                "INSERT INTO keylane_instances (seen_at, report, pipeline, instance_id) VALUES ({now}, ?, ?, ?)"
            );
            session.call(&insert, parameters).await?;
        }
        Ok(())
    }

    /// Deletes the instance's row, and the rows of instances that have been silent for `max_age`.
    pub async fn remove(
        &mut self,
        pipeline: &str,
        instance_id: i64,
        max_age: Duration,
    ) -> Result<(), Failure> {
        let GuardStore { session, sql } = &mut self.0;
        session.connect().await?;
        let delete = format!(
            "DELETE FROM keylane_instances WHERE pipeline = ? AND (instance_id = ? OR seen_at < {} - ?)",
            sql.now
        );
        let max_age = Value::Integer(max_age.as_millis().try_into().unwrap_or(i64::MAX));
        session.call(&delete, vec![pipeline.into(), instance_id.into(), max_age]).await?;
        Ok(())
    }

    pub async fn list(&mut self, pipeline: &str) -> Result<Vec<SeenInstance>, Failure> {
        let GuardStore { session, sql } = &mut self.0;
        session.connect().await?;
        let select =
            format!("SELECT {} - seen_at, report FROM keylane_instances WHERE pipeline = ?", sql.now);
        let read = |row: Row| -> DbResult<_> {
            let mut cells = Cells::new(row);
            Ok(SeenInstance { age: duration(cells.integer()?), report: cells.text()? })
        };
        let rows = session.query(&select, vec![pipeline.into()]).await?;
        Ok(rows.into_iter().map(read).collect::<DbResult<_>>()?)
    }
}

pub(super) fn duration(milliseconds: i64) -> Duration {
    Duration::from_millis(milliseconds.max(0).cast_unsigned())
}
