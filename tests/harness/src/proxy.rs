//! A TCP proxy on loopback that can make a service unavailable, or cut connections at a COMMIT.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use url::Url;

use crate::until;

pub struct Proxy {
    /// The service's URL, through the proxy.
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// The server never gets the COMMIT.
    BeforeCommit,
    /// The client never gets its answer.
    AfterCommit,
}

#[derive(Default)]
struct State {
    is_down: bool,
    refused_connections: usize,
    streams: Vec<TcpStream>,
    /// How the next COMMITs are cut.
    cuts: Vec<Cut>,
}

impl Proxy {
    pub fn to(url: &str) -> Self {
        let mut url = Url::parse(url).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let target = url.socket_addrs(|| Some(3_306)).unwrap();
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let state = Arc::new(Mutex::new(State::default()));
        let shared = Arc::clone(&state);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut state = shared.lock().unwrap();
                if state.is_down {
                    state.refused_connections += 1;
                } else if let Ok(server) = TcpStream::connect(target.as_slice()) {
                    join(&client, &server, Arc::clone(&shared));
                    state.streams.retain(|stream| stream.peer_addr().is_ok());
                    state.streams.push(client);
                }
            }
        });
        Self { url: url.into(), state }
    }

    /// Cuts every connection, and closes each new connection at once.
    pub fn go_down(&self) {
        let mut state = self.state.lock().unwrap();
        state.is_down = true;
        state.refused_connections = 0;
        state.streams.drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }

    pub fn come_up(&self) {
        self.state.lock().unwrap().is_down = false;
    }

    /// How many new connections were closed since the proxy went down.
    pub fn refused_connections(&self) -> usize {
        self.state.lock().unwrap().refused_connections
    }

    /// Cuts the connections of the next `commits` COMMITs. Calls `provoke`, which may cause them, and waits
    /// until all are cut.
    pub fn cut(&self, cut: Cut, commits: usize, provoke: impl FnOnce()) {
        self.state.lock().unwrap().cuts = vec![cut; commits];
        provoke();
        until("the commits are cut", || self.state.lock().unwrap().cuts.is_empty());
    }
}

fn join(client: &TcpStream, server: &TcpStream, state: Arc<Mutex<State>>) {
    let drop_replies = Arc::new(AtomicBool::new(false));
    let set_drop_replies = Arc::clone(&drop_replies);
    pipe(client, server, move |request| {
        let cut = request
            .strip_suffix(b"\0")
            .unwrap_or(request)
            .ends_with(b"COMMIT")
            .then(|| state.lock().unwrap().cuts.pop())
            .flatten();
        set_drop_replies.store(cut.is_some(), Ordering::SeqCst);
        cut != Some(Cut::BeforeCommit)
    });
    pipe(server, client, move |_| !drop_replies.load(Ordering::SeqCst));
}

/// Copies bytes until either end closes, or `passes` returns false.
fn pipe(from: &TcpStream, to: &TcpStream, passes: impl Fn(&[u8]) -> bool + Send + 'static) {
    let mut from = from.try_clone().unwrap();
    let mut to = to.try_clone().unwrap();
    let _ = to.set_nodelay(true);
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && passes(&buffer[..length])
            && to.write_all(&buffer[..length]).is_ok()
        {}
        let _ = to.shutdown(Shutdown::Both);
    });
}
