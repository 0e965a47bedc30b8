//! A record as its format decoded it, before it has a key and a version.

use bytes::Bytes;

use crate::Message;
use crate::contract::view::ValueView;
use crate::record::Payload;
use crate::record::content::Content;
use crate::record::context::Context;
use crate::value::json::Json;

/// One record of a message, as its format decoded it.
pub struct DecodedRecord<'a> {
    /// The record's index among the records of its message.
    pub index: u32,
    pub value: Decoded<'a>,
    pub context: Option<Context>,
}

pub enum Decoded<'a> {
    /// A document and its text.
    Json(&'a Json<'a>, Bytes),
    /// A document from which the format has removed fields. The digest is taken over `whole`, as in store format 1.
    Trimmed { json: &'a Json<'a>, text: Bytes, whole: &'a Json<'a> },
    /// The message's value, not decoded.
    Raw,
    /// The result of the pipeline's steps, with the digest from before them. `json` is `None` for bytes.
    Transformed { json: Option<&'a Json<'a>>, payload: Payload, content: Content },
    /// A tombstone, or a captured delete with the old row.
    Deleted(Option<&'a Json<'a>>),
    /// The reason that the value can't be decoded. The record still has a key, unless the key is read from the value.
    Unreadable(String),
}

impl<'a> Decoded<'a> {
    /// `is_flagged` says that the row has a flag that marks it as deleted.
    pub(crate) fn view(&self, is_flagged: bool) -> ValueView<'a> {
        match *self {
            Self::Json(json, _) | Self::Trimmed { json, .. } | Self::Transformed { json: Some(json), .. } => {
                if is_flagged {
                    ValueView::Deleted(Some(json))
                } else {
                    ValueView::Json(json)
                }
            }
            Self::Raw | Self::Transformed { json: None, .. } => ValueView::Bytes,
            Self::Unreadable(_) => ValueView::Unreadable,
            Self::Deleted(before) => ValueView::Deleted(before),
        }
    }

    pub(crate) fn content(&self, message: &Message) -> Content {
        match self {
            Self::Json(whole, _) | Self::Trimmed { whole, .. } => Content::of_json(whole),
            Self::Transformed { content, .. } => *content,
            Self::Raw | Self::Unreadable(_) | Self::Deleted(_) => {
                Content::of_bytes(message.value.as_deref().unwrap_or_default())
            }
        }
    }
}

impl<'a> From<Decoded<'a>> for DecodedRecord<'a> {
    fn from(value: Decoded<'a>) -> Self {
        Self { index: 0, value, context: None }
    }
}
