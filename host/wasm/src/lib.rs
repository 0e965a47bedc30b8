//! The WASM host: loads plugins, limits them, and answers their imports.
//!
//! A [`Runtime`] compiles a [`Plugin`], which has a contract and makes an [`Instance`] for each worker.

mod bindings;
mod call;
mod convert;
mod imports;
mod instance;
mod log;
mod plugin;
mod runtime;
mod sandbox;

pub use call::Database;
pub use instance::Instance;
pub use plugin::{Limits, LoadError, Plugin};
pub use runtime::{MAX_PLUGIN_BYTES, Runtime};
