//! Calls `write.lua`, and reads what it returns.

use std::time::Duration;

use keylane_sdk::redis::{self, Command, Reply};
use keylane_sdk::{Failure, Retry, fence};
use sha1::{Digest, Sha1};

use crate::change::{Action, Change, Field, quote};
use crate::config::Config;
use crate::fence_key;

const SOURCE: &str = include_str!("write.lua");

/// The server does nothing else during a script. This many small records take it under a millisecond.
const MAX_CHANGES_PER_CALL: usize = 100;

/// No fence can be higher than this one, so a key that has it needs an operator.
const MAX_FENCE: u64 = (1 << 53) - 1;

/// Why a change was not applied.
#[derive(Clone)]
pub enum Exception {
    Refused { found: u64 },
    Failed(Failure),
}

pub struct Script {
    digest: String,
    /// It falls to 1 when the server turns out to be a cluster, in which a script's keys must share a slot.
    changes_per_call: usize,
}

/// The changes of one call of the script.
struct Call<'c, 'a> {
    changes: Vec<&'c Change<'a>>,
    /// A server forgets its scripts when it restarts, and learns one again from its source.
    has_source: bool,
}

impl Script {
    pub fn new() -> Self {
        Self { digest: hex::encode(Sha1::digest(SOURCE)), changes_per_call: MAX_CHANGES_PER_CALL }
    }

    /// Returns the changes that were not applied. An error is about all of them.
    pub fn run<'c, 'a>(
        &mut self,
        config: &Config,
        changes: &'c [Change<'a>],
    ) -> Result<Vec<(&'c Change<'a>, Exception)>, Failure> {
        let window = fence::window();
        // A full server would let a script that starts with a removal add any amount of data.
        let (additions, removals): (Vec<_>, Vec<_>) =
            changes.iter().partition(|change| change.needs_memory());
        let groups = removals.chunks(self.changes_per_call).chain(additions.chunks(self.changes_per_call));
        let mut calls =
            Vec::from_iter(groups.map(|group| Call { changes: group.to_vec(), has_source: false }));
        let mut exceptions = Vec::new();
        while !calls.is_empty() {
            let replies =
                redis::send(&config.url, calls.iter().map(|call| self.command(call, config, window)))?;
            for (call, reply) in std::mem::take(&mut calls).into_iter().zip(replies) {
                match reply {
                    Reply::Error(error) if error.starts_with("NOSCRIPT") && !call.has_source => {
                        calls.push(Call { has_source: true, ..call });
                    }
                    Reply::Error(error) if error.starts_with("CROSSSLOT") && call.changes.len() > 1 => {
                        self.changes_per_call = 1;
                        calls.extend(
                            call.changes
                                .into_iter()
                                .map(|change| Call { changes: vec![change], has_source: false }),
                        );
                    }
                    // The script catches the errors of each change, so this error is about the server or the user.
                    Reply::Error(error) => {
                        let exception = Exception::Failed(about_server(&error));
                        exceptions.extend(call.changes.into_iter().map(|change| (change, exception.clone())));
                    }
                    Reply::Array(listed) => {
                        for item in listed {
                            exceptions.push(exception_of(&item, &call, config).ok_or_else(unknown_reply)?);
                        }
                    }
                    // `plugin test` has no server, and answers every command so.
                    Reply::Nil => {}
                    Reply::Integer(_) | Reply::Text(_) | Reply::Bytes(_) => return Err(unknown_reply()),
                }
            }
        }
        Ok(exceptions)
    }

    fn command(&self, call: &Call<'_, '_>, config: &Config, window: Duration) -> Command {
        let start = if call.has_source {
            Command::new("EVAL").arg(SOURCE)
        } else {
            Command::new("EVALSHA").arg(&self.digest)
        };
        let keys = call.changes.iter().flat_map(|change| [change.name.clone(), fence_key::of(&change.name)]);
        let lifetimes = [config.ttl, config.ttl.map(|ttl| ttl + window), Some(window)];
        let command = start
            .arg(2 * call.changes.len())
            .args(keys)
            .arg(config.key_type.name())
            .args(lifetimes.map(|time| time.unwrap_or_default().as_millis().to_string()));
        call.changes.iter().fold(command, |command, change| with_change(command, change, config))
    }
}

