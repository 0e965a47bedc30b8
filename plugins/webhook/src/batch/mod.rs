//! Sends the records of a call in as few requests as it can, and finds the bad records of a request that is rejected.
//!
//! A call has at most one record of each key, so the order of its requests doesn't matter.

mod format;

use std::collections::HashMap;
use std::time::Duration;

use keylane_sdk::{Failure, Operation, Record, RecordFailure, Retry};
use sha2::{Digest, Sha256};

pub use self::format::BatchFormat;
use crate::route::{Address, Content, Route};

pub struct Batcher<'a> {
    pub format: &'a BatchFormat,
    pub route: &'a Route,
    pub delete_route: Option<&'a Route>,
    pub timeout: Duration,
}

struct Item<'a> {
    /// In the call.
    index: u32,
    token: &'a str,
    bytes: Vec<u8>,
}

/// The records of one request.
struct Group<'a> {
    address: Address,
    items: Vec<Item<'a>>,
    bytes: usize,
}

#[derive(Default)]
struct Failures {
    listed: Vec<RecordFailure>,
    /// A failure that stops the pipeline or makes it wait. No more requests are sent after it.
    general: Option<Failure>,
}

impl Failures {
    fn unless_failed(&mut self, send: impl FnOnce() -> Result<(), Failure>) -> Result<(), Failure> {
        let result = self.general.clone().map_or_else(send, Err);
        if let Err(failure @ (Failure::Fatal(_) | Failure::Retry(Retry { all: true, .. }))) = &result {
            self.general = Some(failure.clone());
        }
        result
    }

    fn add(&mut self, index: u32, failure: Failure) {
        self.listed.push(RecordFailure { index, failure });
    }
}

impl Batcher<'_> {
    pub fn write(&self, records: &[Record]) -> Vec<RecordFailure> {
        let mut failures = Failures::default();
        let mut batched = Vec::new();
        let mut alone = Vec::new();
        for (index, record) in (0..).zip(records) {
            match self.delete_route.filter(|_| record.operation == Operation::Delete) {
                Some(route) => alone.push((index, record, route)),
                None if self.format.can_carry(record) => batched.push((index, record)),
                None => alone.push((index, record, self.route)),
            }
        }
        for group in self.groups(batched, &mut failures) {
            self.deliver(&group.address, &group.items, &mut failures);
        }
        for (index, record, route) in alone {
            if let Err(failure) = failures.unless_failed(|| route.deliver(record, self.timeout)) {
                failures.add(index, failure);
            }
        }
        failures.listed
    }

    /// Records share a request if they have the same URL and headers. A record above the limit on bytes goes alone.
    fn groups<'r>(&self, records: Vec<(u32, &'r Record)>, failures: &mut Failures) -> Vec<Group<'r>> {
        let mut groups = Vec::<Group<'r>>::new();
        let mut last_of_address = HashMap::<Address, usize>::new();
        for (index, record) in records {
            let prepared =
                self.route.address(record).and_then(|address| Ok((address, self.format.item(record)?)));
            let (address, bytes) = match prepared {
                Ok(prepared) => prepared,
                Err(reason) => {
                    failures.add(index, reason.into());
                    continue;
                }
            };
            let has_room =
                |group: &Group<'_>| self.format.fits(group.items.len() + 1, group.bytes + bytes.len());
            let open = last_of_address.get(&address).copied().filter(|last| has_room(&groups[*last]));
            let position = open.unwrap_or_else(|| {
                last_of_address.insert(address.clone(), groups.len());
                groups.push(Group { address, items: Vec::new(), bytes: 0 });
                groups.len() - 1
            });
            groups[position].bytes += bytes.len();
            groups[position].items.push(Item { index, token: &record.token, bytes });
        }
        groups
    }

    /// A rejected request is halved until each bad record is alone.
    fn deliver(&self, address: &Address, items: &[Item<'_>], failures: &mut Failures) {
        match failures.unless_failed(|| self.send(address, items)) {
            Ok(()) => {}
            Err(Failure::Reject(_)) if items.len() > 1 => {
                items.chunks(items.len().div_ceil(2)).for_each(|half| self.deliver(address, half, failures));
            }
            Err(failure) => items.iter().for_each(|item| failures.add(item.index, failure.clone())),
        }
    }

    fn send(&self, address: &Address, items: &[Item<'_>]) -> Result<(), Failure> {
        let body = self.format.body(&Vec::from_iter(items.iter().map(|item| item.bytes.as_slice())));
        let token = match items {
            [only] => only.token.to_owned(),
            _ => format!("{:x}", Sha256::digest(String::from_iter(items.iter().map(|item| item.token)))),
        };
        let headers = [("idempotency-key", token.as_str())];
        let content = Content { headers: &headers, media_type: Some(self.format.media_type()), body: &body };
        let response = self.route.send(address, content, self.timeout)?;
        self.route.statuses.check(&response)?;
        // A status that is set to mean done, such as a 409 for a record that the receiver has, may be about one record.
        if items.len() > 1 && !response.status().is_success() {
            return Err("the status may not be true of every record".into());
        }
        Ok(())
    }
}
