//! The bundled `webhook` plugin: sends each record, or each batch of records, as an HTTP request.

mod batch;
mod headers;
mod route;
mod statuses;
mod url;
mod warnings;

use std::time::Duration;

use keylane_parts::http;
use keylane_sdk::log::{Level, log};
use keylane_sdk::{Contract, Failure, Mode, Operation, Plugin, Record, Settings, Written, each};

use crate::batch::{BatchFormat, Batcher};
use crate::route::Route;

struct Webhook {
    contract: Contract,
    route: Route,
    delete_route: Option<Route>,
    batch_format: Option<BatchFormat>,
    timeout: Duration,
}

/// No message quotes the URL or a header's value, since either may be a secret.
impl Plugin for Webhook {
    fn new(settings: &mut Settings) -> Self {
        let mut contract = settings.contract(Mode::Every);
        let mut route = Route::read(settings, &mut contract);
        let mut delete_route =
            settings.section("delete", |delete| route.read_for_deletes(delete, &mut contract));
        let authorization = settings.section("basic_auth", http::basic_authorization);
        let mut servers = Vec::new();
        let mut has_two_authorizations = false;
        for route in [&mut route].into_iter().chain(&mut delete_route) {
            servers.push(route.url.server.clone());
            if let Some(value) = &authorization {
                has_two_authorizations |= !route.headers.add_authorization(value);
            }
        }
        servers.dedup();
        if has_two_authorizations {
            settings
                .problem("basic_auth", "set either `basic_auth` or an Authorization header, but not both");
        }
        let timeout = http::timeout(settings);
        http::refuse_host_settings(settings);
        let batch_format = settings.section("batch", BatchFormat::read);
        let contract = match &batch_format {
            Some(format) => contract.external(servers).max_batch(format.max_records).linger(format.linger),
            None => contract.external(servers),
        };
        Self { contract, route, delete_route, batch_format, timeout }
    }

    fn contract(&self) -> Contract {
        self.contract.clone()
    }

    fn open(&mut self) -> Result<(), Failure> {
        let about =
            |setting, route: &Route| warnings::about_url(setting, &route.url, &route.method, &self.contract);
        let mut warnings = about("url", &self.route);
        if let Some(route) = self.delete_route.as_ref().filter(|_| warnings.is_empty()) {
            warnings = about("delete.url", route);
        }
        warnings.extend(
            self.delete_route.as_ref().and_then(|route| warnings::about_deletes(&route.url, &route.method)),
        );
        warnings.iter().for_each(|warning| log(Level::Warn, warning));
        Ok(())
    }

    fn write(&mut self, batch: &[Record]) -> Written {
        let delete_route = self.delete_route.as_ref();
        if let Some(format) = &self.batch_format {
            return Ok(
                Batcher { format, route: &self.route, delete_route, timeout: self.timeout }.write(batch)
            );
        }
        each(batch, |record| {
            let route = delete_route.filter(|_| record.operation == Operation::Delete).unwrap_or(&self.route);
            route.deliver(record, self.timeout)
        })
    }
}

keylane_sdk::export!(Webhook);
