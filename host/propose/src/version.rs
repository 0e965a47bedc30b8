//! Chooses the version, by how each field changes from one record of a key to the next.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashSet};

use keylane_core::Version as Parts;
use keylane_core::contract::PartKind;
use keylane_core::contract::identify::parse_part;
use keylane_core::record::version::Part;

use crate::names::{self, VersionName};
use crate::observation::{History, common_fields, spread_keys};
use crate::proposal::{Choice, Facts, listed};

/// A field whose name suggests nothing must rise at least this often.
const MIN_UNNAMED_RISES: usize = 10;

pub(crate) struct Version {
    pub choice: Choice<Vec<String>>,
    /// Whether it counts 1, 2, 3 for each key, with no gaps.
    pub is_counter: bool,
}

/// How a field changes between the neighbouring upserts of each key. Copies of a record are left out.
#[derive(Debug)]
struct Trend<'a> {
    selector: &'a str,
    kind: PartKind,
    name: VersionName,
    rises: usize,
    falls: usize,
    /// Different records with the same value.
    ties: usize,
    /// Upserts after a delete that are not above the deleted row.
    restarts: usize,
    /// Whether each key's values are integers with no gaps.
    is_dense: bool,
    starts_at_one: bool,
}

pub(crate) fn choose(facts: &Facts<'_>, key: &[String], histories: &[History<'_>]) -> Version {
    let is_spread = spread_keys(histories) > 0;
    let trends = trends(facts, key, histories);
    let usable = trends.iter().filter(|trend| trend.is_plausible(is_spread));
    match usable
        .min_by_key(|trend| (trend.name == VersionName::Other, trend.ties > 0, trend.name, trend.falls))
    {
        // A version that starts again would make the new row stale. Offsets don't, but they need one partition.
        Some(trend) if trend.restarts > 0 && !is_spread => {
            let evidence =
                format!("`{}` starts again after a delete, so Kafka's order is used.", trend.selector);
            Version { choice: offset().because(evidence).but(OFFSET_IS_BLIND), is_counter: false }
        }
        Some(trend) => Version { choice: trend.choice(is_spread), is_counter: trend.is_counter() },
        None => Version { choice: without_field(facts, &trends, histories), is_counter: false },
    }
}

/// Whether a field that is named as a counter changes with every record of a key.
pub(crate) fn has_rising_counter(facts: &Facts<'_>, key: &[String], histories: &[History<'_>]) -> bool {
    let is_rising = |trend: &Trend<'_>| {
        trend.name == VersionName::Counter
            && (trend.is_counter() || (trend.ties == 0 && trend.rises > trend.falls))
    };
    trends(facts, key, histories).iter().any(is_rising)
}

const OFFSET_IS_BLIND: &str =
    "With `offset`, keylane can't detect a record that its producer sent late or twice.";

fn offset() -> Choice<Vec<String>> {
    Choice::new(vec!["offset".to_owned()])
}

fn without_field(facts: &Facts<'_>, trends: &[Trend<'_>], histories: &[History<'_>]) -> Choice<Vec<String>> {
    let reason = match () {
        () if facts.records.is_empty() => "There is no record to look at",
        () if histories.iter().all(|history| history.len() < 2) => {
            "No key repeats in the sample, and no field is named like a version"
        }
        () => "No field rises with each key's records as a version would",
    };
    let mut choice = offset().but(format!("{reason}, so Kafka's order is used. {OFFSET_IS_BLIND}"));
    let rising: Vec<&str> =
        trends.iter().filter(|trend| trend.only_rises()).map(|trend| trend.selector).collect();
    if !rising.is_empty() {
        choice.evidence.push(format!(
            "These fields never fall in the sample, but may be ordinary data: {}.",
            listed(rising)
        ));
    }
    if spread_keys(histories) > 0 {
        choice = choice.but(
            "Offsets don't order records in different partitions, so the messages' timestamps decide there. Make the \
             producer send a version, or use the key as its Kafka key.",
        );
    }
    choice
}

fn trends<'a>(facts: &'a Facts<'_>, key: &[String], histories: &[History<'_>]) -> Vec<Trend<'a>> {
    let trend = |selector: &'a str| {
        let name = names::as_version(selector)?;
        let texts = || facts.upserts().filter_map(|record| record.get(selector));
        let is_sortable_text = || {
            name != VersionName::Other
                && texts().map(str::len).collect::<HashSet<_>>().len() == 1
                && texts().all(is_time_or_ulid)
        };
        let kind = [PartKind::Integer, PartKind::Timestamp]
            .into_iter()
            .find(|kind| texts().all(|text| parse_part(*kind, text).is_ok()));
        let kind = kind.or_else(|| is_sortable_text().then_some(PartKind::Text))?;
        let mut trend = Trend {
            selector,
            kind,
            name,
            rises: 0,
            falls: 0,
            ties: 0,
            restarts: 0,
            is_dense: kind == PartKind::Integer,
            starts_at_one: true,
        };
        histories.iter().for_each(|history| trend.add(history));
        Some(trend)
    };
    let fields = common_fields(facts.upserts()).into_iter();
    fields
        .filter(|field| !field.starts_with("key") && !key.iter().any(|part| part == field))
        .filter_map(trend)
        .collect()
}

