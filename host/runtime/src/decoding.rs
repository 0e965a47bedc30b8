//! A pipeline's decoder, with the registry from which it fetches schemas.

use std::sync::Arc;
use std::time::Instant;

use keylane_core::{Failure, Message, Record};
use keylane_formats::Decoder;
use tokio::runtime::Handle;

use crate::registry::Registry;

pub struct Decoding {
    pub decoder: Decoder,
    pub registry: Option<Registry>,
    /// Whether a user's step runs, which may take as long as `limits.call_timeout` for one message.
    pub may_be_slow: bool,
    runtime: Handle,
}

impl Decoding {
    pub fn new(decoder: Decoder, registry: Option<Registry>) -> Self {
        Self {
            decoder: decoder.with_registry(registry.is_some()),
            registry,
            may_be_slow: false,
            runtime: Handle::current(),
        }
    }

    /// Fails only if the registry fails. A bad message is not a failure: it becomes an invalid record.
    pub async fn decode(&self, message: &Arc<Message>) -> Result<Vec<Record>, Failure> {
        loop {
            match (self.decoder.try_decode(message), &self.registry) {
                (Ok(records), _) => return Ok(records),
                (Err(request), Some(registry)) => {
                    let asked = Instant::now();
                    let schema = registry.schema(&request).await?;
                    self.decoder.add_registry_wait(asked.elapsed());
                    self.decoder.add_schema(request, schema);
                }
                (Err(_), None) => return Ok(self.decoder.decode(Message::clone(message))),
            }
        }
    }

    /// Like [`decode`](Self::decode), for a thread outside the async runtime.
    pub fn decode_blocking(&self, message: &Arc<Message>) -> Result<Vec<Record>, Failure> {
        self.decoder.try_decode(message).or_else(|_| self.runtime.block_on(self.decode(message)))
    }
}
