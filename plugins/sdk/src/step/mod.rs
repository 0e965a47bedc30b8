//! Write a transform step: a pure function from a record to that record changed, or dropped.
//!
//! ```no_run
//! use keylane_sdk::Settings;
//! use keylane_sdk::step::{Input, Outcome, Step};
//!
//! struct HideEmail;
//!
//! impl Step for HideEmail {
//!     fn new(_: &mut Settings) -> Self {
//!         Self
//!     }
//!
//!     fn apply(&self, record: &Input) -> Result<Outcome, String> {
//!         let mut fields = record.fields()?;
//!         fields.remove("email");
//!         Ok(fields.into())
//!     }
//! }
//!
//! keylane_sdk::export_step!(HideEmail);
//! ```

#[doc(hidden)]
pub mod bindings;
mod fields;
#[doc(hidden)]
pub mod glue;

pub use self::bindings::exports::keylane::sink1_1_0::step::{Input, Outcome};
pub use self::fields::Fields;
use crate::{Payload, Settings};

/// What a step implements. Pass the type to [`export_step!`](crate::export_step).
pub trait Step: Sized + 'static {
    /// Reads the step's `config`. Errors collect in `settings`, and the host reports them together.
    fn new(settings: &mut Settings) -> Self;

    /// An error holds the record. So does a change to the record's key or version.
    fn apply(&self, record: &Input) -> Result<Outcome, String>;
}

impl Input {
    /// The fields of the record's value, which must be a JSON object.
    pub fn fields(&self) -> Result<Fields, String> {
        match &self.value {
            Payload::Json(text) => {
                serde_json::from_str(text).map_err(|_| "the value is not a JSON object".into())
            }
            Payload::Raw(_) | Payload::Absent => Err("the record has no JSON value".into()),
        }
    }
}

impl From<Fields> for Outcome {
    fn from(fields: Fields) -> Self {
        Self::Changed(Payload::Json(fields.to_string()))
    }
}
