//! All that grows with the number of keys, in a temporary SQLite file.
//!
//! SQLite unlinks the file as soon as it has opened it, so nothing is left behind after a crash. No statement here
//! may sort: SQLite maps a sort's files into memory. Each reads a table in the order of its primary key instead.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use keylane_core::record::message::Header;
use keylane_core::{Cause, Failure, Key, Log, LogId, Message, Offset, Record};
use rusqlite::{Connection, Params, Statement, params};

use super::check::Pass;
use super::report::{Finding, Verdict};

/// The cache has 48 MiB. The transaction is never committed, because that would only write pages sooner.
const SCHEMA: &str = "PRAGMA cache_size = -49152; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;
    CREATE TABLE messages (id INTEGER PRIMARY KEY, log, kafka_offset, kafka_time, kafka_key, kafka_value, headers);
    CREATE TABLE records (guard_key BLOB, message INTEGER, part INTEGER, PRIMARY KEY (guard_key, message, part))
        WITHOUT ROWID;
    CREATE TABLE suspects (guard_key BLOB PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE differences (guard_key BLOB PRIMARY KEY, verdict, row_id, is_repairable) WITHOUT ROWID;
    CREATE TABLE found_rows (row_id INTEGER PRIMARY KEY, key_count INTEGER);";

/// Records are indexed in sorted runs of about this many bytes, so that a run visits each page only once.
const RUN_BYTES: usize = 16 << 20;

/// What a record in a run takes in addition to its key.
const RUN_OVERHEAD: usize = 64;

/// Where a record is in the file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    /// Messages are numbered in the order in which they were read.
    pub message: i64,
    /// The record's index in its message.
    pub index: u32,
}

pub(super) struct SpillWriter {
    spill: Spill,
    run: Vec<(Key, Place)>,
    run_bytes: usize,
}

impl SpillWriter {
    pub fn new() -> Result<Self, Failure> {
        let file = Connection::open("").map_err(failure)?;
        file.execute_batch(SCHEMA).map_err(failure)?;
        Ok(Self { spill: Spill { file, logs: HashMap::new() }, run: Vec::new(), run_bytes: 0 })
    }

    /// Saves a message, if any of its `records` has a key and a version. Returns how many do.
    pub fn add(&mut self, message: &Message, records: &[Record]) -> Result<u64, Failure> {
        if records.iter().all(|record| record.lane().is_none()) {
            return Ok(0);
        }
        let Message { log, offset, timestamp, key, value, headers } = message;
        self.spill.logs.entry(log.id).or_insert_with(|| Arc::clone(log));
        self.spill.execute(
            "INSERT INTO messages VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            params![log.id.0, offset.0, timestamp, key.as_deref(), value.as_deref(), encode_headers(headers)],
        )?;
        let message = self.spill.file.last_insert_rowid();
        let mut count = 0;
        for record in records {
            let Some(key) = record.lane() else { continue };
            self.run.push((key.clone(), Place { message, index: record.index }));
            self.run_bytes += RUN_OVERHEAD + key.as_bytes().len();
            count += 1;
        }
        if self.run_bytes >= RUN_BYTES {
            self.write_run()?;
        }
        Ok(count)
    }

    pub fn finish(mut self) -> Result<Spill, Failure> {
        self.write_run()?;
        Ok(self.spill)
    }

    fn write_run(&mut self) -> Result<(), Failure> {
        self.run.sort_unstable();
        self.run_bytes = 0;
        for (key, Place { message, index }) in self.run.drain(..) {
            let sql = "INSERT OR IGNORE INTO records VALUES (?, ?, ?)";
            self.spill.execute(sql, params![key.as_bytes(), message, index])?;
        }
        Ok(())
    }
}

pub(super) struct Spill {
    file: Connection,
    logs: HashMap<LogId, Arc<Log>>,
}

