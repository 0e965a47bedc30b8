//! What a run does with a plugin's report of a refused fence.

use super::{Target, fenced};
use crate::record;

#[test]
fn a_refused_record_is_sent_again_above_the_targets_fence() {
    let target = Target::new();
    let (_database, pipeline) = fenced(&target.endpoint.url);
    let ahead = target.run_ahead("2");
    assert_eq!(pipeline.feed(&[record(1, 1), record(2, 1), record(3, 1)]), "3 applied");
    assert!(target.fence_of("2") > ahead);
    let statuses = |key: &str| {
        let calls = target.endpoint.calls().into_iter().filter(|call| call.key == key);
        calls.filter_map(|call| call.status).collect::<Vec<_>>()
    };
    assert_eq!([statuses("1"), statuses("2"), statuses("3")], [vec![200], vec![412, 200], vec![200]]);
}

#[test]
fn a_refusal_that_cannot_be_true_stops_the_pipeline_and_the_record_only_waits() {
    let target = Target::new();
    target.run_ahead("1");
    for (flaw, message) in [
        ("refuses with its own", "may refuse only a fence that is lower than its own"),
        ("refuses a stranger", "for record 4294967295 in a batch of 1"),
        ("undeclared", "only the `write` of a fenced plugin has fences"),
    ] {
        let (_database, pipeline) = fenced(&target.endpoint.url);
        let pipeline = pipeline.config("flaw", flaw);
        pipeline.start_on(&[record(1, 1)]).wait().expect(1, message);
        let held = pipeline.held();
        assert!(held.iter().all(|row| row.starts_with("waiting ")), "{held:?}");
    }
}

#[test]
fn only_an_external_plugin_in_latest_can_be_fenced() {
    let target = Target::new();
    let (_database, pipeline) = fenced(&target.endpoint.url);
    let run = pipeline.config("mode", "every").start_on(&[record(1, 1)]);
    run.wait().expect(2, "only an external plugin in mode `latest` can be fenced");
}
