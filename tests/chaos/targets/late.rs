//! A round of late writes. Three new keys each get version 1. The proxy holds the write of version 2 until
//! its client has given up and the target has version 3, and then delivers that write.

use std::sync::Mutex;

use keylane_checker::Event;
use keylane_harness::until;

use super::load::Load;
use super::proxy::WatchingProxy;

/// Each key's name, and which of its versions is a delete.
const CASES: [(&str, Option<u64>); 3] = [("overwrite", None), ("remove", Some(2)), ("revive", Some(3))];

pub struct LateWrites<'a, 'b> {
    keys: [(String, Option<u64>); 3],
    proxies: &'a [&'a WatchingProxy],
    load: &'a Mutex<Load<'b>>,
}

impl<'a, 'b> LateWrites<'a, 'b> {
    /// Returns once each proxy holds its writes, and version 3 is in the topic.
    pub fn hold(round: u64, proxies: &'a [&'a WatchingProxy], load: &'a Mutex<Load<'b>>) -> Self {
        let keys = CASES.map(|(case, delete)| (format!("late-{round}-{case}"), delete));
        let late = Self { keys, proxies, load };
        late.pairs().for_each(|(proxy, key, _)| proxy.watch(key));
        late.send(1);
        late.await_version(1);
        late.pairs().for_each(|(proxy, key, _)| proxy.hold_the_next_write(key));
        late.send(2);
        until("the writes are held", || proxies.iter().all(|proxy| proxy.holds_all()));
        late.send(3);
        late
    }

    /// Returns the keys.
    pub fn deliver(self) -> [String; 3] {
        until("the held writes have timed out", || {
            self.proxies.iter().all(|proxy| proxy.are_all_abandoned())
        });
        self.await_version(3);
        self.proxies.iter().for_each(|proxy| proxy.deliver_the_held_writes());
        self.keys.map(|(key, _)| key)
    }

    /// Each proxy with each key, and that key's delete.
    fn pairs(&self) -> impl Iterator<Item = (&WatchingProxy, &str, Option<u64>)> {
        self.proxies
            .iter()
            .flat_map(|proxy| self.keys.iter().map(|(key, delete)| (*proxy, key.as_str(), *delete)))
    }

    fn send(&self, version: u64) {
        let mut load = self.load.lock().unwrap();
        let event = |(key, _): &(String, Option<u64>)| Event::from((key.clone(), version));
        load.deletes.extend(self.keys.iter().filter(|(_, delete)| *delete == Some(version)).map(event));
        load.send(self.keys.iter().map(event).collect());
    }

    fn await_version(&self, version: u64) {
        for (proxy, key, delete) in self.pairs() {
            until(&format!("{key} has reached version {version} through {}", proxy.address), || {
                if delete == Some(version) {
                    proxy.has_seen_a_delete(key)
                } else {
                    proxy.has_seen(key, version)
                }
            });
        }
    }
}
