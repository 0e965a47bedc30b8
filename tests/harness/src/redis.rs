//! A connection to Redis or Valkey.

use std::collections::BTreeMap;
use std::io::{BufReader, Write};
use std::net::TcpStream;
use std::sync::Mutex;

use serde_json::Value;
use url::Url;

use crate::{resp, service, unique_name};

pub struct Redis {
    pub url: String,
    /// A start for the names of keys, which no other test has.
    pub prefix: String,
    stream: Mutex<BufReader<TcpStream>>,
}

impl Redis {
    /// Connects to the server that all tests share.
    pub fn shared() -> Self {
        Self::at(&service("REDIS_URL"))
    }

    /// Connects without TLS, and logs in if the URL has a password.
    pub fn at(url: &str) -> Self {
        let parsed = Url::parse(url).unwrap();
        let stream = TcpStream::connect(parsed.socket_addrs(|| Some(6_379)).unwrap().as_slice()).unwrap();
        stream.set_nodelay(true).unwrap();
        let redis =
            Self { url: url.to_owned(), prefix: unique_name(), stream: BufReader::new(stream).into() };
        match (parsed.username(), parsed.password()) {
            (_, None) => {}
            ("", Some(password)) => drop(redis.run(&["AUTH", password])),
            (user, Some(password)) => drop(redis.run(&["AUTH", user, password])),
        }
        redis
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn run(&self, command: &[&str]) -> Value {
        let reply = self.try_run(command);
        assert!(!reply.is_object(), "{command:?}: {reply}");
        reply
    }

    /// An error is returned as `{"error": TEXT}`.
    pub fn try_run(&self, command: &[&str]) -> Value {
        self.pipeline(&resp::encode(command), 1).remove(0)
    }

    /// Sends encoded commands at once, and reads that many replies.
    pub fn pipeline(&self, commands: &[u8], replies: usize) -> Vec<Value> {
        let mut stream = self.stream.lock().unwrap();
        stream.get_mut().write_all(commands).unwrap();
        (0..replies).map(|_| resp::read(&mut *stream).unwrap()).collect()
    }

    /// The fields of a hash. A key that does not exist has none.
    #[track_caller]
    pub fn hash(&self, key: &str) -> BTreeMap<String, String> {
        Self::fields_of(self.run(&["HGETALL", key]))
    }

    /// Reads the reply to HGETALL.
    pub fn fields_of(reply: Value) -> BTreeMap<String, String> {
        strings(reply).chunks(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect()
    }

    #[track_caller]
    pub fn string(&self, key: &str) -> Option<String> {
        self.run(&["GET", key]).as_str().map(str::to_owned)
    }

    /// The sorted names of the keys that match a glob pattern.
    pub fn keys(&self, pattern: &str) -> Vec<String> {
        let mut keys = strings(self.run(&["KEYS", pattern]));
        keys.sort();
        keys
    }
}

fn strings(reply: Value) -> Vec<String> {
    serde_json::from_value(reply).unwrap()
}
