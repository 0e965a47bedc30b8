//! The client behind the plugin interface `redis`: sends pipelines of commands to a server or a cluster.
//!
//! The commands come from a plugin, so the `redis` crate doesn't fit. It has no limit on a reply's size, and its cluster
//! client follows a redirect to any address, including one that a plugin's script has made up.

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