/// Texts of one length sort by time if they start with a date, year first, or are ULIDs.
fn is_time_or_ulid(text: &str) -> bool {
    let bytes = text.as_bytes();
    let is_time = bytes.len() >= "2026-03-01 10:00".len()
        && bytes[..4].iter().all(u8::is_ascii_digit)
        && bytes[4] == b'-';
    is_time
        || (bytes.len() == 26 && bytes.iter().all(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase()))
}

impl Trend<'_> {
    fn add(&mut self, history: &History<'_>) {
        let mut copies = HashSet::new();
        let mut values = HashSet::new();
        let mut numbers = BTreeSet::new();
        let mut previous: Option<Parts> = None;
        let mut follows_delete = false;
        for record in history {
            follows_delete |= record.is_delete;
            let part = record.get(self.selector).and_then(|text| parse_part(self.kind, text).ok());
            let Some(part) = part.filter(|_| !record.is_delete) else { continue };
            if let Part::Integer(number) = part {
                numbers.insert(number);
            }
            let value = Parts::from_iter([part]);
            if !copies.insert((value.encode(), record.content.as_ref())) {
                continue;
            }
            let order = previous.as_ref().and_then(|previous| value.compare(previous));
            if follows_delete && order.is_some_and(Ordering::is_le) {
                self.restarts += 1;
                values.clear();
                values.insert(value.encode());
            } else if !values.insert(value.encode()) {
                self.ties += 1;
            } else {
                self.rises += usize::from(order == Some(Ordering::Greater));
                self.falls += usize::from(order == Some(Ordering::Less));
            }
            previous = Some(value);
            follows_delete = false;
        }
        if let Some((first, last)) = numbers.first().zip(numbers.last()) {
            self.is_dense &= last.abs_diff(*first) == numbers.len() as u128 - 1;
            self.starts_at_one &= *first == 1;
        }
    }

    fn only_rises(&self) -> bool {
        self.rises > 0 && self.falls + self.ties == 0
    }

    fn is_counter(&self) -> bool {
        self.is_dense && self.starts_at_one && self.ties + self.restarts == 0 && self.rises + self.falls > 0
    }

    /// An amount may rise for a while by chance, and as a version it would then make newer records stale. So a field
    /// whose name suggests nothing needs more evidence, unless offsets can't order the keys either.
    fn is_plausible(&self, is_spread: bool) -> bool {
        let changes = self.rises + self.falls;
        match self.name {
            VersionName::Counter => changes > 0 || self.ties == 0,
            VersionName::TimeOfChange | VersionName::Time if changes == 0 => {
                self.ties == 0 && self.name == VersionName::TimeOfChange
            }
            VersionName::TimeOfChange => true,
            VersionName::Time => self.rises > self.falls,
            VersionName::Other => {
                let has_shape = self.is_dense || self.kind == PartKind::Timestamp || is_spread;
                self.rises >= MIN_UNNAMED_RISES && (self.is_counter() || (self.only_rises() && has_shape))
            }
        }
    }

    fn choice(&self, is_spread: bool) -> Choice<Vec<String>> {
        let Self { selector, rises, falls, ties, restarts, .. } = *self;
        let mut choice = Choice::new(vec![match self.kind {
            PartKind::Timestamp => format!("{selector} as timestamp"),
            PartKind::Text => format!("{selector} as text"),
            PartKind::Integer | PartKind::Position => selector.to_owned(),
        }]);
        choice = match rises + falls + ties {
            0 => choice
                .but(format!("`{selector}` is a guess from its name, since no key changes in the sample.")),
            changes => {
                choice.because(format!("`{selector}` rises in {rises} of {changes} changes of a key."))
            }
        };
        if falls > rises {
            choice =
                choice.but(format!("It falls in {falls}. Check that a higher value means a newer record."));
        } else if falls > 0 {
            choice = choice
                .because(format!("It falls in {falls}, which are taken for records that arrived late."));
        }
        if self.name == VersionName::Other {
            choice = choice
                .but("Its name doesn't suggest a version. A record in which it falls is skipped as stale.");
        }
        if restarts > 0 {
            choice = choice.but("It starts again after a delete, so the new row would be stale. Put the row's creation time before it.");
        }
        if ties > 0 {
            choice.value.push("offset".into());
            let remedy =
                if is_spread { ", but offsets can't order records in different partitions" } else { "" };
            choice = choice.but(format!("It has ties ({ties} in the sample): different records of a key have the same value. `offset` breaks the ties{remedy}."));
        }
        choice
    }
}
