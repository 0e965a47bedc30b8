//! Finds a record's key and its id.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::REPLICA_IDENTITY;
use crate::contract::selector::Selector;
use crate::contract::view::{Explanation, Found, MessageView};
use crate::{Contract, Key};

/// The maximum length of an id, or of all parts of a key together. This is Kafka's default limit on a whole message.
pub const MAX_KEY_TEXT: usize = 1 << 20;

pub(super) fn key_of(contract: &Contract, view: &MessageView<'_>) -> Result<Key, String> {
    let mut remaining = MAX_KEY_TEXT;
    let part = |selector| {
        let text = find_part(contract, view, selector).and_then(|found| bounded_text(found, &mut remaining));
        text.map_err(|reason| match view.may_be_placeholder(selector) {
            true => format!("no key at `{selector}`: {reason}. {REPLICA_IDENTITY}"),
            false => format!("no key at `{selector}`: {reason}"),
        })
    };
    Ok(Key::new(&contract.key.iter().map(part).collect::<Result<SmallVec<[_; 4]>, _>>()?))
}

pub(super) fn id_of(contract: &Contract, view: &MessageView<'_>) -> Result<Option<Box<str>>, String> {
    let find = |selector| {
        let text =
            find_part(contract, view, selector).and_then(|found| bounded_text(found, &mut { MAX_KEY_TEXT }));
        text.map(Into::into).map_err(|reason| format!("no id at `{selector}`: {reason}"))
    };
    contract.id.as_ref().map(find).transpose()
}

/// Finds the id, or one part of the key.
fn find_part<'a>(
    contract: &Contract,
    view: &'a MessageView<'_>,
    selector: &Selector,
) -> Result<Found<'a>, Explanation> {
    match selector {
        Selector::Topic if contract.identifies_by_place() => {
            Ok(Found::Bytes(view.message.log.topic.as_bytes()))
        }
        _ => view.find(selector),
    }
}

/// The text of an id or of one part of a key. Subtracts the text's length from `remaining`.
fn bounded_text<'a>(found: Found<'a>, remaining: &mut usize) -> Result<Cow<'a, str>, Explanation> {
    let text = found.canonical_text()?;
    *remaining = (remaining.checked_sub(text.len()))
        .ok_or_else(|| format!("it is longer than {} MiB", MAX_KEY_TEXT >> 20))?;
    Ok(text)
}
