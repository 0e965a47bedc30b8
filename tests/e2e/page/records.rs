//! Held records on the page.

use keylane_harness::{Event, Server, Topic, until};
use serde_json::json;

use super::{await_result, click, confirm, listed, open, row_of, too_long};
use crate::{COLUMNS, record, table};

#[test]
fn rows_and_focus_stay_still_and_a_skip_names_its_record() {
    let topic = Topic::new(1);
    let (_database, pipeline) = table(Server::usual(), COLUMNS);
    let pipeline = pipeline.reading(&topic);
    topic.send([too_long(1), too_long(2), json!({ "id": 3 })].map(Event::new));
    let (_served, browser) = open(&[&pipeline]);
    browser.await_text("#showing", "1–3 of 3 records");
    let (first, third) = (row_of(&browser, "1"), row_of(&browser, "3"));
    browser.tab_to(&format!("{third} [data-action=skip]"));
    let place = "const { x, y } = document.activeElement.getBoundingClientRect();
                 return [document.activeElement.closest('tr').dataset.row, x, y + scrollY]";
    let before = browser.run(place);

    // One record goes, one that sorts before the third comes, and a long notice appears above the list.
    pipeline.command("held skip {} --key 1").expect(0, "");
    topic.send([Event::new(too_long(4))]);
    let settings = std::fs::read_to_string(&pipeline.file).unwrap();
    std::fs::write(&pipeline.file, settings.replacen('{', r#"{"a": 1, "b": 2, "c": 3, "d": 4,"#, 1)).unwrap();
    browser.await_text(&first, "no longer held");
    browser.await_text("#notices", "The last reload was refused");
    row_of(&browser, "4");
    assert_eq!(browser.run(place), before);
    std::fs::write(&pipeline.file, settings).unwrap();

    browser.press("\n");
    browser.decline();
    assert_eq!(pipeline.held().len(), 3);
    browser.press("\n");
    confirm(&browser, &["permanently", pipeline.name(), "Key: 3", &format!("{}/0 offset 2", topic.name)]);
    browser.await_text(&third, "Skipped");
    await_result(&browser, "Skipped: key 3");
    assert_eq!(browser.run(place), before);
    pipeline.expect_held(&[("failed 2", "too long"), ("failed 4", "too long")]);

    let second = row_of(&browser, "2");
    click(&browser, &format!("{second} [data-action=retry]"));
    browser.await_text(&second, "held again as failed");
    click(&browser, "#refresh");
    until("the resolved rows are gone", || listed(&browser).len() == 2);
}

#[test]
fn two_thousand_records_are_counted_filtered_paged_shown_and_resolved_in_bulk() {
    let topic = Topic::new(1);
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let pipeline = pipeline.reading(&topic);
    let large = json!({ "id": 0, "padding": "p".repeat(5_000), "tail": "the end" });
    let value = |id: u64| match id % 21 {
        _ if id == 0 => large.clone(),
        0 => json!({ "id": id }),
        1 => record(id, 1),
        _ => too_long(id),
    };
    topic.send((0..2_100).map(value).map(Event::new));
    let (_served, browser) = open(&[&pipeline]);
    browser.await_text("#showing", "of 2,000 records");
    click(&browser, "#refresh");
    browser.await_text("#showing", "1–50 of 2,000 records");
    browser.await_text("#causes .pattern", "… is too long for the column\n1,900");
    let first_page = listed(&browser);
    click(&browser, "#next");
    browser.await_text("#showing", "51–100 of 2,000");
    assert!(listed(&browser).iter().all(|key| !first_page.contains(key)));
    click(&browser, "#previous");
    until("the first page is back", || listed(&browser) == first_page);

    browser.type_into("#filter [name=since]", "yesterday\n");
    browser.await_text("#showing", "such as 90m");
    click(&browser, "#filter [type=reset]");
    browser.type_into("#filter [name=error]", "value 2099 is\n");
    until("one record matches", || listed(&browser) == ["2099"]);

    browser.type_into("#key", "0\n");
    browser.await_text("#explanation", "has been held as `invalid`");
    click(&browser, "#key-records");
    click(&browser, &format!("{} [data-action=view]", row_of(&browser, "0")));
    browser.await_text("#message-value", &large.to_string());
    browser.click("#message-close");
    click(&browser, "#key-actions [data-action=skip]");
    confirm(&browser, &["Drop 1 record permanently", pipeline.name(), "Key: 0", "offset 0"]);
    browser.await_text("#explanation", "has skipped 1");

    click(&browser, "#filter [type=reset]");
    click(&browser, "#causes section:has(.invalid) .pattern");
    browser.await_text("#showing", "1–50 of 99 records");
    click(&browser, "#bulk [data-action=skip]");
    browser.question();
    // A record that is held while the question is open was not counted, so it is not skipped.
    topic.send([Event::new(json!({ "id": 9_999 }))]);
    topic.await_committed();
    confirm(&browser, &["Drop 99 records permanently", pipeline.name(), "Reason: invalid"]);
    await_result(&browser, "Skipped: 99 records");

    database.run("ALTER TABLE t MODIFY x TEXT");
    click(&browser, "#causes section:has(.failed) button");
    click(&browser, "#bulk [data-action=retry]");
    confirm(&browser, &["Retry 1,900 records"]);
    await_result(&browser, "Retry requested: 1,900 records");
    until("they are applied", || database.number("SELECT COUNT(*) FROM t") == 2_000);
    pipeline.expect_held(&[("invalid 9999", "no version")]);
}
