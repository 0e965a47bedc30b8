//! The WASM host: loads plugins, enforces their limits, and implements their imports.
//!
//! A [`Runtime`] compiles a [`Plugin`], which has a contract and makes an [`Instance`] for each worker.

mod bindings;
mod call;
mod convert;
mod extensions;
mod http;
mod imports;
mod instance;
mod log;
mod output_buffer;
mod plugin;
mod runtime;
mod sandbox;
mod trap;

pub use call::{Database, NoDatabase};
pub use instance::Instance;
pub use keylane_tls::Tls;
pub use plugin::{Compiled, Limits, LoadError, Plugin};
pub use runtime::{MAX_PLUGIN_BYTES, Runtime};

pub use self::http::{Recorder, Sent};
