//! Groups a batch's changes into few statements, and puts those in order.
//!
//! Statements run in rounds. A key's first change is in the first round, its second change in the second round, and so
//! on. Within a round, changes that set the same columns of a table share a statement. A statement keeps the order of
//! its rows, so a key's appends stay in one round for as long as they set the same columns.
//!
//! Where foreign keys join the tables, a change also stays behind the earlier changes that it may need: an upsert behind
//! upserts of its parent tables, and a delete behind all changes of its child tables.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use keylane_sdk::Value;

use crate::layout::Layout;
use crate::references::References;

/// One record, as a row to upsert or delete.
pub struct Change<'a> {
    pub key: &'a [String],
    /// The host numbers the records if foreign keys join the tables.
    pub arrival: Option<usize>,
    pub layout: Rc<Layout>,
    pub is_upsert: bool,
    /// The indexes of the columns that `row` has values for.
    pub columns: Vec<usize>,
    pub row: Vec<Value>,
}

pub struct Statement {
    pub layout: Rc<Layout>,
    pub is_upsert: bool,
    pub columns: Vec<usize>,
    pub rows: Vec<Vec<Value>>,
}

/// Changes with equal slots share a statement. Statements run in this type's order.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Slot {
    round: usize,
    /// The order within a round.
    step: usize,
    table: usize,
    /// The indexes of the key's columns.
    key: Vec<usize>,
    columns: Vec<usize>,
}

impl Slot {
    /// Moves to the first round in which this slot is not before `other`.
    fn not_before(&mut self, other: &Self) {
        self.round = self.round.max(other.round);
        self.round += usize::from(*self < *other);
    }
}

type Statements = BTreeMap<Slot, Statement>;

/// In `changes`, a key's changes are next to each other, and in order.
pub fn statements(changes: Vec<Change<'_>>, appends: bool) -> impl Iterator<Item = Statement> {
    let by_name: BTreeMap<&str, &Rc<Layout>> =
        changes.iter().map(|change| (change.layout.name.as_str(), &change.layout)).collect();
    let tables: Vec<Rc<Layout>> = by_name.into_values().cloned().collect();
    let statements = match changes.iter().any(|change| change.arrival.is_some()) {
        true => in_arrival_order(changes, &tables, appends),
        false => in_key_order(changes, &tables, appends),
    };
    statements.into_values()
}

/// Deletes are the first step of a round, because a delete may free a unique value that an upsert needs.
fn in_key_order(changes: Vec<Change<'_>>, tables: &[Rc<Layout>], appends: bool) -> Statements {
    let mut statements = Statements::new();
    let mut last: Option<(&[String], usize, Vec<usize>)> = None;
    for change in changes {
        let mut slot = first_slot(&change, tables, usize::from(change.is_upsert));
        if let Some((_, round, appended)) = last.take().filter(|(key, ..)| *key == change.key) {
            slot.round = round + usize::from(appended != change.columns);
        }
        last = Some((change.key, slot.round, if appends { change.columns.clone() } else { Vec::new() }));
        add(&mut statements, slot, change);
    }
    statements
}

/// The steps of a round are upserts from parents down to children, and then deletes from children up to parents.
fn in_arrival_order(mut changes: Vec<Change<'_>>, tables: &[Rc<Layout>], appends: bool) -> Statements {
    let References { parents, children, depths } =
        References::between(&Vec::from_iter(tables.iter().map(Rc::as_ref)));
    let mut statements = Statements::new();
    let mut last_of_key: HashMap<&[String], Slot> = HashMap::new();
    let mut last_upserts: Vec<Option<Slot>> = vec![None; tables.len()];
    let mut last_deletes = last_upserts.clone();
    changes.sort_by_key(|change| change.arrival);
    for change in changes {
        let mut slot = first_slot(&change, tables, 0);
        let table = slot.table;
        let needed: Vec<&Option<Slot>> = if change.is_upsert {
            slot.step = depths[table];
            // A delete may have freed a value in a second unique index.
            let freeing = (change.layout.table.unique.len() > 1).then_some(&last_deletes[table]);
            parents[table].iter().map(|&parent| &last_upserts[parent]).chain(freeing).collect()
        } else {
            slot.step = usize::MAX - depths[table];
            children[table].iter().flat_map(|&child| [&last_upserts[child], &last_deletes[child]]).collect()
        };
        let previous = last_of_key.get(change.key);
        for earlier in needed.into_iter().flatten().chain(previous) {
            slot.not_before(earlier);
        }
        slot.round += usize::from(!appends && previous == Some(&slot));

        let last = if change.is_upsert { &mut last_upserts[table] } else { &mut last_deletes[table] };
        if last.as_ref().is_none_or(|last| *last < slot) {
            *last = Some(slot.clone());
        }
        last_of_key.insert(change.key, slot.clone());
        add(&mut statements, slot, change);
    }
    statements
}

/// `tables` are sorted by name.
fn first_slot(change: &Change<'_>, tables: &[Rc<Layout>], step: usize) -> Slot {
    let table = tables.partition_point(|table| table.name < change.layout.name);
    Slot { round: 0, step, table, key: change.layout.key.clone(), columns: change.columns.clone() }
}

fn add(statements: &mut Statements, slot: Slot, Change { layout, is_upsert, columns, row, .. }: Change<'_>) {
    let statement =
        statements.entry(slot).or_insert(Statement { layout, is_upsert, columns, rows: Vec::new() });
    statement.rows.push(row);
}
