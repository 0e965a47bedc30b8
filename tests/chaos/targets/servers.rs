//! What the proxy needs to know of each kind of target: its protocol, its keys and its fences.

use std::io::{self, BufRead, Read, Write};
use std::net::TcpStream;

use keylane_harness::{Index, Redis, SearchServer, read_body, read_head, request, resp};
use serde_json::{Value, json};

/// Each key's version, if the target has the key.
pub type Versions = Vec<Option<u64>>;

pub trait Server: Send + Sync {
    /// The plugin's name, and its settings for a target at `address`.
    fn plugin(&self, address: &str) -> (&'static str, Value);

    fn read_request(&self, client: &mut dyn BufRead) -> io::Result<String>;

    fn is_write(&self, request: &str) -> bool;

    /// Delivers a request. Returns the reply, and the versions that `keys` have directly after it.
    fn deliver(&self, request: &str, keys: &[String]) -> (Vec<u8>, Versions);

    fn versions(&self, keys: &[String]) -> Versions;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fences {
    Kept,
    /// For a control: the target has no fence to compare.
    Removed,
}

pub struct Search {
    index: Index,
    write: &'static str,
    fences: Fences,
}

impl Search {
    /// The index remembers a delete for the whole run, since a frozen instance may wake at any time.
    pub fn new(server: SearchServer, write: &'static str, fences: Fences) -> Self {
        let properties = json!({ "id": { "type": "keyword" }, "n": { "type": "long" } });
        let settings = json!({ "gc_deletes": "1d" });
        let index =
            Index::with(server, json!({ "settings": settings, "mappings": { "properties": properties } }));
        Self { index, write, fences }
    }
}

impl Server for Search {
    fn plugin(&self, address: &str) -> (&'static str, Value) {
        let url = format!("http://{address}");
        (
            "elasticsearch",
            json!({ "url": url, "index": self.index.name, "write": self.write, "timeout": "3s" }),
        )
    }

    /// The result is the method and the path on one line, and then the body.
    fn read_request(&self, mut client: &mut dyn BufRead) -> io::Result<String> {
        let head = String::from_utf8(read_head(&mut client)?).unwrap();
        let body = String::from_utf8(read_body(&mut client, &head.to_lowercase())?).unwrap();
        Ok(format!("{}\n{body}", head.split_once(" HTTP/").unwrap().0))
    }

    fn is_write(&self, request: &str) -> bool {
        request.lines().next().unwrap().contains("/_bulk")
    }

    fn deliver(&self, text: &str, keys: &[String]) -> (Vec<u8>, Versions) {
        let (line, body) = text.split_once('\n').unwrap();
        let body = match self.fences {
            Fences::Removed if self.is_write(text) => body.lines().map(without_fence).collect(),
            _ => body.to_owned(),
        };
        let address = self.index.url.trim_start_matches("http://");
        let response = request(address, line, &[("Content-Type", "application/json")], &body);
        let reply = format!(
            "HTTP/1.1 {} -\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{}",
            response.status,
            response.body.len(),
            response.body
        );
        (reply.into(), self.versions(keys))
    }

    /// A get sees every write, with no refresh.
    fn versions(&self, keys: &[String]) -> Versions {
        if keys.is_empty() {
            return Vec::new();
        }
        let found = self.index.call("POST /{}/_mget", json!({ "ids": keys }));
        let version = |document: &Value| {
            document["found"].as_bool().unwrap().then(|| document["_source"]["n"].as_u64().unwrap())
        };
        found["docs"].as_array().unwrap().iter().map(version).collect()
    }
}

fn without_fence(line: &str) -> String {
    let mut line: Value = serde_json::from_str(line).unwrap();
    for action in ["index", "delete"] {
        if let Some(Value::Object(parameters)) = line.get_mut(action) {
            parameters.retain(|name, _| !name.starts_with("version"));
        }
    }
    format!("{line}\n")
}

pub struct Cache {
    redis: Redis,
    /// `hash` or `string`.
    kind: &'static str,
    fences: Fences,
}

impl Cache {
    pub fn new(kind: &'static str, fences: Fences) -> Self {
        Self { redis: Redis::shared(), kind, fences }
    }

    fn name(&self, key: &str) -> String {
        format!("{}:{key}", self.redis.prefix)
    }

    fn reads(&self, keys: &[String]) -> Vec<u8> {
        let read = |key: &String| match self.kind {
            "hash" => resp::encode(&["HGET", &self.name(key), "n"]),
            _ => resp::encode(&["GET", &self.name(key)]),
        };
        keys.iter().flat_map(read).collect()
    }

    fn version(&self, reply: Value) -> Option<u64> {
        let value: Value =
            serde_json::from_str(serde_json::from_value::<Option<String>>(reply).unwrap()?.as_str()).unwrap();
        Some(if self.kind == "hash" { &value } else { &value["n"] }.as_u64().unwrap())
    }
}

impl Server for Cache {
    fn plugin(&self, address: &str) -> (&'static str, Value) {
        let url = format!("redis://{address}");
        ("redis", json!({ "url": url, "name": self.name("{value.id}"), "type": self.kind }))
    }

    fn read_request(&self, mut client: &mut dyn BufRead) -> io::Result<String> {
        let words: Vec<String> = serde_json::from_value(resp::read(&mut client)?)?;
        Ok(String::from_utf8(resp::encode(&words)).unwrap())
    }

    fn is_write(&self, request: &str) -> bool {
        request.contains("\r\nEVAL")
    }

    /// A deleted key's fence would expire, and a frozen instance may wake at any time. So the fences are made
    /// permanent, in the same packet as the write.
    fn deliver(&self, request: &str, keys: &[String]) -> (Vec<u8>, Versions) {
        let action = if self.fences == Fences::Kept { "PERSIST" } else { "DEL" };
        let on_fence =
            |key: &String| resp::encode(&[action, &format!("keylane:fence:{{{}}}", self.name(key))]);
        let on_fences: Vec<u8> = keys.iter().flat_map(on_fence).collect();
        let mut stream = TcpStream::connect(self.redis.url.trim_start_matches("redis://")).unwrap();
        let commands = [request.into(), self.reads(keys), on_fences, resp::encode(&["QUIT"])];
        stream.write_all(&commands.concat()).unwrap();
        let mut replies = Vec::new();
        stream.read_to_end(&mut replies).unwrap();

        let mut rest = replies.as_slice();
        resp::read(&mut rest).unwrap();
        let reply = replies[..replies.len() - rest.len()].to_vec();
        (reply, keys.iter().map(|_| self.version(resp::read(&mut rest).unwrap())).collect())
    }

    fn versions(&self, keys: &[String]) -> Versions {
        let replies = self.redis.pipeline(&self.reads(keys), keys.len());
        replies.into_iter().map(|reply| self.version(reply)).collect()
    }
}
