//! The page on a phone, by keyboard, and its contrast.

use keylane_harness::{Browser, Event, Server, Topic};
use serde_json::json;

use super::{await_result, confirm, open};
use crate::table;

/// Checks the page as it is now, in both colour schemes, on a desktop and on a phone.
#[track_caller]
fn assert_readable(browser: &Browser) {
    for (width, scheme) in [(1_280, "light"), (1_280, "dark"), (360, "dark"), (360, "light")] {
        browser.emulate(width, scheme);
        let found = browser.run(include_str!("readability.js"));
        assert_eq!(found["problems"], json!([]), "{width} px, {scheme}");
        assert!(found["texts"].as_u64().unwrap() > 40, "{found}");
    }
}

#[test]
fn the_page_works_by_keyboard_alone_at_a_phones_width_with_aa_contrast() {
    let topic = Topic::new(1);
    let (database, pipeline) = table(Server::usual(), "id VARCHAR(400) PRIMARY KEY, v BIGINT, x VARCHAR(5)");
    let pipeline = pipeline.reading(&topic).config("mode", "sequence");
    let long = "w".repeat(300);
    let value = |id: &str, v: u64, x: &str| Event::new(json!({ "id": id, "v": v, "x": x }));
    topic.send([value(&long, 1, &long), value(&long, 2, ""), value("gap", 2, ""), Event::new("{")]);
    let (_served, browser) = open(&[&pipeline]);
    browser.await_text("#showing", "of 4 records");
    browser.emulate(360, "light");

    browser.tab_to("#pause");
    browser.press("\n");
    browser.await_text("#state", "paused");
    assert_readable(&browser);
    browser.press("\n");
    browser.await_text("#state", "running");

    browser.tab_to("#key");
    browser.press("gap\n");
    browser.await_text("#explanation", "`early`");
    browser.tab_to("#key-actions [data-action=gap]");
    browser.press("\n");
    confirm(&browser, &["without the missing versions", "Key: gap"]);
    await_result(&browser, "Gap skipped: 1 record");
    browser.await_text("#held .resolved", "no longer held");
    assert_eq!(database.rows("SELECT id FROM t"), ["gap"]);
    assert_readable(&browser);

    browser.tab_to("#causes section:has(.failed) button");
    browser.press("\n");
    browser.await_text("#showing", "1–1 of 1 record");
    browser.tab_to("#held [data-action=view]");
    browser.press("\n");
    browser.await_text("#message-value", &long);
    assert_readable(&browser);
    browser.press("\n");
    assert_eq!(browser.run("return document.activeElement.dataset.action"), "view");
    browser.press("\t\n");
    browser.await_text("#held tr", "held again as failed");
    assert_readable(&browser);
}
