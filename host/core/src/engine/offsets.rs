//! How far a partition may be committed while its records finish in any order.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::Offset;

/// Only unfinished messages take memory, so a stuck message doesn't make the later ones pile up.
#[derive(Debug, Default)]
pub(super) struct PartitionOffsets {
    /// How many records of each message have no outcome yet.
    unfinished: BTreeMap<Offset, usize>,
    /// The next offset to read.
    position: Option<Offset>,
}

impl PartitionOffsets {
    pub fn read(&mut self, offset: Offset, records: usize) {
        if records > 0 {
            *self.unfinished.entry(offset).or_default() += records;
        }
        self.skip_to(offset.next());
    }

    /// No message below `position` will come. Compaction and transaction markers leave such gaps.
    pub fn skip_to(&mut self, position: Offset) {
        self.position = self.position.max(Some(position));
    }

    pub fn finish(&mut self, offset: Offset) {
        if let Entry::Occupied(mut records) = self.unfinished.entry(offset) {
            *records.get_mut() -= 1;
            if *records.get() == 0 {
                records.remove();
            }
        }
    }

    /// Where a new owner must start: the lowest unfinished message.
    pub fn committable(&self) -> Option<Offset> {
        self.unfinished.keys().next().copied().or(self.position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_finished_record_does_not_pass_an_unfinished_one() {
        let mut offsets = PartitionOffsets::default();
        assert_eq!(offsets.committable(), None);
        offsets.read(Offset(3), 2);
        offsets.read(Offset(7), 1);
        offsets.read(Offset(8), 0);
        offsets.skip_to(Offset(12));

        offsets.finish(Offset(7));
        offsets.finish(Offset(3));
        assert_eq!(offsets.committable(), Some(Offset(3)));
        offsets.finish(Offset(3));
        assert_eq!(offsets.committable(), Some(Offset(12)));
    }
}
