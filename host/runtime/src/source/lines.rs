//! A file of JSON Lines as messages. `sample.rs` says what one line means.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;
use keylane_config::StartupError;
use keylane_core::contract::selector::Selector;
use keylane_core::text::clip;
use keylane_core::value::json::Json;
use keylane_core::{Contract, Log, Message, Offset};

use super::sample::{EXAMPLE, LineForm, Sample, resembles_message};

const MAX_LINE_BYTES: u64 = 64 << 20;
const MAX_NAME_BYTES: usize = 240;
const MAX_PARTITIONS: usize = 100_000;

/// Only the lines up to this number are checked for a message that lacks its marker.
const LAST_HINTED_LINE: i64 = 100;

pub struct Lines {
    file: BufReader<File>,
    form: LineForm,
    /// The selectors of the contract's key, version and id.
    identifying: Vec<Selector>,
    /// The first line, if `open` has read it ahead.
    first: Option<Sample>,
    may_hint: bool,
    /// The topic of a line that names none.
    name: String,
    file_id: u128,
    /// Each topic's partitions, with the last offset of each.
    partitions: HashMap<String, HashMap<i32, (Arc<Log>, i64)>>,
    partition_count: usize,
    /// What errors call the file.
    shown: String,
    modified: Timestamp,
    number: i64,
    pub bytes_read: u64,
    pub total_bytes: u64,
}

impl Lines {
    pub fn open(path: &Path, contract: &Contract) -> Result<Self, StartupError> {
        Self::open_as(path, LineForm::Auto, contract)
    }

    pub fn open_as(path: &Path, form: LineForm, contract: &Contract) -> Result<Self, StartupError> {
        let is_stdin = path == "-";
        let shown = if is_stdin { Path::new("standard input") } else { path };
        let refuse = |reason: &dyn std::fmt::Display| StartupError::file(shown, reason);
        let file = File::open(if is_stdin { Path::new("/dev/stdin") } else { path })
            .map_err(|error| refuse(&error))?;
        let metadata = file.metadata().map_err(|error| refuse(&error))?;
        let mut file = BufReader::new(file);
        if let [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] = file.fill_buf().map_err(|error| refuse(&error))? {
            return Err(refuse(&"it is UTF-16; save it as UTF-8"));
        }

        // An edited file counts as another log, since its line numbers can't be compared with the old file's.
        let modified = metadata
            .modified()
            .ok()
            .and_then(|time| Timestamp::try_from(time).ok())
            .unwrap_or_else(Timestamp::now);
        let mut lines = Self {
            file,
            form,
            identifying: contract.identifying().cloned().collect(),
            first: None,
            may_hint: form == LineForm::Auto,
            name: clip(&path.file_name().unwrap_or_default().to_string_lossy(), MAX_NAME_BYTES),
            file_id: modified.as_nanosecond().cast_unsigned() << 64 | u128::from(metadata.len()),
            partitions: HashMap::new(),
            partition_count: 0,
            shown: shown.display().to_string(),
            modified,
            number: 0,
            bytes_read: 0,
            total_bytes: metadata.len(),
        };
        // A file in the wrong form is refused before anything starts.
        if form == LineForm::Messages || lines.selector_outside_value().is_some() {
            lines.first = lines.next_sample().map_err(|error| StartupError::Usage(format!("{error:#}")))?;
        }
        Ok(lines)
    }

    /// Leaves out the warning about a line that resembles a message, for a file that has been read before.
    pub fn without_hints(self) -> Self {
        Self { may_hint: false, ..self }
    }

    /// The number of the line that was read last.
    pub fn number(&self) -> i64 {
        self.number
    }

    /// The file and the line that was read last, as an error names them.
    pub fn place(&self) -> String {
        format!("{}:{}", self.shown, self.number)
    }

