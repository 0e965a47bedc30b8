//! An HTTP client for servers on loopback, which sends the headers that a test gives it.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::endpoint::read_head;

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Response {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}

/// `line` is a method and a path, such as `GET /metrics`. `Host` and `Content-Length` are added unless
/// `headers` has them.
pub fn request(address: &str, line: &str, headers: &[(&str, &str)], body: &str) -> Response {
    let length = body.len().to_string();
    let usual = [("Host", address), ("Content-Length", &length)];
    let usual = usual.iter().filter(|(name, _)| headers.iter().all(|(given, _)| given != name));
    let headers: String = usual.chain(headers).map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let mut stream = BufReader::new(TcpStream::connect(address).unwrap());
    stream.get_mut().write_all(format!("{line} HTTP/1.1\r\n{headers}\r\n{body}").as_bytes()).unwrap();

    let head = String::from_utf8(read_head(&mut stream).unwrap()).unwrap().to_lowercase();
    let body = String::from_utf8(read_body(&mut stream, &head).unwrap()).unwrap();
    Response { status: head[9..12].parse().unwrap(), head, body }
}

/// Reads the body that follows `head`, which must be in lower case.
pub fn read_body(stream: &mut impl BufRead, head: &str) -> io::Result<Vec<u8>> {
    if !head.contains("\r\ntransfer-encoding: chunked") {
        let length = head.lines().find_map(|line| line.strip_prefix("content-length:")?.trim().parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        stream.read_exact(&mut body)?;
        return Ok(body);
    }
    let mut body = Vec::new();
    loop {
        let mut line = String::new();
        stream.read_line(&mut line)?;
        let length = usize::from_str_radix(line.trim(), 16).map_err(io::Error::other)?;
        let mut chunk = vec![0; length + "\r\n".len()];
        stream.read_exact(&mut chunk)?;
        if length == 0 {
            return Ok(body);
        }
        body.extend(&chunk[..length]);
    }
}
