//! Finds the keys that have a far-too-high version, if the version starts with an integer or a timestamp.
//!
//! An honest version may jump a long way: a timestamp does whenever its key is idle. So a jump is compared with the whole
//! range of ordinary versions, over all keys, and not with the key's other steps.

use keylane_core::contract::PartKind;
use keylane_core::record::version::Part;
use keylane_core::{Key, Version};

use super::{Audit, Cause, Finding, quoted};

/// A version is too high if its jump is this many times the ordinary range, and a later record goes back below it.
const RANGES_IF_CONTRADICTED: i128 = 100;
/// With no later record to contradict it, a version must be further out.
const RANGES_IF_UNCONTRADICTED: i128 = 1_000_000;
/// A few records say little about what is ordinary.
const MIN_RANGE: i128 = 10;

/// What matters here of one key's versions, as numbers. A timestamp is in milliseconds.
#[derive(Clone, Copy)]
pub(crate) struct Spread {
    lowest: i64,
    highest: i64,
    /// The two sides of the widest gap between the versions.
    below_gap: i64,
    above_gap: i64,
    /// Whether a version below that gap was read after a version above it.
    is_contradicted: bool,
}

impl Spread {
    pub fn add(spread: &mut Option<Self>, version: &Version) {
        let number = match version.0.first() {
            Some(Part::Integer(number)) => (*number).clamp(i64::MIN.into(), i64::MAX.into()) as i64,
            Some(Part::Timestamp(instant)) => instant.as_millisecond(),
            _ => return,
        };
        let spread = spread.get_or_insert(Self {
            lowest: number,
            highest: number,
            below_gap: number,
            above_gap: number,
            is_contradicted: false,
        });
        if number > spread.highest && number.abs_diff(spread.highest) > spread.gap() {
            *spread =
                Self { below_gap: spread.highest, above_gap: number, is_contradicted: false, ..*spread };
        } else if number < spread.lowest && number.abs_diff(spread.lowest) > spread.gap() {
            *spread = Self { below_gap: number, above_gap: spread.lowest, is_contradicted: true, ..*spread };
        } else if number < spread.below_gap.midpoint(spread.above_gap) {
            spread.below_gap = spread.below_gap.max(number);
            spread.is_contradicted = true;
        } else if number < spread.above_gap {
            spread.above_gap = number;
        }
        spread.lowest = spread.lowest.min(number);
        spread.highest = spread.highest.max(number);
    }

    fn highest_without_gap(&self) -> i64 {
        self.highest.saturating_sub_unsigned(self.gap())
    }

    fn gap(&self) -> u64 {
        self.above_gap.abs_diff(self.below_gap)
    }
}

impl Audit {
    pub(crate) fn too_high_versions(&self) -> Option<Finding> {
        let spreads: Vec<(&Key, Spread)> =
            self.keys.iter().filter_map(|(key, history)| Some((key, history.spread?))).collect();
        let floor = percentile(spreads.iter().map(|(_, spread)| spread.lowest).collect(), 10)?;
        let ceiling =
            percentile(spreads.iter().map(|(_, spread)| spread.highest_without_gap()).collect(), 90)?;
        let range = i128::from(ceiling.abs_diff(floor)).max(MIN_RANGE);

        let mut highest_ordinary = floor;
        let mut too_high = Vec::new();
        for (key, spread) in spreads {
            let ranges =
                if spread.is_contradicted { RANGES_IF_CONTRADICTED } else { RANGES_IF_UNCONTRADICTED };
            if i128::from(spread.lowest) - i128::from(ceiling) > RANGES_IF_UNCONTRADICTED * range {
                too_high.push((spread.lowest, key));
            } else if i128::from(spread.gap()) > ranges * range {
                too_high.push((spread.above_gap, key));
                highest_ordinary = highest_ordinary.max(spread.below_gap);
            } else {
                highest_ordinary = highest_ordinary.max(spread.highest);
            }
        }
        let (lowest_too_high, key) = too_high.iter().min()?;
        Some(Finding {
            cause: Cause::TooHighVersions,
            count: too_high.len() as u64,
            of: self.keys.len() as u64,
            unit: "keys",
            example: format!("key {} has version {}", quoted(key), self.as_version(*lowest_too_high)),
            evidence: Some(format!("ordinary versions go up to {}", self.as_version(highest_ordinary))),
        })
    }

    fn as_version(&self, number: i64) -> String {
        match self.contract.version.first().map(|part| part.kind) {
            Some(PartKind::Timestamp) => {
                jiff::Timestamp::from_millisecond(number).unwrap_or_default().to_string()
            }
            _ => number.to_string(),
        }
    }
}

fn percentile(mut numbers: Vec<i64>, percent: usize) -> Option<i64> {
    let index = numbers.len().checked_sub(1)? * percent / 100;
    Some(*numbers.select_nth_unstable(index).1)
}
