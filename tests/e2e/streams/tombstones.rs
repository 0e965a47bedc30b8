//! A record that is held as `invalid`, and retried after its key was deleted.

use keylane_harness::Event;
use serde_json::json;

use super::Stream;

/// An event in which the format `json` finds no version.
fn wrapped(id: u32, v: u32) -> Event {
    Event::new(json!({ "schema": null, "payload": { "id": id, "v": v } })).key(json!({ "id": id }))
}

fn plain(id: u32, v: u32) -> Event {
    Event::new(json!({ "id": id, "v": v })).key(json!({ "id": id }))
}

fn tombstone(id: u32) -> Event {
    Event::tombstone(json!({ "id": id }))
}

#[test]
fn a_retry_does_not_bring_back_a_row_that_a_later_tombstone_deleted() {
    let stream = Stream::new("json", "value.v");
    let never_applied = [wrapped(1, 2), tombstone(1)];
    let applied_before = [plain(2, 1), wrapped(2, 2), tombstone(2)];
    let between_two = [tombstone(3), wrapped(3, 2), tombstone(3)];
    let after_it = [plain(4, 1), tombstone(4), wrapped(4, 2)];
    let deleted_at_a_version = [wrapped(5, 9), Event::tombstone(json!({ "id": 5, "v": 3 }))];
    stream.apply(
        [&never_applied[..], &applied_before, &between_two, &after_it, &deleted_at_a_version].concat(),
    );
    assert_eq!(stream.pipeline.held().len(), 5);

    let stream = stream.set("source/format", "connect-json");
    stream.pipeline.command("held retry {} --all").expect(0, "");
    assert_eq!(stream.pipeline.catch_up(), "1 applied, 3 stale, 1 held");
    stream.expect_rows("id, v", &["4|2"]);
    stream.pipeline.expect_held(&[("conflict 5", "deleted while it was held")]);

    // The tombstones now count as deletes at those versions.
    assert_eq!(stream.apply([plain(1, 2), plain(2, 2), plain(3, 3)]), "1 applied, 2 stale");
    stream.expect_a_replay_to_change_nothing();
}