fn with_change(command: Command, change: &Change<'_>, config: &Config) -> Command {
    let head = |action: &str, values: usize, drops: usize| {
        command
            .arg(action)
            .arg(change.fence)
            .arg(change.owner.as_deref().unwrap_or_default())
            .arg(values)
            .arg(drops)
    };
    // Without `write: merge`, only a partial record merges, and it needs the fields that it leaves out.
    let merge = if config.merges { "merge" } else { "amend" };
    match &change.action {
        Action::Delete => head("delete", 0, 0),
        Action::SetString(bytes) => head("replace", 1, 0).arg(&**bytes),
        Action::ReplaceHash(set) => head("replace", 2 * set.len(), 0).args(names_and_values(set)),
        Action::MergeHash { set, drop } => head(merge, 2 * set.len(), drop.len())
            .args(names_and_values(set))
            .args(drop.iter().map(|name| &**name)),
    }
}

fn names_and_values<'f>(fields: &'f [Field<'_>]) -> impl Iterator<Item = &'f str> {
    fields.iter().flat_map(|(name, value)| [&**name, &**value])
}

fn exception_of<'c, 'a>(
    item: &Reply,
    call: &Call<'c, 'a>,
    config: &Config,
) -> Option<(&'c Change<'a>, Exception)> {
    let Reply::Array(item) = item else { return None };
    let [Reply::Integer(number), Reply::Text(kind), detail] = &item[..] else { return None };
    let change = *call.changes.get(usize::try_from(*number).ok()?.checked_sub(1)?)?;
    let name = quote(&change.name);
    let failure = match (kind.as_str(), detail) {
        ("fence", Reply::Text(found)) if let Ok(found @ ..MAX_FENCE) = found.parse::<u64>() => {
            return Some((change, Exception::Refused { found }));
        }
        ("error", Reply::Error(error)) => {
            wrong_type(error, change, config).unwrap_or_else(|| in_script(error))
        }
        ("gone", _) => change.nothing_to_keep(),
        ("owner", Reply::Text(owner)) => Failure::Reject(format!(
            "`name` gives {name}, which belongs to the key {}, and nothing orders the records of two keys. Make `name` \
             differ for each key, or delete that key in Redis",
            quote(owner)
        )),
        ("fence" | "owner" | "corrupt", _) => Failure::Reject(format!(
            "something else has changed the fence of {name}. Delete {}",
            quote(&fence_key::of(&change.name))
        )),
        _ => return None,
    };
    Some((change, Exception::Failed(failure)))
}

/// Only a wrong type is the record's own problem. `error` is that of a command on the change's key.
pub fn wrong_type(error: &str, change: &Change<'_>, config: &Config) -> Option<Failure> {
    error.contains("WRONGTYPE").then(|| {
        let (name, key_type) = (quote(&change.name), config.key_type.name());
        Failure::Reject(format!("{name} can't be written as a {key_type}. Redis answered: {error}"))
    })
}

/// The server has turned a request away. Managed servers and proxies each have their own words for throttling, so an
/// error that keylane doesn't know makes the pipeline wait too.
pub fn about_server(error: &str) -> Failure {
    match redis::failure_of(error) {
        Failure::Reject(message) => Failure::Retry(Retry { message, after_ms: None, all: true }),
        failure => failure,
    }
}

/// The script has run, and failed for one key. An error that keylane doesn't know is no evidence that the record is bad.
fn in_script(error: &str) -> Failure {
    match redis::failure_of(error) {
        Failure::Reject(message) => Failure::retry(message),
        failure => failure,
    }
}

fn unknown_reply() -> Failure {
    Failure::Fatal("the server's reply to the script is not one that Redis would send".into())
}
