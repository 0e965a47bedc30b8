//! A selector that chooses where a record goes, such as its table or its index, is a part of the key. Otherwise id 1
//! in two tables would be one key.

use keylane_sdk::Contract;
use keylane_syntax::selector::{Selector, SourceField};

/// Puts the `selectors` that the key lacks at its front, in their order. `source.key` already includes the table.
pub fn add_in_front(contract: &mut Contract, selectors: &[String]) {
    let has_primary_key = contains(&contract.key, &Selector::Source(SourceField::Key));
    for text in selectors.iter().rev() {
        let is_in_key = match text.parse() {
            Ok(Selector::Source(field)) if field != SourceField::Operation && has_primary_key => true,
            Ok(selector) => contains(&contract.key, &selector),
            // The host reports the malformed selector.
            Err(_) => contract.key.contains(text),
        };
        if !is_in_key {
            contract.key.insert(0, text.clone());
        }
    }
}

/// Whether one of `texts` is a spelling of `selector`.
pub fn contains(texts: &[String], selector: &Selector) -> bool {
    texts.iter().any(|text| text.parse().as_ref() == Ok(selector))
}
