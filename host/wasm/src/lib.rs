//! The WASM host: loads plugins, enforces their limits, and implements their imports.
//!
//! A [`Runtime`] compiles a [`Plugin`], which has a contract and makes an [`Instance`] for each worker.
//! A [`Step`] is a user's transform step, and keeps its own instances.

mod attribution;
mod bindings;
mod call;
mod check;
mod convert;
mod ensure;
mod extensions;
mod fence;
mod guest;
mod http;
mod imports;
mod instance;
mod load_error;
mod log;
mod output_buffer;
mod plugin;
mod proposals;
mod redis;
mod required;
mod runtime;
mod sandbox;
mod spec;
mod step;
mod trap;
mod zoned;

pub use call::{Database, NoDatabase};
pub use instance::{Instance, Order};
pub use keylane_redis_client::Credentials as RedisCredentials;
pub use load_error::LoadError;
pub use plugin::Plugin;
pub use runtime::{MAX_PLUGIN_BYTES, Runtime};
pub use spec::{Binary, Compiled, CompiledStep, Limits};
pub use step::Step;

pub use self::http::{HttpSettings, OAuth, Proxy, Recorder, Sent};
pub use self::redis::RedisSettings;
