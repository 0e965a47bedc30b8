//! A proxy in front of a target. It delivers one write at a time and then reads the written keys, so it sees
//! every state that a key has. It can also hold a write, and deliver the write late.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use keylane_checker::{Event, History};

use super::servers::Server;

pub struct WatchingProxy {
    pub address: String,
    pub server: Box<dyn Server>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Each watched key's version, if the target has the key.
    versions: BTreeMap<String, Option<u64>>,
    /// Each new version that was seen in the target, in order.
    written: Vec<Event>,
    /// The versions that a delete removed.
    removed: BTreeSet<Event>,
    /// The next write of each of these keys is held.
    keys_to_hold: BTreeSet<String>,
    /// How many held writes have a client that still waits for the reply.
    awaited: usize,
    /// The held writes whose client has closed its connection.
    abandoned: Vec<String>,
    writes: usize,
    late_writes: usize,
}

impl WatchingProxy {
    pub fn start(server: Box<dyn Server>) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let proxy = Arc::new(Self { address, server, state: Mutex::default() });
        let accepting = Arc::downgrade(&proxy);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(proxy) = accepting.upgrade() else { return };
                thread::spawn(move || proxy.serve(client));
            }
        });
        proxy
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// No key's name may be a part of another's, since keys are found in a request's text.
    pub fn watch(&self, key: &str) {
        self.state().versions.insert(key.to_owned(), None);
    }

    pub fn has_seen(&self, key: &str, version: u64) -> bool {
        self.state().written.iter().rev().any(|event| event.key == key && event.version == version)
    }

    pub fn has_seen_a_delete(&self, key: &str) -> bool {
        self.state().removed.iter().any(|event| event.key == key)
    }

    pub fn hold_the_next_write(&self, key: &str) {
        self.state().keys_to_hold.insert(key.to_owned());
    }

    /// Whether every write that should be held has arrived.
    pub fn holds_all(&self) -> bool {
        self.state().keys_to_hold.is_empty()
    }

    /// Whether the clients of all held writes have timed out or died.
    pub fn are_all_abandoned(&self) -> bool {
        self.state().awaited == 0
    }

    pub fn deliver_the_held_writes(&self) {
        let mut state = self.state();
        assert!(!state.abandoned.is_empty(), "no write was held");
        for request in std::mem::take(&mut state.abandoned) {
            self.write(&request, &mut state);
            state.late_writes += 1;
        }
    }

    /// How many writes were delivered, and how many of those had been held.
    pub fn writes(&self) -> (usize, usize) {
        let state = self.state();
        (state.writes, state.late_writes)
    }

    /// What the target saw, and what it has now. `deletes` are the sent events that are deletes.
    pub fn history(&self, deletes: &BTreeSet<Event>) -> History {
        let state = self.state();
        let keys: Vec<String> = state.versions.keys().cloned().collect();
        let versions = self.server.versions(&keys);
        let found = keys.into_iter().zip(versions).filter_map(|(key, version)| Some((key, version?)));
        History { effects: state.written.clone(), state: Some(found.collect()), ..History::default() }
            .with_deletes(deletes, &state.removed)
    }

    fn serve(&self, client: TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        let mut client = BufReader::new(client);
        loop {
            let request = self.server.read_request(&mut client)?;
            let reply = if !self.server.is_write(&request) {
                self.server.deliver(&request, &[]).0
            } else if self.claim_for_holding(&request) {
                // This ends when the client closes or resets the connection.
                let _ = io::copy(&mut client, &mut io::sink());
                let mut state = self.state();
                state.awaited -= 1;
                state.abandoned.push(request);
                return Ok(());
            } else {
                self.write(&request, &mut self.state())
            };
            client.get_mut().write_all(&reply)?;
        }
    }

    fn claim_for_holding(&self, request: &str) -> bool {
        let mut state = self.state();
        let before = state.keys_to_hold.len();
        state.keys_to_hold.retain(|key| !request.contains(key));
        let is_held = state.keys_to_hold.len() < before;
        state.awaited += usize::from(is_held);
        is_held
    }

    fn write(&self, request: &str, state: &mut State) -> Vec<u8> {
        let keys: Vec<String> = state.versions.keys().filter(|key| request.contains(*key)).cloned().collect();
        let (reply, versions) = self.server.deliver(request, &keys);
        state.writes += 1;
        for (key, after) in keys.into_iter().zip(versions) {
            match (state.versions.insert(key.clone(), after).flatten(), after) {
                (before, Some(version)) if before != after => state.written.push((key, version).into()),
                (Some(version), None) => drop(state.removed.insert((key, version).into())),
                _ => {}
            }
        }
        reply
    }
}
