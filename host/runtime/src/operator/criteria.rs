//! Which open held records an operator means, and a scan that finds them one page at a time.

use jiff::Timestamp;
use keylane_core::Failure;
use keylane_core::text::one_line;
use keylane_store::{Connection, HeldFilter, HeldRow, ListPosition};

use super::advice::shell_word;
use super::error_pattern::pattern;

/// A record must meet every criterion that is set.
///
/// The store applies `filter`. The others are applied here, so that they mean the same on every database.
#[derive(Clone, Debug, Default)]
pub struct Criteria {
    pub filter: HeldFilter,
    /// A part of the error, or of the error's pattern.
    pub error: Option<String>,
    /// The whole pattern of the error.
    pub pattern: Option<String>,
    pub topic: Option<String>,
    /// The record was held at this time or later.
    pub since: Option<Timestamp>,
    /// The record was held before this time.
    pub until: Option<Timestamp>,
}

impl Criteria {
    fn accepts(&self, row: &HeldRow) -> bool {
        let row_pattern = || pattern(&row.error, row.key.as_ref());
        let has_text = |text: &str| {
            row.error.contains(text) || one_line(&row.error).contains(text) || row_pattern().contains(text)
        };
        self.topic.as_ref().is_none_or(|topic| *topic == row.address.topic)
            && self.since.is_none_or(|since| row.held_at >= since)
            && self.until.is_none_or(|until| row.held_at < until)
            && self.error.as_deref().is_none_or(has_text)
            && self.pattern.as_ref().is_none_or(|wanted| *wanted == row_pattern())
    }

    /// Whether it may select only some of the records that have one key and one reason.
    pub fn is_finer_than_key(&self) -> bool {
        let texts = [&self.error, &self.pattern, &self.topic];
        self.filter.row.is_some()
            || texts.iter().any(|text| text.is_some())
            || self.since.or(self.until).is_some()
    }

    /// The criteria other than the reason, as a command's flags. `None` if they can't be written on one line.
    pub fn flags(&self) -> Option<String> {
        let values = [
            ("key", self.filter.key.as_ref().map(ToString::to_string)),
            ("row", self.filter.row.map(|row| row.0.to_string())),
            ("error", self.pattern.clone().or_else(|| self.error.clone())),
            ("topic", self.topic.clone()),
            ("since", self.since.map(|time| time.to_string())),
            ("until", self.until.map(|time| time.to_string())),
        ];
        let flags: Vec<String> = values
            .into_iter()
            .filter_map(|(name, value)| Some(format!("--{name} {}", shell_word(&value?))))
            .collect();
        Some(flags.join(" ")).filter(|flags| !flags.contains(char::is_control))
    }
}

/// Reads a pipeline's records in the order of a list, with one page in memory at a time.
pub struct Scan {
    pipeline: String,
    criteria: Criteria,
    /// The last record that was read, whether or not it met the criteria.
    pub position: Option<ListPosition>,
}

impl Scan {
    pub fn new(pipeline: &str, criteria: Criteria) -> Self {
        Self { pipeline: pipeline.to_owned(), criteria, position: None }
    }

    /// `None` at the end. A page may be empty, and all its rows have the same reason.
    pub async fn next_page(&mut self, connection: &mut Connection) -> Result<Option<Vec<HeldRow>>, Failure> {
        let filter = &self.criteria.filter;
        let mut page = connection.held_rows().list_after(&self.pipeline, filter, self.position).await?;
        let Some(last) = page.last() else { return Ok(None) };
        self.position = Some(last.position());
        page.retain(|row| self.criteria.accepts(row));
        Ok(Some(page))
    }
}
