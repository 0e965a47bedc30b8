//! The page's pipelines, states and controls.

use keylane_harness::{AdminInstance, Event, Proxy, Server, Topic, until};

use super::{await_result, click, listed, open, row_of, too_long};
use crate::{COLUMNS, record, table};

#[test]
fn the_page_never_mixes_pipelines_and_says_when_it_is_out_of_date() {
    let topics = [Topic::new(1), Topic::new(1)];
    let (_first_database, first) = table(Server::usual(), COLUMNS);
    let (second_database, second) = table(Server::usual(), COLUMNS);
    let store = Proxy::to(&second_database.url);
    let first = first.reading(&topics[0]);
    let second = second.reading(&topics[1]).set("store/url", store.url.as_str());
    topics[0].send([Event::new(too_long(1))]);
    topics[1].send([Event::new(too_long(2))]);
    let (served, browser) = open(&[&first, &second]);
    let link = |name: &str| format!("#pipelines [href='#{name}']");
    row_of(&browser, "1");
    topics[1].await_committed();

    browser.run(&format!(
        "document.querySelector({:?}).click(); document.getElementById('pause').click()",
        link(second.name())
    ));
    await_result(&browser, &format!("Paused {} on this instance", second.name()));
    browser.await_text(&link(second.name()), "paused");
    browser.await_text(&link(first.name()), "running");

    browser.click(&link(first.name()));
    row_of(&browser, "1");
    store.go_down();
    browser.click(&link(second.name()));
    browser.await_text("#showing", "can’t be listed");
    assert_eq!(listed(&browser), [""; 0]);
    assert_eq!(browser.run("return document.getElementById('causes').innerText"), "");
    store.come_up();
    let row = row_of(&browser, "2");
    store.go_down();
    browser.await_text("#showing", "out of date");
    click(&browser, &format!("{row} [data-action=retry]"));
    await_result(&browser, &format!("{}, key 2", second.name()));
    store.come_up();

    browser.click(&link(first.name()));
    browser.await_text("#state", "running");
    served.process.signal("STOP");
    browser.await_text("#state", "unreachable");
    browser.await_text("#notices", "out of date");
    served.process.signal("CONT");
    browser.await_text("#state", "running");
}

#[test]
fn restart_takes_up_a_corrected_source_and_pause_reaches_the_whole_fleet() {
    let topic = Topic::new(2);
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let pipeline = pipeline.reading(&topic).set("source/topics", [format!("{}-typo", topic.name)]);
    topic.send([Event::new(record(1, 1))]);
    let (_served, browser) = open(&[&pipeline]);
    browser.await_text("#notices", "-typo");

    let pipeline = pipeline.reading(&topic).set("limits/bufer", 5);
    browser.await_text("#notices", "bufer");
    click(&browser, "#restart");
    await_result(&browser, "the new ones were refused");
    let pipeline = pipeline.set("limits", serde_json::Value::Null);
    browser.await_text("#notices", "`source` has changed");
    click(&browser, "#restart");
    await_result(&browser, &format!("Restarted {}", pipeline.name()));
    topic.await_committed();
    browser.await_text("#notices", "Running. Nothing is held.");
    assert_eq!(database.number("SELECT COUNT(*) FROM t"), 1);

    let other = AdminInstance::start(&pipeline);
    other.await_state("RUNNING");
    click(&browser, "#pause-all");
    await_result(&browser, "on all instances");
    browser.await_text("#notices", "Paused on all instances");
    until("the other instance is paused", || other.metric("pipeline_state", "paused") == Some(1.0));
    topic.send((0..2).map(|partition| Event::new(record(partition + 2, 1)).on(partition)));
    until("the lag is that of the new source", || browser.run("return lag.innerText") == "2");
    assert_eq!(database.number("SELECT COUNT(*) FROM t"), 1);
    click(&browser, "#pause");
    await_result(&browser, "Resumed");
    topic.await_committed();
    assert_eq!(database.number("SELECT COUNT(*) FROM t"), 3);
}
