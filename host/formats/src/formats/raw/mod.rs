//! `raw`: the value is any bytes. The key and the version come from the rest of the message.

use keylane_core::contract::selector::Selector;

use crate::reader::Encoding;
use crate::spec::{Records, Spec};

pub(super) const SPEC: Spec = Spec {
    key_names: &["text", "raw"],
    encoding: Encoding { is_untyped: true, ..Encoding::JSON },
    records: Records::Undecoded,
    check_selector,
    ..Spec::new("raw")
};

fn check_selector(selector: &Selector) -> Result<(), String> {
    match selector.value_field() {
        Some(_) => Err(format!("`{selector}` reads a field, but values in the format `raw` have no fields")),
        None => Ok(()),
    }
}
