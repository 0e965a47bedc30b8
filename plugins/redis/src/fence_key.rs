//! Names the key that has a record's fence. It is in the same hash slot as the record's key, so that one script can write
//! both in a cluster.

use std::sync::LazyLock;

use keylane_syntax::redis::{SLOT_COUNT, hash_tag, slot_of};

/// No record's key may start with this.
pub const PREFIX: &str = "keylane:fence:";

/// For each slot, the lowest number whose digits are in that slot.
static NUMBERS: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let mut numbers = vec![None; SLOT_COUNT.into()];
    let mut missing = SLOT_COUNT;
    for number in 0_u32.. {
        let lowest = &mut numbers[usize::from(slot_of(number.to_string().as_bytes()))];
        missing -= u16::from(lowest.is_none());
        lowest.get_or_insert(number);
        if missing == 0 {
            break;
        }
    }
    numbers.into_iter().flatten().collect()
});

/// `name` is not empty. The results are stored, so they must never change.
///
/// A name is its own tag, unless a `}` would end the tag early. Then the whole name follows another tag. So no two names
/// have the same result.
pub fn of(name: &str) -> String {
    if !name.contains('}') {
        return format!("{PREFIX}{{{name}}}");
    }
    let tag = match hash_tag(name.as_bytes()) {
        Some(tag) => String::from_utf8_lossy(tag),
        None => NUMBERS[usize::from(slot_of(name.as_bytes()))].to_string().into(),
    };
    format!("{PREFIX}{{{tag}}}{name}")
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn the_names_of_stored_fences_stay_the_same() {
        assert_eq!(of("user:1"), "keylane:fence:{user:1}");
        assert_eq!(of("user:{1}:cart"), "keylane:fence:{1}user:{1}:cart");
        assert_eq!(of("a{}b"), "keylane:fence:{3991}a{}b");
    }

    #[test]
    fn every_name_has_a_fence_of_its_own_in_its_slot() {
        let mut names = vec![String::new()];
        let mut fences = HashSet::new();
        for _ in 0..7 {
            names = names
                .iter()
                .flat_map(|name| ['{', '}', '1', 'é'].map(|last| format!("{name}{last}")))
                .collect();
            for name in &names {
                let fence = of(name);
                assert_eq!(slot_of(fence.as_bytes()), slot_of(name.as_bytes()), "{name}");
                assert!(fences.insert(fence), "{name}");
            }
        }
    }
}
