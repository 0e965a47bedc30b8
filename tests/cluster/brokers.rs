//! The cluster of `scripts/brokers`. Brokers 2 and 3 may be killed.

use std::process::{Command, Stdio};

pub struct Brokers {
    pub addresses: String,
}

impl Brokers {
    /// First stops any broker that an interrupted run has left.
    pub fn start() -> Self {
        let mut brokers = Self { addresses: String::new() };
        script(&["down"]);
        brokers.addresses = script(&["up"]);
        brokers
    }

    pub fn kill(&self, broker: i32) {
        script(&["kill", &broker.to_string()]);
    }

    pub fn restart(&self, broker: i32) {
        script(&["up", &broker.to_string()]);
    }
}

impl Drop for Brokers {
    fn drop(&mut self) {
        script(&["down"]);
    }
}

fn script(arguments: &[&str]) -> String {
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/brokers"))
        .args(arguments)
        .env("KEYLANE_BROKERS_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/brokers"))
        .stdin(Stdio::null())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}
