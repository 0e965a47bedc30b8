//! The section `limits`.

use std::time::Duration;

use keylane_core::schema::{MAX_COLUMNS, SchemaLimits};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::syntax::{HOUR, Integer, One, Period, Size, Syntax};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Limits {
    /// Memory for records that have been read and are not finished. The default is 64MiB.
    #[serde(with = "One::<Size<1, 65_536>>")]
    pub buffer: usize,
    /// How many plugin calls run at the same time. The default is 4 for a transactional plugin, and 64 for an external
    /// plugin.
    #[serde(with = "One::<Integer<usize, 1, 1_024>>")]
    pub concurrency: Option<usize>,
    /// The most records per second that reach the plugin, or a rate with a unit, such as `100/min`.
    #[serde(rename = "rate", with = "One::<Rate>")]
    pub interval: Option<Duration>,
    /// Memory for each instance of the plugin. The default is 256MiB.
    #[serde(with = "One::<Size<2, 4_096>>")]
    pub plugin_memory: usize,
    /// The timeout for one call of the plugin. The default is 30s.
    #[serde(with = "One::<Period<100, HOUR>>")]
    pub call_timeout: Duration,
    /// A table is created only if the plugin has fewer tables than this. The default is 1000.
    #[serde(with = "One::<Integer<usize, 1, 100_000>>")]
    pub tables: usize,
    /// The most columns that a created or altered table may get. The default is 500.
    #[serde(with = "One::<Integer<usize, 1, { MAX_COLUMNS as _ }>>")]
    pub columns: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            buffer: 64 << 20,
            concurrency: None,
            interval: None,
            plugin_memory: 256 << 20,
            call_timeout: Duration::from_secs(30),
            tables: 1_000,
            columns: 500,
        }
    }
}

impl Limits {
    /// The limits on what a stream may create.
    pub fn schema(&self) -> SchemaLimits {
        SchemaLimits { tables: self.tables, columns: self.columns }
    }

    /// The limits that the plugin's sandbox enforces.
    pub fn plugin(&self) -> keylane_wasm::Limits {
        keylane_wasm::Limits { memory: self.plugin_memory, call_timeout: self.call_timeout }
    }
}

/// Records per second, or per the unit in `/s`, `/min` or `/h`. The value is the time between two records.
struct Rate;

impl Syntax for Rate {
    type Value = Duration;

    fn parse(text: &str) -> Result<Duration, String> {
        let text = text.to_lowercase().replace('_', "");
        let (count, unit) = text.split_once('/').unwrap_or((&text, "s"));
        let seconds = match unit.trim() {
            "s" | "sec" | "second" => Some(1.0),
            "m" | "min" | "minute" => Some(60.0),
            "h" | "hour" => Some(3_600.0),
            _ => None,
        };
        let interval = seconds.zip(count.trim().parse::<f64>().ok()).map(|(seconds, count)| seconds / count);
        interval.filter(|seconds| (1e-7..=3_600.0).contains(seconds)).map(Duration::from_secs_f64).ok_or_else(
            || {
                "expected a rate from 1/h to 10000000/s, such as 100/min, or 500 for 500 records per second"
                    .into()
            },
        )
    }
}
