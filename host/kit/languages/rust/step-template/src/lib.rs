//! Drops test orders, puts each order's email address in lower case, and adds a region.

use keylane_sdk::Settings;
use keylane_sdk::step::{Input, Outcome, Step};

struct Tidy {
    region: String,
}

impl Step for Tidy {
    fn new(settings: &mut Settings) -> Self {
        Self { region: settings.required("region", "eu") }
    }

    /// The result must depend only on the record and the settings. An error holds the record.
    fn apply(&self, record: &Input) -> Result<Outcome, String> {
        let mut order = record.fields()?;
        if order.get("test")? == Some(true) {
            return Ok(Outcome::Dropped);
        }
        if let Some(email) = order.get::<String>("email").map_err(|_| "`email` must be text")? {
            order.set("email", email.to_lowercase())?;
        }
        order.set("region", &self.region)?;
        Ok(order.into())
    }
}

keylane_sdk::export_step!(Tidy);