    /// The message of the next line that isn't blank.
    pub fn next_message(&mut self) -> anyhow::Result<Option<Message>> {
        self.next_sample()?.map(|sample| self.complete(sample)).transpose()
    }

    /// The next line that isn't blank.
    pub fn next_sample(&mut self) -> anyhow::Result<Option<Sample>> {
        if let Some(first) = self.first.take() {
            return Ok(Some(first));
        }
        loop {
            self.number += 1;
            let mut line = Vec::new();
            let read = self.file.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line);
            let length = read.with_context(|| format!("can't read {}", self.shown))? as u64;
            ensure!(length <= MAX_LINE_BYTES, "{}: the line is longer than 64 MiB", self.place());
            self.bytes_read += length;
            match line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii() {
                _ if length == 0 => return Ok(None),
                [] => {}
                text => {
                    return self.parse(text).map(Some).map_err(|error| anyhow!("{}: {error}", self.place()));
                }
            }
        }
    }

    /// Whether [`next_message`](Self::next_message) would return a message without waiting for more input.
    pub(super) fn has_buffered_line(&self) -> bool {
        self.file.buffer().trim_ascii_start().contains(&b'\n')
    }

    /// Fills in what the last line has left out.
    pub fn complete(&mut self, sample: Sample) -> anyhow::Result<Message> {
        let Sample { topic, partition, offset, timestamp, key, value, headers, .. } = sample;
        let topic = topic.as_deref().unwrap_or(&self.name);
        let partition = partition.unwrap_or(0);
        let known = self.partitions.get_mut(topic).and_then(|partitions| partitions.get_mut(&partition));
        let (log, offset) = if let Some((log, last)) = known {
            let offset = offset.unwrap_or(self.number.max(last.saturating_add(1)));
            ensure!(
                offset > *last,
                "{}:{}: offsets must rise within a partition, and an earlier line has the offset {last}",
                self.shown,
                self.number
            );
            *last = offset;
            (Arc::clone(log), offset)
        } else {
            self.partition_count += 1;
            ensure!(
                self.partition_count <= MAX_PARTITIONS,
                "{}: over {MAX_PARTITIONS} partitions",
                self.place()
            );
            let first = (Log::new(topic, self.file_id, partition), offset.unwrap_or(self.number));
            self.partitions.entry(topic.to_owned()).or_default().insert(partition, first.clone());
            first
        };
        let timestamp = timestamp.or(Some(self.modified.as_millisecond()));
        Ok(Message { log, offset: Offset(offset), timestamp, key: key.flatten(), value, headers })
    }

    fn parse(&mut self, line: &[u8]) -> Result<Sample, String> {
        let sample = Sample::parse(line, self.form)?;
        if sample.is_message {
            return Ok(sample);
        }
        if let Some(selector) = self.selector_outside_value() {
            return Err(format!(
                "the line has only a value, and the contract reads `{selector}`. {}",
                advice()
            ));
        }
        if self.may_hint && self.number <= LAST_HINTED_LINE && self.lacks_its_marker(line) {
            self.may_hint = false;
            tracing::warn!(
                "{}: the line looks like a whole message, but is read as a value. {}",
                self.place(),
                advice()
            );
        }
        Ok(sample)
    }

    fn selector_outside_value(&self) -> Option<&Selector> {
        self.identifying.iter().find(|selector| matches!(selector, Selector::Key(_) | Selector::Header(_)))
    }

    /// A line that has the fields that the contract reads is a value, whatever their names are.
    fn lacks_its_marker(&self, line: &[u8]) -> bool {
        let fields: Vec<&str> = self.identifying.iter().filter_map(Selector::value_field).collect();
        Json::parse(line).is_ok_and(|json| {
            resembles_message(&json)
                && (fields.is_empty() || fields.iter().any(|name| json.field(name).is_none()))
        })
    }
}

fn advice() -> String {
    format!("Write a message as {EXAMPLE}, or use `--input-format messages` for lines without `$message`")
}
