//! The web page in a real browser, signed in with the admin token.

mod access;
mod controls;
mod records;

use std::process::Command;

use keylane_harness::{AdminInstance, Browser, Pipeline, Process};
use serde_json::{Value, json};

use crate::BINARY;

const TOKEN: &str = "s3cret";

/// Starts an instance of the pipelines, and opens the page of the first.
fn open(pipelines: &[&Pipeline]) -> (AdminInstance, Browser) {
    let name = pipelines[0].name();
    let mut command = Command::new(BINARY);
    command.arg("run").args(pipelines.iter().map(|pipeline| &pipeline.file)).args(["--admin", "0"]);
    command.env("KEYLANE_ADMIN_TOKEN", TOKEN).env("KEYLANE_TEST_SPEEDUP", "10");
    let served = AdminInstance::of(Process::start(&mut command, ""), name);
    assert_eq!(served.ask("GET /").status, 401);
    let browser = Browser::open(&format!("http://operator:{TOKEN}@{}/#{name}", served.address));
    browser.await_text("#name", name);
    (served, browser)
}

/// A record whose `x` doesn't fit in the usual table.
fn too_long(id: u64) -> Value {
    json!({ "id": id, "v": 1, "x": format!("value {id} is too long for the column") })
}

/// The keys in the list of held records.
fn listed(browser: &Browser) -> Vec<String> {
    let script =
        "return [...document.querySelectorAll('#held td:nth-child(2) code')].map((key) => key.textContent)";
    serde_json::from_value(browser.run(script)).unwrap()
}

/// The selector of the row that has this key.
#[track_caller]
fn row_of(browser: &Browser, key: &str) -> String {
    keylane_harness::until(&format!("key {key} is listed"), || {
        listed(browser).iter().any(|shown| shown == key)
    });
    format!("#held tr:nth-child({})", 1 + listed(browser).iter().position(|shown| shown == key).unwrap())
}

/// Clicks a button once it is enabled.
#[track_caller]
fn click(browser: &Browser, selector: &str) {
    let is_enabled = format!(
        "const button = document.querySelector({selector:?});
         button?.scrollIntoView({{ block: 'center' }});
         return button !== null && button.ariaDisabled !== 'true'"
    );
    keylane_harness::until(&format!("{selector} is enabled"), || browser.run(&is_enabled) == true);
    browser.click(selector);
}

/// Waits for a result, and checks that it is inside the window.
#[track_caller]
fn await_result(browser: &Browser, text: &str) {
    browser.await_text("#result", text);
    let is_in_view = "const box = document.getElementById('result').getBoundingClientRect();
                      return box.top >= 0 && box.bottom <= innerHeight && box.left >= 0 && box.right <= innerWidth";
    assert_eq!(browser.run(is_in_view), true);
}

/// Accepts the page's question, which must have all the `facts`.
#[track_caller]
fn confirm(browser: &Browser, facts: &[&str]) {
    let question = browser.question();
    assert!(facts.iter().all(|fact| question.contains(fact)), "{question}");
    browser.confirm();
}
