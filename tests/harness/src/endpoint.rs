//! An HTTP server on loopback that notes every call, and answers as a test says.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use openssl::ssl::SslAcceptor;

use crate::history::Effect;

#[derive(Clone, Debug)]
pub struct Call {
    /// Such as `POST /hook`.
    pub line: String,
    /// With names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    pub key: String,
    pub version: String,
    pub token: String,
    pub arrived: Instant,
    /// How many calls with this token came before it.
    pub repeats: usize,
    /// `None` until it is answered, and if it never is.
    pub status: Option<u16>,
}

impl Call {
    fn effect(&self) -> Effect {
        (self.key.clone(), self.version.parse().unwrap())
    }
}

pub enum Reply {
    Answer {
        status: u16,
        headers: String,
        body: String,
    },
    /// Closes the connection.
    HangUp,
}

impl Reply {
    pub fn status(status: u16) -> Self {
        Self::with_body(status, "")
    }

    pub fn with_body(status: u16, body: impl ToString) -> Self {
        Self::Answer { status, headers: String::new(), body: body.to_string() }
    }

    pub fn with_header(status: u16, name: &str, value: &str) -> Self {
        Self::Answer { status, headers: format!("{name}: {value}\r\n"), body: String::new() }
    }
}

#[derive(Default)]
struct Seen {
    calls: Vec<Call>,
    tokens: BTreeMap<String, usize>,
    busy_keys: HashSet<String>,
    overlaps: usize,
    connections: usize,
}

pub struct Endpoint {
    pub url: String,
    seen: Arc<Mutex<Seen>>,
}

type Handler = dyn Fn(&Call) -> Reply + Send + Sync;

impl Endpoint {
    /// `handler` may block: each connection has a thread.
    pub fn new(handler: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(None, Arc::new(handler))
    }

    pub fn with_tls(tls: SslAcceptor, handler: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(Some(tls), Arc::new(handler))
    }

    fn start(tls: Option<SslAcceptor>, handler: Arc<Handler>) -> Self {
        let (listener, seen) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Seen>>::default());
        let url =
            format!("http{}://{}/hook", if tls.is_some() { "s" } else { "" }, listener.local_addr().unwrap());
        let endpoint = Self { url, seen: Arc::clone(&seen) };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (tls, seen, handler) = (tls.clone(), Arc::clone(&seen), Arc::clone(&handler));
                seen.lock().unwrap().connections += 1;
                stream.set_nodelay(true).unwrap();
                std::thread::spawn(move || match tls {
                    Some(tls) => serve(tls.accept(stream).map_err(io::Error::other)?, &seen, &*handler),
                    None => serve(stream, &seen, &*handler),
                });
            }
        });
        endpoint
    }

    /// In the order that they arrived.
    pub fn calls(&self) -> Vec<Call> {
        self.seen.lock().unwrap().calls.clone()
    }

    /// Every JSON value in the bodies of the calls, in order.
    pub fn values(&self) -> Vec<serde_json::Value> {
        let values = |body: &[u8]| {
            serde_json::Deserializer::from_slice(body).into_iter().map(Result::unwrap).collect::<Vec<_>>()
        };
        self.calls().iter().flat_map(|call| values(&call.body)).collect()
    }

    pub fn arrivals(&self) -> usize {
        self.seen.lock().unwrap().calls.len()
    }

    pub fn count(&self, wanted: impl Fn(&Call) -> bool) -> usize {
        self.seen.lock().unwrap().calls.iter().filter(|call| wanted(call)).count()
    }

    /// Every call, however it was answered, but for proper repeats.
    pub fn history(&self) -> Vec<Effect> {
        let calls = self.calls().into_iter().map(|call| (call.effect().into(), call.token));
        let calls = keylane_checker::without_repeats(calls);
        calls.into_iter().map(|event| (event.key, event.version)).collect()
    }

    /// What a receiver that honours tokens would act on.
    pub fn effects(&self) -> Vec<Effect> {
        self.seen.lock().unwrap().calls.iter().filter(|call| call.repeats == 0).map(Call::effect).collect()
    }

    /// The keys and versions that got a 2xx.
    pub fn accepted(&self) -> Vec<Effect> {
        let accepted = self.calls().into_iter().filter(|call| matches!(call.status, Some(200..300)));
        accepted.map(|call| call.effect()).collect()
    }

    /// How many calls arrived while another of their key was unanswered.
    pub fn overlaps(&self) -> usize {
        self.seen.lock().unwrap().overlaps
    }

    pub fn connections(&self) -> usize {
        self.seen.lock().unwrap().connections
    }
}

fn serve(stream: impl Read + Write, seen: &Mutex<Seen>, handler: &Handler) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut call = read_call(&mut stream)?;
        let place = {
            let mut seen = seen.lock().unwrap();
            call.repeats =
                *seen.tokens.entry(call.token.clone()).and_modify(|count| *count += 1).or_default();
            seen.overlaps += usize::from(!seen.busy_keys.insert(call.key.clone()));
            seen.calls.push(call.clone());
            seen.calls.len() - 1
        };
        let reply = handler(&call);
        seen.lock().unwrap().busy_keys.remove(&call.key);
        let Reply::Answer { status, headers, body } = reply else { return Ok(()) };
        seen.lock().unwrap().calls[place].status = Some(status);
        let response =
            format!("HTTP/1.1 {status} -\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len());
        stream.get_mut().write_all(response.as_bytes())?;
    }
}

pub(crate) fn read_head(stream: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if stream.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}

fn read_call(stream: &mut impl BufRead) -> io::Result<Call> {
    let head = read_head(stream)?;
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(&head).map_err(io::Error::other)?;
    let pair = |header: &httparse::Header<'_>| {
        (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into_owned())
    };
    let headers: BTreeMap<String, String> = request.headers.iter().map(pair).collect();
    let [length, key, version, token] =
        ["content-length", "keylane-key", "keylane-version", "idempotency-key"]
            .map(|name| headers.get(name).cloned().unwrap_or_default());
    let mut body = vec![0; length.parse().unwrap_or(0)];
    stream.read_exact(&mut body)?;
    let line = format!("{} {}", request.method.unwrap(), request.path.unwrap());
    Ok(Call { line, headers, body, key, version, token, arrived: Instant::now(), repeats: 0, status: None })
}
