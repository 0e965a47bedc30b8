//! How far a partition may be committed while its records finish in any order.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry as Slot;

use crate::Offset;

/// Only unfinished messages take memory, so one that is stuck doesn't make the rest pile up.
#[derive(Debug, Default)]
pub(crate) struct Progress {
    /// How many records of each message have no outcome yet.
    unfinished: BTreeMap<Offset, usize>,
    /// Where reading has come to.
    position: Option<Offset>,
}

impl Progress {
    pub fn read(&mut self, offset: Offset, records: usize) {
        if records > 0 {
            *self.unfinished.entry(offset).or_default() += records;
        }
        self.skip_to(offset.next());
    }

    /// Nothing below `position` is still to come: compaction and transaction markers leave gaps.
    pub fn skip_to(&mut self, position: Offset) {
        self.position = self.position.max(Some(position));
    }

    pub fn finish(&mut self, offset: Offset) {
        if let Slot::Occupied(mut records) = self.unfinished.entry(offset) {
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
        let mut progress = Progress::default();
        assert_eq!(progress.committable(), None);
        progress.read(Offset(3), 2);
        progress.read(Offset(7), 1);
        progress.read(Offset(8), 0);
        progress.skip_to(Offset(12));

        progress.finish(Offset(7));
        progress.finish(Offset(3));
        assert_eq!(progress.committable(), Some(Offset(3)));
        progress.finish(Offset(3));
        assert_eq!(progress.committable(), Some(Offset(12)));
    }
}
