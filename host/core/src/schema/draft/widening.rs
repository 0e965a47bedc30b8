//! Applies the rules of `widen.rs` to one column of a draft, with the types that its database has.

use super::Draft;
use crate::schema::wanted::Wanted;
use crate::schema::widen;
use crate::text::quote;
use crate::value::data_type::DataType;

impl Draft {
    /// The wider type that the column at `index` needs for `wanted`, if it needs one and `may_change`.
    pub(super) fn widened(
        &self,
        index: usize,
        wanted: &Wanted<'_>,
        may_change: bool,
    ) -> Result<Option<String>, String> {
        let column = &self.columns[index];
        let Some(mut capacity) = column.capacity else { return Ok(None) };
        let refusal = |reason: &str| {
            let field = quote(wanted.field.unwrap_or(wanted.name));
            format!(
                "the field {field} doesn't fit `{}`.`{}` ({}): {reason}",
                self.name, column.name, column.sql_type
            )
        };
        if let Some(loss) = widen::loss(capacity, wanted) {
            return Err(refusal(loss));
        }
        if !may_change {
            return Ok(None);
        }
        let wider = |capacity: DataType, target: DataType| {
            let sql_type = self.types.sql_type(target, &self.columns, index);
            let wider = self.types.capacity(&sql_type)?;
            (widen::covers(wider, capacity) && !widen::covers(capacity, wider)).then_some((sql_type, wider))
        };
        let mut widened = None;
        let optional = (wanted.declared.and_then(|declared| widen::for_schema(capacity, declared)))
            .or_else(|| widen::for_fraction(capacity, &wanted.value));
        let optional =
            optional.filter(|target| !self.widens_only_if_needed && self.types.widens_early(*target));
        if let Some((sql_type, wider)) = optional.and_then(|target| wider(capacity, target)) {
            widened = Some(sql_type);
            capacity = wider;
        }
        let needed =
            |sql_type: &str, capacity| widen::for_value(capacity, self.types.counts_bytes(sql_type), wanted);
        if let Some(target) = needed(widened.as_deref().unwrap_or(&column.sql_type), capacity) {
            let fitting =
                wider(capacity, target).filter(|(sql_type, wider)| needed(sql_type, *wider).is_none());
            widened = Some(
                fitting.ok_or_else(|| refusal("no wider type would hold both its value and the column's"))?.0,
            );
        }
        Ok(widened)
    }
}
