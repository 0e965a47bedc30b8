//! Recognises a renamed source column. A stream shows only that one field has gone and another has come.

use std::mem::discriminant;

use super::draft::DraftColumn;

/// The column `new` may continue the column `old`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rename {
    pub old: String,
    pub new: String,
}

/// `placed` has the index in `columns` of each of a record's columns, in the record's order. The columns from
/// `first_added` on were added for that record. Unless the record `is_whole`, it may just have left a field out.
pub(super) fn find(
    columns: &[DraftColumn],
    placed: &[usize],
    first_added: usize,
    is_whole: bool,
) -> Vec<Rename> {
    let mut unfilled: Vec<usize> = (0..first_added).filter(|index| !placed.contains(index)).collect();
    if !is_whole && (unfilled.len() != 1 || columns.len() != first_added + 1) {
        return Vec::new();
    }
    let kind = |index: usize| columns[index].capacity.as_ref().map(discriminant);
    let mut renames = Vec::new();
    for (position, &added) in placed.iter().enumerate().filter(|(_, index)| **index >= first_added) {
        // A renamed column keeps its place, so it follows the column that the old one followed.
        let previous = placed[..position].iter().rfind(|index| **index < first_added);
        let usual_place = previous.map_or(0, |previous| previous + 1);
        let similar = unfilled.iter().copied().filter(|&old| kind(old).is_none() || kind(old) == kind(added));
        if let Some(old) = similar.min_by_key(|&old| (old < usual_place, old)) {
            unfilled.retain(|&index| index != old);
            renames.push(Rename { old: columns[old].name.clone(), new: columns[added].name.clone() });
        }
    }
    renames
}
