//! Version 2 of Redis's protocol.

use std::io::{self, BufRead};

use serde_json::{Value, json};

pub fn encode(command: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut bytes = format!("*{}\r\n", command.len()).into_bytes();
    for word in command.iter().map(AsRef::as_ref) {
        bytes.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
    }
    bytes
}

/// Reads a reply or a command as JSON. An error becomes `{"error": TEXT}`, and bytes that are not UTF-8 are
/// replaced.
pub fn read(stream: &mut impl BufRead) -> io::Result<Value> {
    let mut line = String::new();
    stream.read_line(&mut line)?;
    let line = line.strip_suffix("\r\n").and_then(|line| line.split_at_checked(1));
    let (kind, text) = line.ok_or(io::ErrorKind::UnexpectedEof)?;
    let number = || text.parse::<i64>().map_err(io::Error::other);
    Ok(match kind {
        "+" => text.into(),
        "-" => json!({ "error": text }),
        ":" => number()?.into(),
        "$" | "*" if text == "-1" => Value::Null,
        "$" => {
            let length = number()? as usize;
            let mut bytes = vec![0; length + "\r\n".len()];
            stream.read_exact(&mut bytes)?;
            String::from_utf8_lossy(&bytes[..length]).into()
        }
        "*" => (0..number()?).map(|_| read(stream)).collect::<io::Result<_>>()?,
        _ => return Err(io::Error::other(format!("not RESP 2: {kind}{text}"))),
    })
}
