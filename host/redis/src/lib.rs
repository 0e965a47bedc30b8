//! The client behind the plugin interface `redis`: sends pipelines of commands to a server or a cluster.
//!
//! The `redis` crate doesn't fit. With the system's TLS it takes no certificate authority and no client certificate, it
//! has no limit on a reply's size, and it follows any redirect, including one that a plugin's script has made up.

mod address;
mod client;
mod commands;
mod connection;
mod errors;
mod pool;
mod resp;
mod slots;

pub use address::{Address, Credentials};
pub use client::Client;
pub use commands::Pipeline;
pub use errors::failure_of;
pub use resp::{Command, Part, Reply};
