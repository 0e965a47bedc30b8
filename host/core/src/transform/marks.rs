//! Keeps a record's context true of its row: which fields are the source's primary key, placeholders or the delete flag.

use super::Action;
use super::fields::Row;
use super::path::FieldPath;
use super::row::{Field, Node, Value};
use crate::record::context::{Context, DELETE_FLAG, Transformed};

/// Marks the fields that the `sent` context refers to. A row that lacks a column of `source.key` gets that column.
pub(super) fn add<'a>(root: &mut Node<'a>, sent: &'a Context, reads_primary_key: bool, is_deleted: bool) {
    let Value::Object(fields) = &mut root.value else { return };
    let source = sent.source.as_ref().filter(|_| reads_primary_key && !sent.is_change_log);
    let key_columns = source.and_then(|source| source.key.as_deref().ok()).unwrap_or_default();
    for (index, (column, text)) in (0..=u16::MAX).zip(key_columns) {
        let place = fields.iter().position(|(name, _)| name == column).unwrap_or_else(|| {
            fields.push((column.into(), Node::default()));
            fields.len() - 1
        });
        let node = &mut fields[place].1;
        node.marks.key_column = Some(index);
        if node.value == Value::Absent {
            node.value = Value::Text(text.into());
        }
    }
    if sent.has_delete_flag || is_deleted {
        for (name, node) in fields {
            node.marks.is_delete_flag = name == DELETE_FLAG;
            node.marks.is_placeholder = sent.placeholders.columns.iter().any(|column| column == name);
        }
    }
}

impl<'a> Row<'a> {
    /// Runs a step that may take a column of `source.key` from the top of the row. The plugin still gets that column
    /// in `source.key`, so its last name, value and type are kept.
    pub fn keeping_key(&mut self, step: impl FnOnce(&mut Self)) {
        if !self.has_key_columns {
            return step(self);
        }
        let is_key = |(_, node): &&Field<'a>| node.marks.key_column.is_some();
        let mut columns: Vec<_> = self.root.fields().iter().filter(is_key).cloned().collect();
        step(self);
        let fields = self.root.fields();
        columns.retain(|(_, column)| {
            fields.iter().all(|(_, node)| node.marks.key_column != column.marks.key_column)
        });
        self.removed_key.extend(columns);
    }

    pub fn changes_primary_key(&mut self, action: &Action) -> bool {
        let is_key =
            |path: &FieldPath| self.find(path.names()).is_some_and(|node| node.marks.key_column.is_some());
        match action {
            Action::Rename(pairs) => pairs.iter().map(|(old, _)| old).any(is_key),
            Action::Cast(casts) => casts.iter().map(|(path, _)| path).any(is_key),
            Action::Mask(masks) => masks.iter().map(|(path, _)| path).any(is_key),
            _ => false,
        }
    }
}

/// Gives the context the new names and values of the fields that it refers to.
pub(super) fn follow(
    row: &mut Row<'_>,
    sent: &Context,
    context: &mut Context,
    transformed: &mut Transformed,
) {
    let fields = row.root.fields();
    if !context.placeholders.columns.is_empty() {
        let has_placeholder = |node: &Node<'_>| {
            node.marks.is_placeholder || node.fields().iter().any(|(_, inner)| inner.marks.is_placeholder)
        };
        let marked = fields.iter().filter(|(_, node)| has_placeholder(node));
        context.placeholders.columns = marked.map(|(name, _)| name.to_string()).collect();
    }
    transformed.renames_delete_flag =
        fields.iter().any(|(name, node)| node.marks.is_delete_flag && name != DELETE_FLAG);

    // The guard's key keeps the values that were sent, so that editing a `rename` or a `cast` can't change it. Only a
    // hash replaces a value there, since the guard's key is stored and printed.
    let Some(Ok(guard_key)) = context.source.as_mut().map(|source| &mut source.key) else { return };
    for (name, node) in row.removed_key.iter().chain(fields) {
        let Some(index) = node.marks.key_column.map(usize::from) else { continue };
        let Some(text) = node.value.canonical_text() else { continue };
        if transformed.primary_key.is_some() || guard_key[index].0 != *name || guard_key[index].1 != text {
            transformed.primary_key.get_or_insert_with(|| guard_key.clone())[index] =
                (name.to_string(), text.to_string());
        }
        if let Some(place) = sent.key_columns.iter().position(|column| *column == guard_key[index].0) {
            context.key_columns[place] = name.to_string();
        }
        if node.marks.is_hashed {
            guard_key[index].1 = text.into_owned();
        }
    }

    // A removed column is not written, but the row's types still list it.
    let Some(fields) = row.root.fields_mut() else { return };
    for (name, column) in row.removed_key.drain(..).rev() {
        if fields
            .iter()
            .all(|(known, node)| *known != name && node.marks.key_column != column.marks.key_column)
        {
            fields.push((name, Node { value: Value::Absent, ..column }));
        }
    }
}
