//! The host's side of the interface `schema`.

use keylane_core::contract::selector::Selector;
use keylane_core::sql::{Reply, Request};
use keylane_core::text::quote;
use keylane_core::value::data_type::DataType;
use keylane_core::wanted_table::{WantedTable, WantedTables};

use crate::bindings::schema;
use crate::imports::MISMATCH;
use crate::sandbox::Sandbox;

impl schema::Host for Sandbox {
    async fn ensure_tables(&mut self, tables: Vec<schema::WantedTable>) -> Result<Vec<u32>, String> {
        let tables = tables.into_iter().map(read).collect::<Result<_, _>>()?;
        match self.run_sql(Request::EnsureTables(WantedTables { tables, ..WantedTables::default() })).await? {
            Reply::Ensured { without_table, .. } => {
                Ok(without_table.into_iter().map(|index| index as u32).collect())
            }
            _ => Err(MISMATCH.into()),
        }
    }
}

fn read(table: schema::WantedTable) -> Result<WantedTable, String> {
    let selected = |(name, selector): (String, String)| Ok((name, selector.parse::<Selector>()?));
    let typed = |(name, text): (String, String)| match text.parse::<DataType>() {
        Ok(data_type) => Ok((name, data_type)),
        Err(error) => Err(format!("the column {} has the type {}, but {error}", quote(&name), quote(&text))),
    };
    Ok(WantedTable {
        name: table.name,
        records: table.records.into_iter().map(|index| index as usize).collect(),
        key: table.key,
        has_fields: table.has_fields,
        skipped_fields: table.skipped_fields,
        selected: table.selected.into_iter().map(selected).collect::<Result<_, String>>()?,
        typed: table.typed.into_iter().map(typed).collect::<Result<_, _>>()?,
        evolves: table.evolves,
    })
}
