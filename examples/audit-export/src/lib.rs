//! Sends audit events to a log collector as JSON Lines, up to a thousand in a request.

use std::time::Duration;

use keylane_sdk::http::{self, Request, Uri};
use keylane_sdk::{Contract, Mode, Plugin, Record, Settings, Written};
use serde_json::json;

const TIMEOUT: Duration = Duration::from_secs(20);

struct Export {
    url: Uri,
}

impl Plugin for Export {
    fn new(settings: &mut Settings) -> Self {
        settings.require("url", "https://logs.example.com/ingest");
        let url = settings.parse("url", |text| text.parse().map_err(|_| "must be a URL"));
        Self { url: url.unwrap_or_default() }
    }

    /// An audit event has an id but no version, so each actor's events go in the order of the topic.
    fn contract(&self) -> Contract {
        Contract::new(["value.actor"], ["offset"])
            .mode(Mode::Every)
            .id("value.event_id")
            .external(self.url.authority().map(ToString::to_string))
            .max_batch(1_000)
    }

    /// If the collector refuses the request, keylane sends each event alone, and holds the bad event.
    fn write(&mut self, batch: &[Record]) -> Written {
        let mut body = String::new();
        for record in batch {
            // The event goes as text, so that no number in it is rounded.
            let event = String::from_utf8_lossy(record.bytes());
            body += &format!("{}\n", json!({ "id": record.token, "actor": record.key[0], "message": event }));
        }
        let request = Request::post(&self.url).header("Content-Type", "application/x-ndjson").body(body);
        http::check(&http::send(request, TIMEOUT)?)?;
        Ok(Vec::new())
    }
}

keylane_sdk::export!(Export);
