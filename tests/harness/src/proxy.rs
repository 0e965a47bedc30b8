//! A TCP proxy on loopback that can make a service seem to go away.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use url::Url;

pub struct Proxy {
    /// The service's URL, through the proxy.
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    away: bool,
    turned_away: usize,
    streams: Vec<TcpStream>,
}

impl Proxy {
    pub fn to(url: &str) -> Self {
        let (mut url, listener) = (Url::parse(url).unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
        let target = url.socket_addrs(|| Some(3_306)).unwrap();
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let state = Arc::new(Mutex::new(State::default()));
        let shared = Arc::clone(&state);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut state = shared.lock().unwrap();
                if state.away {
                    state.turned_away += 1;
                    continue;
                }
                let server = TcpStream::connect(target.as_slice()).unwrap();
                pipe(&client, &server);
                pipe(&server, &client);
                state.streams.push(client);
            }
        });
        Self { url: url.into(), state }
    }

    /// Cuts every connection, and hangs up on new ones.
    pub fn go_away(&self) {
        let mut state = self.state.lock().unwrap();
        (state.away, state.turned_away) = (true, 0);
        state.streams.drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }

    pub fn come_back(&self) {
        self.state.lock().unwrap().away = false;
    }

    /// How many connections it has hung up on since it went away.
    pub fn turned_away(&self) -> usize {
        self.state.lock().unwrap().turned_away
    }
}

fn pipe(from: &TcpStream, to: &TcpStream) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let _ = std::io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Both);
    });
}