impl Spill {
    /// The records of the keys that `pass` looks at.
    pub fn select(&self, pass: Pass) -> Result<Selection<'_>, Failure> {
        let sql = match pass {
            Pass::Quick => "SELECT message, part FROM records ORDER BY guard_key, message, part",
            // The outer table of a CROSS JOIN is the left one, and both are stored in the order that is wanted.
            Pass::Locked => "SELECT message, part FROM suspects CROSS JOIN records USING (guard_key)",
            Pass::Repair => {
                "SELECT message, part FROM differences CROSS JOIN records USING (guard_key) WHERE is_repairable"
            }
        };
        self.file.prepare(sql).map(Selection).map_err(failure)
    }

    pub fn message(&self, id: i64) -> Result<Arc<Message>, Failure> {
        let sql = "SELECT log, kafka_offset, kafka_time, kafka_key, kafka_value, headers FROM messages WHERE id = ?";
        let message = self.file.prepare_cached(sql).map_err(failure)?.query_row([id], |row| {
            let bytes =
                |index: usize| row.get::<_, Option<Vec<u8>>>(index).map(|bytes| bytes.map(Bytes::from));
            let log = self.logs.get(&LogId(row.get(0)?)).ok_or(rusqlite::Error::QueryReturnedNoRows)?;
            Ok(Message {
                log: Arc::clone(log),
                offset: Offset(row.get(1)?),
                timestamp: row.get(2)?,
                key: bytes(3)?,
                value: bytes(4)?,
                headers: decode_headers(&bytes(5)?.unwrap_or_default()),
            })
        });
        message.map(Arc::new).map_err(failure)
    }

    pub fn add_suspect(&self, key: &Key) -> Result<(), Failure> {
        self.execute("INSERT OR IGNORE INTO suspects VALUES (?)", [key.as_bytes()])
    }

    /// Saves a key's final result.
    pub fn add_finding(&self, finding: &Finding) -> Result<(), Failure> {
        if let Some(row_id) = finding.row_id {
            let sql =
                "INSERT INTO found_rows VALUES (?, 1) ON CONFLICT DO UPDATE SET key_count = key_count + 1";
            self.execute(sql, [row_id])?;
        }
        if finding.verdict.is_difference() {
            self.execute(
                "INSERT INTO differences VALUES (?, ?, ?, ?)",
                params![
                    finding.key.as_bytes(),
                    finding.verdict.name(),
                    finding.row_id,
                    finding.is_repairable()
                ],
            )?;
        }
        Ok(())
    }

    pub fn remove_difference(&self, key: &Key) -> Result<(), Failure> {
        self.execute("DELETE FROM differences WHERE guard_key = ?", [key.as_bytes()])
    }

    /// Removes the differences in rows that several keys have found, such as `bob` and `BOB`. `each` gets the key,
    /// the verdict and whether it was repairable. Returns how many were removed.
    pub fn remove_shared_differences(
        &self,
        mut each: impl FnMut(&Key, Verdict, bool),
    ) -> Result<u64, Failure> {
        let sql =
            "SELECT guard_key, verdict, is_repairable FROM differences CROSS JOIN found_rows USING (row_id)
                   WHERE key_count > 1";
        let mut statement = self.file.prepare(sql).map_err(failure)?;
        let rows =
            statement.query_map([], |row| <(Vec<u8>, String, bool)>::try_from(row)).map_err(failure)?;
        let mut count = 0;
        for row in rows {
            let (key, name, is_repairable) = row.map_err(failure)?;
            let Some(verdict) = Verdict::DIFFERENCES.into_iter().find(|verdict| verdict.name() == name)
            else {
                continue;
            };
            let key = Key::from_bytes(&key);
            each(&key, verdict, is_repairable);
            self.remove_difference(&key)?;
            count += 1;
        }
        Ok(count)
    }

    /// How many of the target's rows belong to a key of the topics.
    pub fn found_rows(&self) -> Result<u64, Failure> {
        let count = self.file.query_row("SELECT COUNT(*) FROM found_rows", [], |row| row.get(0));
        count.map(i64::unsigned_abs).map_err(failure)
    }

    fn execute(&self, sql: &str, parameters: impl Params) -> Result<(), Failure> {
        self.file.prepare_cached(sql).map_err(failure)?.execute(parameters).map(drop).map_err(failure)
    }
}

pub(super) struct Selection<'a>(Statement<'a>);

impl Selection<'_> {
    /// The records by key, and each key's records in the order in which they were read.
    pub fn places(&mut self) -> Result<impl Iterator<Item = Result<Place, Failure>>, Failure> {
        let places = self.0.query_map([], |row| Ok(Place { message: row.get(0)?, index: row.get(1)? }));
        Ok(places.map_err(failure)?.map(|place| place.map_err(failure)))
    }
}

fn failure(error: rusqlite::Error) -> Failure {
    Failure::new(
        Cause::Internal,
        format!(
            "can't keep the records in a temporary file: {error}. Set TMPDIR to a folder that has room for the topics"
        ),
    )
}

/// Each name and value follows its length. A null value has the length -1.
fn encode_headers(headers: &[Header]) -> Vec<u8> {
    let mut encoded = Vec::new();
    for piece in headers.iter().flat_map(|header| [Some(&*header.name), header.value.as_deref()]) {
        encoded.extend(piece.map_or(-1, |bytes| bytes.len() as i32).to_le_bytes());
        encoded.extend(piece.unwrap_or_default());
    }
    encoded
}

fn decode_headers(encoded: &Bytes) -> Vec<Header> {
    let mut rest = &encoded[..];
    let mut piece = || -> Option<Option<Bytes>> {
        let length = i32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
        let Ok(length) = usize::try_from(length) else { return Some(None) };
        Some(Some(encoded.slice_ref(rest.split_off(..length)?)))
    };
    std::iter::from_fn(|| Some(Header { name: piece()??, value: piece()? })).collect()
}

#[cfg(test)]
mod tests {
    use keylane_core::record::Body;

    use super::*;

    #[test]
    fn a_message_comes_back_as_it_was() {
        let header = |name: &'static str, value: Option<&'static str>| Header {
            name: name.into(),
            value: value.map(Into::into),
        };
        let message = Arc::new(Message {
            log: Log::new("orders", 7, 3),
            offset: Offset(5),
            timestamp: None,
            key: Some("".into()),
            value: None,
            headers: vec![header("a", None), header("", Some("")), header("a", Some("b"))],
        });
        let record = Record::bare(Arc::clone(&message), 0, Body::Placeholder { key: Key::new(&[""]) });
        let mut writer = SpillWriter::new().unwrap();
        writer.add(&message, &[record]).unwrap();
        let spill = writer.finish().unwrap();
        let place = spill.select(Pass::Quick).unwrap().places().unwrap().next().unwrap().unwrap();
        assert_eq!(spill.message(place.message).unwrap(), message);
    }
}
