//! Recognises a renamed source column. A stream shows only that one field has gone and another has come.

use std::mem::discriminant;

use super::draft::DraftColumn;

/// A warning names at most this many old columns.
const MAX_CANDIDATES: usize = 10;

/// The column `new` may continue one of the columns `old`, of which the first is the likeliest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rename {
    pub old: Vec<String>,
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
    let unfilled: Vec<usize> = (0..first_added).filter(|index| !placed.contains(index)).collect();
    if !is_whole && (unfilled.len() != 1 || columns.len() != first_added + 1) {
        return Vec::new();
    }
    let kind = |index: usize| columns[index].capacity.as_ref().map(discriminant);
    let mut renames = Vec::new();
    for (position, &added) in placed.iter().enumerate().filter(|(_, index)| **index >= first_added) {
        // A renamed column keeps its place in the source. That is only a hint, since the table keeps dropped columns and
        // has added ones at its end.
        let previous = placed[..position].iter().rfind(|index| **index < first_added);
        let usual_place = previous.map_or(0, |previous| previous + 1);
        let is_similar = |old: &usize| kind(*old).is_none() || kind(*old) == kind(added);
        let mut similar = Vec::from_iter(unfilled.iter().copied().filter(is_similar));
        similar.sort_by_key(|&old| (old < usual_place, old));
        let old = Vec::from_iter(similar.iter().take(MAX_CANDIDATES).map(|&old| columns[old].name.clone()));
        if !old.is_empty() {
            renames.push(Rename { old, new: columns[added].name.clone() });
        }
    }
    renames
}
