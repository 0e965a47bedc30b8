//! The probe with the setting `fenced`, a URL. It puts or deletes each record there, with its fence in the header
//! `Fence`, and takes the body of a 412 for the target's fence. Its check gets that URL, and warns with the body.

use std::time::Duration;

use keylane_sdk::fence::{self, Outcome};
use keylane_sdk::{Failure, Operation, Record, Written, check, http};

pub struct Fenced {
    pub url: String,
    pub flaw: String,
}

impl Fenced {
    pub fn open(&self) -> Result<(), Failure> {
        if check::requested() || self.flaw == "always checks" {
            let response = http::send(http::Request::get(&self.url).body(""), Duration::from_secs(10))?;
            String::from_utf8_lossy(response.body()).lines().for_each(check::warn);
            http::check(&response)?;
        }
        Ok(())
    }

    pub fn write(&self, batch: &[Record]) -> Written {
        if self.flaw == "undeclared" {
            fence::refused(0, 1);
            return Ok(Vec::new());
        }
        fence::each(batch, |record, fence| {
            let response = self.send(record, fence)?;
            let found = String::from_utf8_lossy(response.body()).parse().ok();
            let Some(found) = found.filter(|_| response.status() == http::StatusCode::PRECONDITION_FAILED)
            else {
                let is_overlooked = self.flaw == "refusal is done" && response.status().as_u16() == 412;
                return if is_overlooked {
                    Ok(Outcome::Done)
                } else {
                    http::check(&response).map(|()| Outcome::Done)
                };
            };
            match self.flaw.as_str() {
                "refusal is done" => {}
                "refusal is a failure" => http::check(&response)?,
                "refuses the first" => fence::refused(0, found),
                "refuses a stranger" => fence::refused(u32::MAX, found),
                "refuses with its own" => fence::refused(0, fence),
                _ => return Ok(Outcome::Refused { found }),
            }
            Ok(Outcome::Done)
        })
    }

    fn send(&self, record: &Record, fence: u64) -> Result<http::Response<Vec<u8>>, Failure> {
        let is_delete = record.operation == Operation::Delete;
        let fence = match self.flaw.as_str() {
            "no fence" => String::new(),
            "no fence in a delete" if is_delete => String::new(),
            "version for fence" => record.version.join(" "),
            "hex" => format!("{fence:x}"),
            _ => fence.to_string(),
        };
        let request =
            (http::Request::builder().method(if is_delete { "DELETE" } else { "PUT" }).uri(&self.url))
                .header("keylane-key", &record.key[0])
                .header("keylane-version", record.version.join(" "))
                .header("idempotency-key", &record.token)
                .header("fence", fence);
        http::send(request.body(record.bytes()), Duration::from_secs(3_600))
    }
}
