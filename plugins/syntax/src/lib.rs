//! The text formats that both the host and the bundled plugins read or write.
//!
//! A plugin can't depend on the host's crates, so each rule that both sides need lives here, once. This crate does no
//! I/O, and compiles to WebAssembly.

pub mod change_log;
pub mod columns;
pub mod postgres;
pub mod redis;
pub mod selector;
pub mod version;
