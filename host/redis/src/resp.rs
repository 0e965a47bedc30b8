//! The wire protocol, RESP2.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

/// A line is a status, an error or a length. A script's error can be long.
const MAX_LINE_BYTES: u64 = 64 << 10;

/// A command's name, and then its arguments.
pub type Command = Vec<Vec<u8>>;

/// The parts of a reply, in the order that they are sent: an array is followed by its items. So no code here recurses,
/// however deep the reply is.
pub type Reply = Vec<Part>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    Nil,
    Integer(i64),
    /// A status or a bulk string.
    Bytes(Vec<u8>),
    Error(String),
    Array(u32),
}

#[derive(Debug)]
pub(crate) enum ReadError {
    Io(io::Error),
    Malformed,
    TooLarge,
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

pub(crate) fn encode(command: &[impl AsRef<[u8]>], out: &mut Vec<u8>) {
    let header = |kind: u8, length: usize, out: &mut Vec<u8>| {
        out.push(kind);
        out.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
        out.extend_from_slice(b"\r\n");
    };
    header(b'*', command.len(), out);
    for argument in command {
        header(b'$', argument.as_ref().len(), out);
        out.extend_from_slice(argument.as_ref());
        out.extend_from_slice(b"\r\n");
    }
}

/// Reads one reply, and takes the memory that it needs from `budget`.
pub(crate) async fn read(
    input: &mut (impl AsyncBufRead + Unpin),
    budget: &mut usize,
) -> Result<Reply, ReadError> {
    let mut spend =
        |bytes: usize| budget.checked_sub(bytes).map(|rest| *budget = rest).ok_or(ReadError::TooLarge);
    let mut reply = Reply::with_capacity(1);
    let mut line = Vec::new();
    let mut missing: u64 = 1;
    while missing > 0 {
        line.clear();
        let length = (&mut *input).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await?;
        if !line.ends_with(b"\n") && (length as u64) < MAX_LINE_BYTES {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        spend(length + size_of::<Part>())?;
        let Some([kind, text @ ..]) = line.strip_suffix(b"\r\n") else { return Err(ReadError::Malformed) };
        let part = match (kind, text) {
            (b'+', _) => Part::Bytes(text.to_vec()),
            (b'-', _) => Part::Error(String::from_utf8_lossy(text).into_owned()),
            (b':', _) => Part::Integer(number(text)?),
            (b'$' | b'*', b"-1") => Part::Nil,
            (b'*', _) => Part::Array(number(text)?),
            (b'$', _) => {
                let length = number(text)?;
                spend(length)?;
                let mut bytes = vec![0; length + 2];
                input.read_exact(&mut bytes).await?;
                if !bytes.ends_with(b"\r\n") {
                    return Err(ReadError::Malformed);
                }
                bytes.truncate(length);
                Part::Bytes(bytes)
            }
            _ => return Err(ReadError::Malformed),
        };
        missing = missing - 1 + part.item_count();
        reply.push(part);
    }
    Ok(reply)
}

fn number<T: std::str::FromStr>(text: &[u8]) -> Result<T, ReadError> {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or(ReadError::Malformed)
}

impl Part {
    fn item_count(&self) -> u64 {
        if let Self::Array(count) = self { (*count).into() } else { 0 }
    }
}

/// The items of the array that `parts` starts with. Anything else has none.
pub(crate) fn items(parts: &[Part]) -> impl Iterator<Item = &[Part]> {
    let mut rest = parts.get(1..).unwrap_or_default();
    (0..parts.first().map_or(0, Part::item_count)).map_while(move |_| {
        let mut missing = 1;
        let last = rest.iter().position(|part| {
            missing = missing - 1 + part.item_count();
            missing == 0
        })?;
        rest.split_off(..=last)
    })
}

/// The error, if the whole reply is one.
pub(crate) fn error_of(reply: &[Part]) -> Option<&str> {
    if let [Part::Error(error)] = reply { Some(error) } else { None }
}

#[cfg(test)]
pub(crate) mod tests {
    use futures_util::FutureExt;

    use super::*;

    pub fn parse(mut bytes: &[u8]) -> Result<Reply, ReadError> {
        read(&mut bytes, &mut 100_000).now_or_never().unwrap()
    }

    #[test]
    fn any_bytes_are_one_argument() {
        let mut out = Vec::new();
        encode(&[&b"SET"[..], b"a\r\nDEL b\xff", b""], &mut out);
        assert_eq!(out, b"*3\r\n$3\r\nSET\r\n$9\r\na\r\nDEL b\xff\r\n$0\r\n\r\n");
    }

    #[test]
    fn a_nested_reply_is_read_to_its_end() {
        let reply =
            parse(b"*4\r\n*2\r\n:-9223372036854775808\r\n$2\r\n\r\n\r\n$-1\r\n*0\r\n-OOM x\r\n+next\r\n")
                .unwrap();
        let first = [Part::Array(2), Part::Integer(i64::MIN), Part::Bytes(b"\r\n".to_vec())];
        let expected = [&first[..], &[Part::Nil], &[Part::Array(0)], &[Part::Error("OOM x".into())]];
        assert_eq!(Vec::from_iter(items(&reply)), expected);
        assert_eq!(reply.len(), 7);
    }

    #[test]
    fn a_reply_that_is_cut_malformed_or_huge_is_an_error() {
        for cut in [&b""[..], b"+OK", b"*2\r\n:1\r\n", b"$5\r\nab"] {
            assert!(matches!(parse(cut), Err(ReadError::Io(_))), "{cut:?}");
        }
        let long_line = vec![b'+'; 70_000];
        for malformed in
            [&b"HTTP/1.1 400\r\n"[..], b"\r\n", b"+OK\n", b":x\r\n", b"$-2\r\n", b"$1\r\nabc\r\n", &long_line]
        {
            assert!(matches!(parse(malformed), Err(ReadError::Malformed)));
        }
        let deep = b"*4294967295\r\n".repeat(10_000);
        for huge in [&b"$18446744073709551615\r\n"[..], &deep] {
            assert!(matches!(parse(huge), Err(ReadError::TooLarge)));
        }
    }
}
