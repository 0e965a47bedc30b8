//! The WASM host: loads plugins, limits them, and answers their imports.
//!
//! A [`Runtime`] compiles a [`Plugin`], which has a contract and makes an [`Instance`] for each worker.

mod bindings;
mod call;
mod convert;
mod imports;
mod instance;
mod log;
mod outbound;
mod plugin;
mod runtime;
mod sandbox;
mod tls;

pub use call::{Database, NoDatabase};
pub use instance::Instance;
pub use plugin::{Limits, LoadError, Plugin};
pub use runtime::{MAX_PLUGIN_BYTES, Runtime};
pub use tls::Tls;
