//! Redis and Valkey, for a plugin whose contract names the server with [`Contract::redis`](crate::Contract::redis).
//!
//! The host has the credentials and the connections, and finds a key's node in a cluster.
//!
//! ```no_run
//! use keylane_sdk::redis::{self, Command};
//! # fn write(url: &str, record: &keylane_sdk::Record) -> Result<(), keylane_sdk::Failure> {
//! redis::run(url, Command::new("SET").arg(format!("price:{}", record.key[0])).arg(record.bytes()))?;
//! # Ok(())
//! # }
//! ```

use crate::Failure;
use crate::bindings::keylane::sink1_1_0::redis::{self as host, Part};
pub use crate::bindings::keylane::sink1_1_0::redis::{Argument, failure_of};

/// A command's name and its arguments.
#[derive(Clone, Debug, PartialEq)]
pub struct Command(Vec<Argument>);

impl Command {
    /// A command with no arguments yet.
    pub fn new(name: &str) -> Self {
        Self(vec![name.into()])
    }

    /// Adds an argument: text, bytes or a whole number.
    pub fn arg(mut self, argument: impl Into<Argument>) -> Self {
        self.0.push(argument.into());
        self
    }

    /// Adds several arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<Argument>>) -> Self {
        self.0.extend(arguments.into_iter().map(Into::into));
        self
    }
}

macro_rules! arguments {
    ($($source:ty => $case:ident($convert:expr),)*) => {
        $(impl From<$source> for Argument {
            fn from(value: $source) -> Self {
                Self::$case($convert(value))
            }
        })*
    };
}

arguments! {
    String => Text(String::from),
    &String => Text(String::from),
    &str => Text(String::from),
    Vec<u8> => Bytes(Vec::from),
    &[u8] => Bytes(Vec::from),
    i32 => Text(digits),
    i64 => Text(digits),
    u64 => Text(digits),
    usize => Text(digits),
}

fn digits(number: impl ToString) -> String {
    number.to_string()
}

/// What the server answered to one command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// No value, as for a key that doesn't exist.
    Nil,
    /// A whole number.
    Integer(i64),
    /// A status such as `OK`, or a string that is UTF-8.
    Text(String),
    /// Any other string.
    Bytes(Vec<u8>),
    /// An error, which starts with its code, such as `WRONGTYPE`.
    Error(String),
    /// A list of replies.
    Array(Vec<Reply>),
}

impl Reply {
    /// Turns an error into its usual failure: see [`failure_of`].
    pub fn check(self) -> Result<Self, Failure> {
        match self {
            Self::Error(error) => Err(failure_of(&error)),
            reply => Ok(reply),
        }
    }

    fn from_parts(parts: Vec<Part>) -> Self {
        // From the end, an array's items are complete when the array is reached.
        let mut done = Vec::new();
        for part in parts.into_iter().rev() {
            let reply = match part {
                Part::Nil => Self::Nil,
                Part::Integer(number) => Self::Integer(number),
                Part::Text(text) => Self::Text(text),
                Part::Bytes(bytes) => Self::Bytes(bytes),
                Part::Error(error) => Self::Error(error),
                Part::Array(count) => Self::Array((0..count).map_while(|_| done.pop()).collect()),
            };
            done.push(reply);
        }
        done.pop().unwrap_or(Self::Nil)
    }
}

/// Sends the commands as one pipeline, and returns a reply for each, even if it is an error. After a failure, any of the
/// commands may have run.
pub fn send(url: &str, commands: impl IntoIterator<Item = Command>) -> Result<Vec<Reply>, Failure> {
    let commands = Vec::from_iter(commands.into_iter().map(|command| command.0));
    Ok(host::send(url, &commands)?.into_iter().map(Reply::from_parts).collect())
}

/// Sends one command. An error from the server becomes its usual failure.
pub fn run(url: &str, command: Command) -> Result<Reply, Failure> {
    send(url, [command])?.pop().unwrap_or(Reply::Nil).check()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_built_from_its_parts() {
        let parts = vec![
            Part::Array(3),
            Part::Array(2),
            Part::Integer(1),
            Part::Nil,
            Part::Array(0),
            Part::Text("a".into()),
        ];
        let items = vec![
            Reply::Array(vec![Reply::Integer(1), Reply::Nil]),
            Reply::Array(Vec::new()),
            Reply::Text("a".into()),
        ];
        assert_eq!(Reply::from_parts(parts), Reply::Array(items));
    }
}
