//! Applies the pipeline's time zones to the timestamps of a plugin's writes.

use keylane_core::sql::{Column, ColumnKind, Reply, Request, Row, Table, Value};
use keylane_core::zones::Zones;
use keylane_core::{Cause, Failure};

use crate::call::Database;

/// The database of one call of `write`. It takes a timestamp without an offset as UTC, and stores it as it is.
pub(crate) struct Zoned<'a, D> {
    database: &'a mut D,
    zones: &'a Zones,
    /// The rows of the last write that have a time which can't be converted.
    misfits: Vec<(usize, Failure)>,
    /// The first such failure. Later writes only look for more.
    failure: Option<Failure>,
}

/// A timestamp column of a write.
struct Target<'a> {
    index: usize,
    column: &'a Column,
    is_key: bool,
}

impl<'a, D> Zoned<'a, D> {
    pub fn new(database: &'a mut D, zones: &'a Zones) -> Self {
        Self { database, zones, misfits: Vec::new(), failure: None }
    }

    fn convert(&mut self, request: &mut Request, table: &Table) {
        let timestamp = |name: &String| {
            let exact = table.columns.iter().find(|column| column.name == *name);
            let column =
                exact.or_else(|| table.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name)));
            column.filter(|column| matches!(column.kind, ColumnKind::Timestamp { .. }))
        };
        // When the clocks go back, a newer record has a lower local time, and the row must not keep it out.
        let is_unordered = |name: &String| {
            !self.zones.columns_keep_order() && timestamp(name).is_some_and(|column| !column.stores_instants)
        };
        if let Some(parts) = request.key_and_version().1.iter().position(is_unordered) {
            request.truncate_version(parts);
        }

        let (key, _) = request.key_and_version();
        let target = |(index, name): (usize, &String)| {
            Some(Target { index, column: timestamp(name)?, is_key: key.contains(name) })
        };
        let targets: Vec<Target<'_>> = request.columns().into_iter().enumerate().filter_map(target).collect();
        let Some((rows, _)) = request.rows_mut() else { return };
        for (number, row) in rows.iter_mut().enumerate() {
            if let Err(failure) = targets.iter().try_for_each(|target| target.convert(row, self.zones)) {
                self.failure.get_or_insert_with(|| failure.clone());
                self.misfits.push((number, failure));
            }
        }
    }
}

impl Target<'_> {
    fn convert(&self, row: &mut Row, zones: &Zones) -> Result<(), Failure> {
        let Some(Value::Text(text) | Value::Timestamp(text) | Value::Date(text)) = row.get_mut(self.index)
        else {
            return Ok(());
        };
        let Column { name, sql_type, stores_instants, .. } = self.column;
        let converted = zones.for_column(text, *stores_instants, self.is_key).map_err(|reason| {
            Failure::new(Cause::ValueDoesNotFit, format!("column `{name}` ({sql_type}): {reason}"))
        })?;
        if let Some(converted) = converted {
            *text = converted;
        }
        Ok(())
    }
}

impl<D: Database> Database for Zoned<'_, D> {
    async fn serve(&mut self, mut request: Request) -> Result<Reply, Failure> {
        if self.zones.are_set()
            && request.rows_mut().is_some()
            && let Some(table) = request.table().map(str::to_owned)
        {
            if let Reply::Table(table) = self.database.serve(Request::Describe { table }).await? {
                self.convert(&mut request, &table);
            }
            if let Some(failure) = &self.failure {
                return Err(failure.clone());
            }
        }
        self.database.serve(request).await
    }

    fn take_misfits(&mut self) -> Vec<(usize, Failure)> {
        if self.failure.is_some() { std::mem::take(&mut self.misfits) } else { self.database.take_misfits() }
    }
}
