//! The foreign keys between the tables of one batch. Tables are referred to by their index.

use crate::layout::Layout;

pub struct References {
    /// For each table, the tables that it refers to, which may include itself.
    pub parents: Vec<Vec<usize>>,
    /// For each table, the tables that refer to it.
    pub children: Vec<Vec<usize>>,
    /// Higher for a table than for its parents, unless they refer to each other.
    pub depths: Vec<usize>,
}

impl References {
    pub fn between(tables: &[&Layout]) -> Self {
        let count = tables.len();
        let parents_of =
            |child: &&Layout| (0..count).filter(|&parent| refers_to(child, tables[parent])).collect();
        let parents: Vec<Vec<usize>> = tables.iter().map(parents_of).collect();
        let children_of = |parent| (0..count).filter(|&child| parents[child].contains(&parent)).collect();
        let children = (0..count).map(children_of).collect();

        // No chain of tables is longer than their number, unless it is a cycle.
        let mut depths = vec![0; count];
        for _ in 1..count {
            for (child, parents) in parents.iter().enumerate() {
                let above = parents.iter().filter(|&&parent| parent != child);
                depths[child] = above.map(|&parent| depths[parent] + 1).max().unwrap_or(0);
            }
        }
        Self { parents, children, depths }
    }
}

/// Schemas and letter case are ignored. At worst, that keeps an order which was not needed.
fn refers_to(child: &Layout, parent: &Layout) -> bool {
    let parent = parent.name.trim_end_matches(['"', '`']).to_lowercase();
    let mut references = child.table.extensions.iter().filter(|(name, _)| name == "references");
    references.any(|(_, table)| {
        let before = parent.strip_suffix(&table.to_lowercase());
        before.is_some_and(|before| before.is_empty() || before.ends_with(['.', '"', '`']))
    })
}
