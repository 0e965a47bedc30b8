//! Write keylane plugins in Rust.
//!
//! A plugin declares its key and version, and the host then calls it with each key's records in
//! version order, once. Build it as a `cdylib` for `wasm32-unknown-unknown`. For a transform step, see [`step`].
//!
//! ```no_run
//! use keylane_sdk::{Contract, Plugin, Record, Settings, Written, each, sql};
//!
//! struct Prices;
//!
//! impl Plugin for Prices {
//!     fn new(_: &mut Settings) -> Self {
//!         Self
//!     }
//!
//!     fn contract(&self) -> Contract {
//!         Contract::new(["value.sku"], ["value.revision"]).select(["value.price"]).raw_sql()
//!     }
//!
//!     fn write(&mut self, batch: &[Record]) -> Written {
//!         each(batch, |record| {
//!             let price = record.selected[0].clone().ok_or("the record has no price")?;
//!             sql::execute("UPDATE product SET price = ? WHERE sku = ?", &[price, record.key[0].as_str().into()])?;
//!             Ok(())
//!         })
//!     }
//! }
//!
//! keylane_sdk::export!(Prices);
//! ```

#![warn(missing_docs)]

#[doc(hidden)]
pub mod bindings;
mod contract;
mod failure;
pub mod fence;
#[doc(hidden)]
pub mod glue;
pub mod http;
mod record;
pub mod redis;
pub mod schema;
mod settings;
pub mod step;

pub use bindings::keylane::sink1_0_0::types::{
    Contract, Effect, Failure, Header, Mode, Needs, Operation, Payload, Record, RecordFailure, Retry, Value,
};
pub use bindings::keylane::sink1_0_0::{log, sql};
pub use bindings::keylane::sink1_1_0::{check, rows};
pub use failure::{Written, each};
pub use settings::Settings;

/// The name of a last, extra column of a write, which has the index of each row's record in the batch. With it, the
/// host finds all values that don't fit in one call. In a delete, it goes at the end of `version`.
pub const RECORD_COLUMN: &str = "keylane:record";

/// What a plugin implements. Pass the type to [`export!`].
pub trait Plugin: Sized + 'static {
    /// Reads `plugin.config`. Errors collect in `settings`, and the host reports them together.
    fn new(settings: &mut Settings) -> Self;

    /// What the host must enforce, and what the plugin needs.
    fn contract(&self) -> Contract;

    /// Checks the set-up before any record is read. It can read through [`sql`], but not write.
    ///
    /// An external plugin checks its target here, if [`check::requested`]. Only then can it reach the target.
    fn open(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    /// Applies a batch. A key's records are in version order, and must take effect in that order.
    fn write(&mut self, batch: &[Record]) -> Written;
}
