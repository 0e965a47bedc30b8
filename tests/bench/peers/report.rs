//! Medians with their spread, each target met or missed, and the chart.

use std::fmt::Write;

use crate::{
    BARE_LOOP, CONNECT, KEYLANE, READY_MADE, READY_MADE_BULKS, READY_MADE_PIPELINES, REDUCED, TABLE_PLUGIN,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Rate,
    Latency,
    Memory,
    Cpu,
    WrongRows,
    StoreBytes,
}

/// What keylane's figure is held against.
enum Target {
    /// At least so many times this peer's.
    Above(f64, &'static str),
    /// At most so many times.
    Below(f64, &'static str),
    /// At most so many times its own in this other work.
    Within(f64, &'static str),
    AtMost(f64),
    /// Only shown.
    Beside(&'static str),
}

const TARGETS: &[(&str, Measure, &[Target])] = {
    use Target::{Above, AtMost, Below, Beside, Within};
    &[
        ("skewed", Measure::Rate, &[Above(3.0, CONNECT), Above(1.5, READY_MADE)]),
        ("unique", Measure::Rate, &[Above(1.0, CONNECT), Above(0.3, READY_MADE)]),
        ("sequence", Measure::Rate, &[Above(0.25, READY_MADE)]),
        ("skewed-postgres", Measure::Rate, &[Above(1.5, READY_MADE), Above(1.5, REDUCED)]),
        ("unique-postgres", Measure::Rate, &[Above(0.3, READY_MADE)]),
        ("sequence-postgres", Measure::Rate, &[Above(0.25, READY_MADE)]),
        ("skewed-opensearch", Measure::Rate, &[Above(1.5, READY_MADE_BULKS)]),
        ("unique-opensearch", Measure::Rate, &[Above(0.5, READY_MADE_BULKS)]),
        ("skewed-valkey", Measure::Rate, &[Above(1.0, TABLE_PLUGIN), Beside(READY_MADE_PIPELINES)]),
        ("unique-valkey", Measure::Rate, &[Above(0.7, TABLE_PLUGIN), Beside(READY_MADE_PIPELINES)]),
        ("calls", Measure::Rate, &[Above(0.8, "the limit"), Beside("Parallel Consumer")]),
        ("idle", Measure::Rate, &[Above(0.5, BARE_LOOP)]),
        ("steady", Measure::Latency, &[AtMost(50.0), Below(1.0, CONNECT), Beside(BARE_LOOP)]),
        ("unique", Measure::Memory, &[Below(0.2, CONNECT), AtMost(200.0)]),
        ("skewed-postgres", Measure::Memory, &[AtMost(200.0)]),
        ("unique-postgres", Measure::Memory, &[AtMost(200.0)]),
        ("sequence-postgres", Measure::Memory, &[AtMost(200.0)]),
        ("skewed-opensearch", Measure::Memory, &[AtMost(200.0)]),
        ("unique-opensearch", Measure::Memory, &[AtMost(200.0)]),
        ("skewed-valkey", Measure::Memory, &[AtMost(200.0)]),
        ("unique-valkey", Measure::Memory, &[AtMost(200.0)]),
        ("start", Measure::Latency, &[Below(0.2, CONNECT)]),
        ("unique", Measure::Cpu, &[Within(1.3, "fewer-keys")]),
        ("disorder", Measure::WrongRows, &[AtMost(0.0), Beside(CONNECT)]),
    ]
};

impl Measure {
    fn unit(self) -> &'static str {
        match self {
            Self::Rate => "records/s",
            Self::Latency => "ms",
            Self::Memory => "MB",
            Self::Cpu => "µs of CPU a record",
            Self::WrongRows => "wrong rows",
            Self::StoreBytes => "bytes of guard a key",
        }
    }
}

struct Sample {
    work: &'static str,
    writer: &'static str,
    measure: Measure,
    value: f64,
}

#[derive(Default)]
pub struct Results(Vec<Sample>);

fn figure(value: f64) -> String {
    match value {
        1_000.0.. => format!("{},{:03}", value.round() as u64 / 1_000, value.round() as u64 % 1_000),
        _ if value < 100.0 && value.fract() != 0.0 => format!("{value:.1}"),
        _ => format!("{value:.0}"),
    }
}

impl Results {
    pub fn add(&mut self, work: &'static str, writer: &'static str, measure: Measure, value: f64) {
        eprintln!("{work}, {writer}: {} {}", figure(value), measure.unit());
        self.0.push(Sample { work, writer, measure, value });
    }

    /// The median, and it with the lowest and the highest as text.
    fn median(&self, work: &str, writer: &str, measure: Measure) -> Option<(f64, String)> {
        let samples = self
            .0
            .iter()
            .filter(|sample| (sample.work, sample.writer, sample.measure) == (work, writer, measure));
        let mut values: Vec<f64> = samples.map(|sample| sample.value).collect();
        values.sort_by(f64::total_cmp);
        let [low, median, high] = [*values.first()?, values[values.len() / 2], *values.last()?];
        let spread =
            if low < high { format!(" ({} to {})", figure(low), figure(high)) } else { String::new() };
        Some((median, figure(median) + &spread))
    }

    /// In Markdown, and whether every target that was run is met.
    pub fn table(&self) -> (String, bool) {
        let mut table =
            "| work | keylane | beside | ratio | target | |\n| --- | --- | --- | --- | --- | --- |\n"
                .to_owned();
        let mut all_met = true;
        for &(work, measure, targets) in TARGETS {
            let Some((ours, shown)) = self.median(work, KEYLANE, measure) else { continue };
            let mut head = format!("{work}, in {} | {shown}", measure.unit());
            for target in targets {
                let (other, name) = match *target {
                    Target::Above(_, peer) | Target::Below(_, peer) | Target::Beside(peer) => {
                        (self.median(work, peer, measure), peer)
                    }
                    Target::Within(_, other) => (self.median(other, KEYLANE, measure), other),
                    Target::AtMost(_) => (Some((f64::NAN, String::new())), ""),
                };
                let Some((theirs, shown)) = other else { continue };
                let ratio = ours / theirs;
                let (wanted, is_met) = match *target {
                    Target::Above(least, _) => (format!("at least {least}"), Some(ratio >= least)),
                    Target::Below(most, _) | Target::Within(most, _) => {
                        (format!("at most {most}"), Some(ratio <= most))
                    }
                    Target::AtMost(most) => {
                        (format!("at most {most} {}", measure.unit()), Some(ours <= most))
                    }
                    Target::Beside(_) => (String::new(), None),
                };
                all_met &= is_met != Some(false);
                let (beside, ratio) = if name.is_empty() {
                    Default::default()
                } else {
                    (format!("{name}: {shown}"), format!("{ratio:.2}"))
                };
                let verdict = is_met.map_or("", |is_met| if is_met { "met" } else { "**missed**" });
                writeln!(table, "| {head} | {beside} | {ratio} | {wanted} | {verdict} |").unwrap();
                head = " |".to_owned();
            }
        }
        (table, all_met)
    }

    /// A group of bars for each work's rates, each group on a scale of its own.
    pub fn chart(&self) -> String {
        let mut bars = String::new();
        let mut y = 34;
        for &(work, measure, _) in TARGETS.iter().filter(|(_, measure, _)| *measure == Measure::Rate) {
            let mut writers: Vec<&str> =
                self.0.iter().filter(|sample| sample.work == work).map(|sample| sample.writer).collect();
            writers.sort_by_key(|writer| (*writer != KEYLANE, *writer));
            writers.dedup();
            let rates: Vec<_> = writers
                .into_iter()
                .filter_map(|writer| Some((writer, self.median(work, writer, measure)?.0)))
                .collect();
            let Some(highest) = rates.iter().map(|(_, rate)| *rate).reduce(f64::max) else { continue };
            y += 14;
            writeln!(bars, r#"<text x="16" y="{}" font-weight="bold">{work}</text>"#, y + 13).unwrap();
            for (writer, rate) in rates {
                let (width, colour, line) =
                    (400.0 * rate / highest, if writer == KEYLANE { "#1f9d6b" } else { "#aab2bf" }, y + 13);
                writeln!(bars, r#"<text x="270" y="{line}" text-anchor="end">{writer}</text>"#).unwrap();
                writeln!(
                    bars,
                    r#"<rect x="280" y="{y}" width="{width:.0}" height="17" rx="2" fill="{colour}"/>"#
                )
                .unwrap();
                writeln!(bars, r#"<text x="{:.0}" y="{line}">{}</text>"#, 286.0 + width, figure(rate))
                    .unwrap();
                y += 21;
            }
        }
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"760\" height=\"{}\" font-family=\"sans-serif\" font-size=\"13\" fill=\"#1b2029\">\n\
             <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n\
             <text x=\"16\" y=\"26\" font-size=\"15\">Records a second, as medians. Each work has a scale of its own.</text>\n{bars}</svg>\n",
            y + 14
        )
    }
}
