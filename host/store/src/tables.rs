//! The calls on keylane's own tables, grouped by their subject.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use keylane_core::contract::StoredContract;
use keylane_core::guard::Epoch;
use keylane_core::guard::held::{DueRow, Owner, RowId};
use keylane_core::{Failure, Key, Version};

use crate::{
    Connection, Cursor, HeldFilter, HeldRow, HeldSummary, KeyState, Migration, Order, Registration,
    SavedOffset, SeedSource,
};

impl Connection {
    pub fn pipelines(&mut self) -> Pipelines<'_> {
        Pipelines(self)
    }

    pub fn offsets(&mut self) -> Offsets<'_> {
        Offsets(self)
    }

    pub fn held_rows(&mut self) -> HeldRows<'_> {
        HeldRows(self)
    }

    pub fn due_rows(&mut self) -> DueRows<'_> {
        DueRows(self)
    }

    pub fn receipts(&mut self) -> Receipts<'_> {
        Receipts(self)
    }

    pub fn seeds(&mut self) -> Seeds<'_> {
        Seeds(self)
    }

    pub fn schema(&mut self) -> Schema<'_> {
        Schema(self)
    }
}

pub struct Pipelines<'a>(&'a mut Connection);

impl Pipelines<'_> {
    pub async fn registration(&mut self, name: &str) -> Result<Option<Registration>, Failure> {
        self.0.registration(name).await
    }

    pub async fn register(&mut self, name: &str, terms: &StoredContract) -> Result<Registration, Failure> {
        self.0.register(name, terms).await
    }

    pub async fn reset(&mut self, name: &str) -> Result<u64, Failure> {
        self.0.reset(name).await
    }

    pub async fn inherited_epochs(&mut self, name: &str) -> Result<Option<Vec<Epoch>>, Failure> {
        self.0.inherited(name).await
    }

    pub async fn inherit_epochs(&mut self, name: &str, epochs: &[Epoch]) -> Result<(), Failure> {
        self.0.inherit(name, epochs).await
    }
}

pub struct Offsets<'a>(&'a mut Connection);

impl Offsets<'_> {
    pub async fn load(
        &mut self,
        pipeline: &Registration,
        group: &str,
    ) -> Result<Vec<(SavedOffset, bool)>, Failure> {
        self.0.saved_offsets(pipeline, group).await
    }

    pub async fn save(
        &mut self,
        pipeline: &Registration,
        group: &str,
        offsets: Vec<SavedOffset>,
    ) -> Result<(), Failure> {
        self.0.save_offsets(pipeline, group, offsets).await
    }

    pub async fn history_is_unknown(&mut self, pipeline: &Registration) -> Result<bool, Failure> {
        self.0.predates_saved_offsets(pipeline).await
    }
}

pub struct HeldRows<'a>(&'a mut Connection);

impl HeldRows<'_> {
    pub async fn summary(&mut self, pipeline: &str) -> Result<HeldSummary, Failure> {
        self.0.summarise_held(pipeline).await
    }

    pub async fn previews(&mut self, rows: Vec<RowId>) -> Result<HashMap<RowId, Vec<u8>>, Failure> {
        self.0.previews(rows).await
    }

    pub async fn key_state(&mut self, pipeline: &Registration, key: &Key) -> Result<KeyState, Failure> {
        self.0.key_state(pipeline, key).await
    }

    pub async fn list(
        &mut self,
        pipeline: &str,
        filter: &HeldFilter,
        after: Option<&HeldRow>,
    ) -> Result<Vec<HeldRow>, Failure> {
        self.0.held(pipeline, filter, after).await
    }

    pub async fn count_needing_operator(&mut self, pipeline: &str) -> Result<u64, Failure> {
        self.0.count_held(pipeline).await
    }

    pub async fn give_order(
        &mut self,
        pipeline: &Registration,
        order: Order,
        rows: &[HeldRow],
    ) -> Result<u64, Failure> {
        self.0.give_order(pipeline, order, rows).await
    }
}

pub struct DueRows<'a>(&'a mut Connection);

impl DueRows<'_> {
    pub async fn poll(
        &mut self,
        pipeline: &Registration,
        in_hand: &HashSet<RowId>,
        limits: (usize, usize),
    ) -> Result<Vec<DueRow>, Failure> {
        self.0.sweep(pipeline, in_hand, limits).await
    }

    pub async fn last_row(&mut self) -> Result<RowId, Failure> {
        self.0.last_held().await
    }

    pub async fn has_pending(&mut self, pipeline: &Registration, last: RowId) -> Result<bool, Failure> {
        self.0.has_pending(pipeline, last).await
    }

    pub async fn release_claims(&mut self, pipeline: &Registration, owner: Owner) -> Result<(), Failure> {
        self.0.give_up_claims(pipeline, owner).await
    }
}

pub struct Receipts<'a>(&'a mut Connection);

impl Receipts<'_> {
    pub async fn prune(&mut self, pipeline: &Registration, keep: Duration) -> Result<bool, Failure> {
        self.0.prune(pipeline, keep).await
    }
}

pub struct Seeds<'a>(&'a mut Connection);

impl Seeds<'_> {
    pub async fn cursor(&mut self, pipeline: &Registration, source: &SeedSource) -> Result<Cursor, Failure> {
        self.0.seed_cursor(pipeline, source).await
    }

    pub async fn raise(
        &mut self,
        pipeline: &Registration,
        source: &SeedSource,
        versions: &BTreeMap<Key, Version>,
        cursor: &Cursor,
    ) -> Result<usize, Failure> {
        self.0.seed(pipeline, source, versions, cursor).await
    }
}

pub struct Schema<'a>(&'a mut Connection);

impl Schema<'_> {
    pub async fn check_privileges(&mut self) -> Result<(), Failure> {
        self.0.check_privileges().await
    }

    pub async fn needs_migration(&mut self) -> Result<bool, Failure> {
        self.0.needs_migration().await
    }

    pub async fn plan_migration(&mut self) -> Result<Migration, Failure> {
        self.0.plan_migration().await
    }

    pub async fn migrate(&mut self) -> Result<(), Failure> {
        self.0.migrate().await
    }
}
