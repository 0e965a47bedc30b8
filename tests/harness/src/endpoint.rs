//! An HTTP server on loopback that records every call, and responds as the test's handler says.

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
    /// The names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    pub key: String,
    pub version: String,
    pub token: String,
    pub arrived: Instant,
    /// How many calls with this token came before it.
    pub repeats: usize,
    /// The response's status. `None` if the call has not been answered.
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
struct Recorded {
    calls: Vec<Call>,
    tokens: BTreeMap<String, usize>,
    busy_keys: HashSet<String>,
    overlaps: usize,
    connections: usize,
}

pub struct Endpoint {
    pub url: String,
    recorded: Arc<Mutex<Recorded>>,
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
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let recorded = Arc::<Mutex<Recorded>>::default();
        let url =
            format!("http{}://{}/hook", if tls.is_some() { "s" } else { "" }, listener.local_addr().unwrap());
        let endpoint = Self { url, recorded: Arc::clone(&recorded) };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let tls = tls.clone();
                let recorded = Arc::clone(&recorded);
                let handler = Arc::clone(&handler);
                recorded.lock().unwrap().connections += 1;
                stream.set_nodelay(true).unwrap();
                std::thread::spawn(move || match tls {
                    Some(tls) => serve(tls.accept(stream).map_err(io::Error::other)?, &recorded, &*handler),
                    None => serve(stream, &recorded, &*handler),
                });
            }
        });
        endpoint
    }

    /// The calls, in the order that they arrived.
    pub fn calls(&self) -> Vec<Call> {
        self.recorded.lock().unwrap().calls.clone()
    }

    /// Every JSON value in the bodies of the calls, in order.
    pub fn values(&self) -> Vec<serde_json::Value> {
        let values = |body: &[u8]| {
            serde_json::Deserializer::from_slice(body).into_iter().map(Result::unwrap).collect::<Vec<_>>()
        };
        self.calls().iter().flat_map(|call| values(&call.body)).collect()
    }

    pub fn arrivals(&self) -> usize {
        self.recorded.lock().unwrap().calls.len()
    }

    pub fn count(&self, wanted: impl Fn(&Call) -> bool) -> usize {
        self.recorded.lock().unwrap().calls.iter().filter(|call| wanted(call)).count()
    }

    /// Every call, whatever its response. A call that repeats its key's previous call with the same token is
    /// left out.
    pub fn history(&self) -> Vec<Effect> {
        let calls = self.calls().into_iter().map(|call| (call.effect().into(), call.token));
        let calls = keylane_checker::without_repeats(calls);
        calls.into_iter().map(|event| (event.key, event.version)).collect()
    }

    /// The calls that a receiver would act on if it deduplicated by token.
    pub fn effects(&self) -> Vec<Effect> {
        self.recorded
            .lock()
            .unwrap()
            .calls
            .iter()
            .filter(|call| call.repeats == 0)
            .map(Call::effect)
            .collect()
    }

    /// The keys and versions that got a 2xx.
    pub fn accepted(&self) -> Vec<Effect> {
        let accepted = self.calls().into_iter().filter(|call| matches!(call.status, Some(200..300)));
        accepted.map(|call| call.effect()).collect()
    }

    /// How many calls arrived while another call for the same key was unanswered.
    pub fn overlaps(&self) -> usize {
        self.recorded.lock().unwrap().overlaps
    }

    pub fn connections(&self) -> usize {
        self.recorded.lock().unwrap().connections
    }
}

fn serve(stream: impl Read + Write, recorded: &Mutex<Recorded>, handler: &Handler) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut call = read_call(&mut stream)?;
        let index = {
            let mut recorded = recorded.lock().unwrap();
            call.repeats =
                *recorded.tokens.entry(call.token.clone()).and_modify(|count| *count += 1).or_default();
            recorded.overlaps += usize::from(!recorded.busy_keys.insert(call.key.clone()));
            recorded.calls.push(call.clone());
            recorded.calls.len() - 1
        };
        let reply = handler(&call);
        recorded.lock().unwrap().busy_keys.remove(&call.key);
        let Reply::Answer { status, headers, body } = reply else { return Ok(()) };
        recorded.lock().unwrap().calls[index].status = Some(status);
        let response =
            format!("HTTP/1.1 {status} -\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len());
        stream.get_mut().write_all(response.as_bytes())?;
    }
}

/// Reads an HTTP message up to its body.
pub fn read_head(stream: &mut impl BufRead) -> io::Result<Vec<u8>> {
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
