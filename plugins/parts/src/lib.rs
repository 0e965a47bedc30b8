//! The settings and rules that the bundled plugins share, so that each reads the same in all of them.
//!
//! This crate uses only the public SDK, as the plugins do.

pub mod batch;
pub mod fixtures;
pub mod http;
pub mod key;
pub mod record;
pub mod template;
