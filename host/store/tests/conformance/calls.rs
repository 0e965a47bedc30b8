//! Pending records, fences and lost records.

use std::collections::HashMap;
use std::time::Duration;

use keylane_core::Outcome::{Applied, Stale};
use keylane_core::contract::{Declaration, Effect};
use keylane_core::failure::Action;
use keylane_core::fixtures::{answered, entry, identify, message};
use keylane_core::guard::forget::{ForgetRule, WrongVersions};
use keylane_core::guard::held::{Owner, Reason};
use keylane_core::guard::{
    Disposition, Entry, GuardRow, OnConflict, Positions, Rules, Snapshot, Writes, judge,
};
use keylane_core::{Contract, Failure, Key, Offset, Version};
use keylane_harness::{Database, Server, block_on, on_servers};
use keylane_store::{Access, Connection, HeldFilter, PendingKeys, Registration, SeedSource};

use crate::connect;

const LEASE: Duration = Duration::from_secs(3_600);

pub fn contract() -> Contract {
    let declared = Declaration::new(&["value.k"], &["value.v"]);
    Contract::new(Declaration { effect: Effect::External, is_fenced: true, ..declared }).unwrap()
}

pub fn record(offset: i64, key: &str, version: i64) -> Entry {
    let value = format!(r#"{{"k":"{key}","v":{version}}}"#);
    entry(identify(&contract(), message(3, offset, 7, Some(&value))))
}

/// An instance of a pipeline with a fenced plugin.
pub struct Instance {
    pub connection: Connection,
    pub pipeline: Registration,
    owner: Owner,
    positions: Positions,
}

impl Instance {
    pub fn new(database: &Database, name: &str, owner: i64) -> Self {
        let mut connection = connect(database, Access::Write);
        let pipeline = block_on(connection.pipelines().register(name, &contract().to_stored())).unwrap();
        Self { connection, pipeline, owner: Owner(owner), positions: Positions::new() }
    }

    pub fn rules(&self) -> Rules {
        Rules::new(&contract(), OnConflict::Hold, self.owner, LEASE)
    }

    pub fn try_judge(&mut self, entries: &[Entry]) -> Result<Vec<Disposition>, Failure> {
        let rules = self.rules();
        block_on(async {
            let mut transaction = self.connection.begin().await?;
            let snapshot = transaction.lock(&self.pipeline, entries).await?;
            let judgement =
                judge(entries, Snapshot { positions: self.positions.clone(), ..snapshot }, &rules);
            transaction.write(&self.pipeline, &judgement.writes).await?;
            transaction.commit().await.map(|()| judgement.dispositions)
        })
    }

    /// Claims the records, and returns them as they are after their calls have succeeded.
    pub fn call(&mut self, entries: &[Entry]) -> Vec<Entry> {
        let dispositions = self.try_judge(entries).unwrap();
        entries.iter().zip(&dispositions).map(|(entry, claimed)| answered(entry.clone(), claimed)).collect()
    }

    pub fn write(&mut self, writes: &Writes) {
        block_on(async {
            let mut transaction = self.connection.begin().await.unwrap();
            transaction.write(&self.pipeline, writes).await.unwrap();
            transaction.commit().await.unwrap();
        });
    }

    fn apply(&mut self, entry: Entry) {
        let answers = self.call(&[entry]);
        assert_eq!(self.try_judge(&answers), Ok(vec![Disposition::Done(Applied)]));
    }

    pub fn row(&mut self, key: &str) -> GuardRow {
        block_on(self.connection.held_rows().key_state(&self.pipeline, &Key::new(&[key])))
            .unwrap()
            .row
            .unwrap()
    }

    /// The offset of each open claim, and whether its lease has ended.
    pub fn claims(&mut self, keys: &mut PendingKeys) -> Vec<(i64, bool)> {
        let claims = block_on(self.connection.instances().open_claims(&self.pipeline, keys)).unwrap();
        assert!(claims.iter().all(|claim| (claim.topic.as_str(), claim.partition) == ("events", 3)));
        claims.iter().map(|claim| (claim.offset, claim.lease_left.is_zero())).collect()
    }
}

fn a_stop_ends_only_its_own_leases_and_a_pause_follows_the_pending_records(server: Server) {
    let database = Database::new(server);
    let [mut first, mut second] = [1, 2].map(|owner| Instance::new(&database, "p", owner));
    let long = "z".repeat(300);
    first.apply(record(0, "a", 1));
    first.apply(record(1, "b", 1));
    let answers = first.call(&[record(2, "", 1), record(3, "b", 2), record(4, &long, 1)]);
    second.call(&[record(5, "c", 1)]);
    Instance::new(&database, "other", 1).call(&[record(6, "d", 1)]);
    assert_eq!(database.number("SELECT COUNT(*) FROM keylane_held"), 0);

    let mut pending = PendingKeys::default();
    assert_eq!(first.claims(&mut pending), [(2, false), (3, false), (5, false), (4, false)]);
    assert_eq!(first.claims(&mut PendingKeys::none()), []);

    let keys = [long.as_str(), "c", "a", "b", "b", "unknown"].map(|key| Key::new(&[key]));
    block_on(first.connection.due_rows().release_claims(&first.pipeline, Owner(1), &keys)).unwrap();
    assert_eq!(first.claims(&mut pending), [(2, false), (3, true), (5, false), (4, true)]);

    assert_eq!(first.try_judge(&answers), Ok(vec![Disposition::Done(Applied); 3]));
    assert_eq!(first.claims(&mut pending), [(5, false)]);
}

fn a_seed_and_a_forget_keep_the_pending_record_and_the_fence(server: Server) {
    let database = Database::new(server);
    let mut instance = Instance::new(&database, "p", 1);
    instance.call(&[record(0, "a", 9)]);
    let before = instance.row("a");
    assert!(before.pending.is_some() && before.fence.is_some());
    let key = Key::new(&["a"]);
    let version = |text: &str| Version::decode(text.as_bytes()).unwrap();

    let source = SeedSource { table: "t".into(), key: Vec::new(), version: Vec::new() };
    let versions = [(key.clone(), version("i5"))].into();
    let raised =
        block_on(instance.connection.seeds().raise(&instance.pipeline, &source, &versions, &Vec::new()));
    assert_eq!(raised, Ok(1));
    let seeded = instance.row("a");
    assert_eq!((&seeded.pending, seeded.fence), (&before.pending, before.fence));

    let rule = ForgetRule { versions: WrongVersions::Above(version("i2")), ends: HashMap::new() };
    block_on(instance.connection.forgetting().forget(&instance.pipeline, &rule, &[key])).unwrap();
    let forgotten = instance.row("a");
    assert_ne!(forgotten.applied, seeded.applied);
    assert_eq!((forgotten.pending, forgotten.fence), (before.pending, before.fence));
}

fn a_lost_record_is_listed_without_a_message_also_after_a_reset(server: Server) {
    let database = Database::new(server);
    let [mut gone, mut next] = [1, 2].map(|owner| Instance::new(&database, "p", owner));
    gone.call(&[record(4, "a", 5)]);
    next.positions.insert(message(3, 0, 0, None).log.id, Offset(5));
    next.try_judge(&[record(5, "a", 4)]).unwrap();
    assert!(next.row("a").has_lost);

    for is_reset in [false, true] {
        if is_reset {
            block_on(next.connection.pipelines().reset("p")).unwrap();
        }
        let mut rows = next.connection.held_rows();
        let filter = HeldFilter { reason: Some(Reason::Lost), ..HeldFilter::default() };
        let [lost] = &block_on(rows.list("p", &filter, None)).unwrap()[..] else {
            panic!("one must be lost")
        };
        assert_eq!(
            (&lost.key, lost.address.offset, lost.orphaned),
            (&Some(Key::new(&["a"])), Offset(4), is_reset)
        );
        assert!(block_on(rows.message(lost.row)).unwrap().is_none());
        assert!(block_on(rows.previews(vec![lost.row])).unwrap().is_empty());
        // The other record is a conflict.
        assert_eq!(block_on(rows.count_needing_operator("p")), Ok(2));
    }
}

/// Two of these versions are more than a guard row holds in MySQL.
fn the_longest_version_can_follow_another(server: Server) {
    let database = Database::new(server);
    let mut instance = Instance::new(&database, "p", 1);
    let parts: Vec<_> = (0..32).map(|part| format!("value.v{part} as text")).collect();
    let contract =
        keylane_core::fixtures::contract(&["value.k"], &Vec::from_iter(parts.iter().map(String::as_str)));
    for (offset, letter) in [(0, "a"), (1, "b")] {
        let fields: Vec<_> = (0..32).map(|part| format!(r#""v{part}":"{}""#, letter.repeat(1_024))).collect();
        let value = format!(r#"{{"k":1,{}}}"#, fields.join(","));
        instance.apply(entry(identify(&contract, message(3, offset, 7, Some(&value)))));
    }
}

/// An instance that has seen so many new keys that it reads no guard rows, and the answers to its calls.
fn loading(database: &Database, name: &str) -> (Instance, Vec<Entry>) {
    let mut instance = Instance::new(database, name, 1);
    instance.apply(record(0, "old", 2));
    let key = |offset: i64| if offset == 2 { "z".repeat(300) } else { offset.to_string() };
    let records: Vec<_> = (1..=4_100).map(|offset| record(offset, &key(offset), offset)).collect();
    let answers = instance.call(&records);
    (instance, answers)
}

fn unread_rows_are_confirmed_exactly_and_a_wrong_guess_beside_them_sends_nothing(server: Server) {
    let database = Database::new(server);
    let (mut instance, answers) = loading(&database, "p");
    let keys = ["1".to_owned(), "z".repeat(300), "600".to_owned()];
    let before = keys.clone().map(|key| instance.row(&key));

    let right = instance.try_judge(&[&answers[..600], &[record(5_000, "new", 1)]].concat()).unwrap();
    assert_eq!(right[..600], vec![Disposition::Done(Applied); 600]);
    assert!(matches!(right[600], Disposition::Claimed(_)));
    for (key, GuardRow { pending, fence, .. }) in keys.iter().zip(before) {
        let applied = pending.map(|pending| pending.version);
        assert_eq!(instance.row(key), GuardRow { applied, fence, ..GuardRow::default() });
    }

    let wrong = [answers[600].clone(), record(5_001, "old", 1)];
    assert_eq!(instance.try_judge(&wrong).unwrap_err().action(), Action::RunAgain);
    assert_eq!(instance.try_judge(&wrong), Ok([Applied, Stale].map(Disposition::Done).into()));
}

on_servers!(all:
    a_stop_ends_only_its_own_leases_and_a_pause_follows_the_pending_records,
    a_seed_and_a_forget_keep_the_pending_record_and_the_fence,
    a_lost_record_is_listed_without_a_message_also_after_a_reset,
    unread_rows_are_confirmed_exactly_and_a_wrong_guess_beside_them_sends_nothing,
    the_longest_version_can_follow_another,
);
