//! JSON Lines as messages: one value a line, with the line's number as its offset.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use bytes::Bytes;
use jiff::Timestamp;
use keylane_config::StartupError;
use keylane_core::contract::selector::Selector;
use keylane_core::text::clip;
use keylane_core::{Contract, Log, Message, Offset};

const MAX_LINE_BYTES: u64 = 64 << 20;
const MAX_NAME_BYTES: usize = 240;

pub struct Lines {
    file: BufReader<File>,
    log: Arc<Log>,
    /// What errors call the file.
    shown: String,
    modified: Timestamp,
    number: i64,
    pub bytes_read: u64,
    pub total_bytes: u64,
}

impl Lines {
    pub fn open(path: &Path, contract: &Contract) -> Result<Self, StartupError> {
        let is_stdin = path == "-";
        let shown = if is_stdin { Path::new("standard input") } else { path };
        let refuse = |reason: &dyn std::fmt::Display| StartupError::file(shown, reason);
        if let Some(selector) =
            contract.identifying().find(|selector| matches!(selector, Selector::Key(_) | Selector::Header(_)))
        {
            return Err(refuse(&format!("a line has only a value, and the contract reads `{selector}`")));
        }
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
        let file_id = modified.as_nanosecond().cast_unsigned() << 64 | u128::from(metadata.len());
        let name = clip(&path.file_name().unwrap_or_default().to_string_lossy(), MAX_NAME_BYTES);
        let log = Log::new(&name, file_id, 0);
        let shown = shown.display().to_string();
        Ok(Self { file, log, shown, modified, number: 0, bytes_read: 0, total_bytes: metadata.len() })
    }

    /// The next line that isn't blank.
    pub fn next_message(&mut self) -> anyhow::Result<Option<Message>> {
        loop {
            self.number += 1;
            let mut line = Vec::new();
            let read = self.file.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line);
            let length = read.with_context(|| format!("can't read {}", self.shown))? as u64;
            anyhow::ensure!(
                length <= MAX_LINE_BYTES,
                "{}:{}: the line is longer than 64 MiB",
                self.shown,
                self.number
            );
            self.bytes_read += length;
            match line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii() {
                _ if length == 0 => return Ok(None),
                [] => {}
                value => return Ok(Some(self.message(value))),
            }
        }
    }

    /// Whether [`next_message`](Self::next_message) would return a message without waiting for more input.
    pub(super) fn has_buffered_line(&self) -> bool {
        self.file.buffer().trim_ascii_start().contains(&b'\n')
    }

    fn message(&self, value: &[u8]) -> Message {
        Message {
            log: Arc::clone(&self.log),
            offset: Offset(self.number),
            timestamp: Some(self.modified.as_millisecond()),
            key: None,
            value: Some(Bytes::copy_from_slice(value)),
            headers: Vec::new(),
        }
    }
}
