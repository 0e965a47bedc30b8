//! An instance of one pipeline, which a test watches and controls through the admin server.

use crate::{Pipeline, Process, Response, request, until};

pub struct AdminInstance {
    pub process: Process,
    pub address: String,
    pub name: String,
}

impl AdminInstance {
    pub fn start(pipeline: &Pipeline) -> Self {
        Self::of(pipeline.spawn("run {} --json --verbose --admin 0", ""), pipeline.name())
    }

    /// Wraps a running process that logs its admin server's address.
    pub fn of(mut process: Process, name: &str) -> Self {
        process.await_log("the admin server is at");
        let address = process.log().split("http://").nth(1).unwrap().split('/').next().unwrap().to_owned();
        Self { process, address, name: name.to_owned() }
    }

    /// Sends a request to the admin server. `{}` stands for the pipeline's name.
    pub fn ask(&self, line: &str) -> Response {
        request(&self.address, &line.replace("{}", &self.name), &[], "")
    }

    #[track_caller]
    pub fn await_state(&self, state: &str) {
        until(state, || self.ask("GET /connectors/{}/status").json()["tasks"][0]["state"] == state);
    }

    /// The sum of the samples of a metric that have `label`.
    pub fn metric(&self, name: &str, label: &str) -> Option<f64> {
        let text = self.ask("GET /metrics").body;
        let samples = text
            .lines()
            .filter(|line| line.starts_with(&format!("keylane_{name}{{")) && line.contains(label));
        samples
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .reduce(|sum, more| sum + more)
    }

    /// Waits until the pipeline is `waiting` for a reason that contains `text`.
    #[track_caller]
    pub fn await_waiting(&self, text: &str) {
        until(&format!("it waits for {text:?}"), || {
            let status = &self.ask("GET /connectors/{}/status").json()["connector"];
            assert_ne!(status["state"], "FAILED", "{status}");
            status["trace"].as_str().is_some_and(|cause| cause.contains(text))
                && self.ask("GET /readyz").status == 503
        });
    }

    #[track_caller]
    pub fn await_ready(&self) {
        until("it is ready", || self.ask("GET /readyz").status == 200);
    }
}
