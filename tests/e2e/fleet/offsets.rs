//! `offsets show` and `offsets reset`.

use keylane_harness::{AdminInstance, Event, Server, Topic, on_servers, until};
use serde_json::json;

use super::{await_instances, offsets, result, rows, send, start_two};
use crate::{COLUMNS, record, table};

fn a_reset_moves_two_live_instances_forward_and_back(server: Server) {
    let (database, pipeline) = table(server, COLUMNS);
    let topic = Topic::new(2);
    let pipeline = pipeline.reading(&topic);
    let instances = start_two(&pipeline);
    send(&topic, 0..10);
    topic.await_committed();
    let advice = format!("keylane pause {}", pipeline.file.display());
    pipeline.command("offsets reset {} --to latest --yes").expect(2, &advice);

    pipeline.command("pause {}").expect(0, "");
    send(&topic, 10..30);
    pipeline.spawn("offsets reset {} --to latest", "no\n").wait().expect(2, "skips up to 20 records");
    assert_eq!(offsets(&pipeline), [5, 5]);
    assert_eq!(result(&pipeline, "offsets reset {} --to latest --yes")["skipped"], 20);
    assert_eq!(offsets(&pipeline), [15, 15]);
    pipeline.command("resume {}").expect(0, "");
    send(&topic, 30..32);
    topic.await_committed();
    assert_eq!(rows(&database), 12);

    pipeline.command("pause {}").expect(0, "");
    assert_eq!(result(&pipeline, "offsets reset {} --to earliest --yes")["repeated"], 32);
    until("the instances commit the new offsets", || topic.committed() == [0, 0]);
    assert_eq!(rows(&database), 12);
    pipeline.command("resume {}").expect(0, "");
    topic.await_committed();
    assert_eq!(rows(&database), 32);
    let applied = instances.map(|instance| instance.terminate().json()[0]["applied"].as_u64().unwrap());
    assert_eq!(applied.iter().sum::<u64>(), 32);
}

on_servers!(all: a_reset_moves_two_live_instances_forward_and_back);

#[test]
fn an_instance_that_slept_through_a_reset_applies_no_skipped_record() {
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let topic = Topic::new(2);
    let pipeline = pipeline.reading(&topic);
    let instance = pipeline.start();
    send(&topic, 0..2);
    topic.await_committed();
    instance.signal("STOP");
    send(&topic, 2..40);
    for words in ["pause {}", "offsets reset {} --to latest --yes", "resume {}"] {
        pipeline.command(words).expect(0, "");
    }
    send(&topic, 40..42);
    instance.signal("CONT");
    topic.await_committed();
    assert_eq!(database.rows("SELECT id FROM t ORDER BY id"), ["0", "1", "40", "41"]);
}

#[test]
fn a_reset_with_no_instance_outlasts_a_late_commit_but_not_a_later_reset_with_kafkas_tools() {
    const MARCH_1: i64 = 1_772_323_200_000;
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic);
    topic.send((0..6).map(|key| Event::new(record(key, 1)).at(MARCH_1 + key - 2)));
    let reset = |to: &str| {
        for words in ["pause {}", &format!("offsets reset {{}} --to {to} --yes"), "resume {}"] {
            pipeline.command(words).expect(0, "");
        }
    };

    // Another consumer has committed, and the pipeline has never run.
    topic.reset_to(5, "");
    reset("2026-03-01");
    assert_eq!(topic.committed(), [2]);
    assert_eq!(pipeline.catch_up(), "4 applied");

    let old_owners_metadata = topic.commit_metadata();
    reset("earliest");
    topic.reset_to(6, &old_owners_metadata);
    assert_eq!(offsets(&pipeline), [0]);
    assert_eq!(pipeline.catch_up(), "2 applied, 4 duplicate");
    assert_eq!(rows(&database), 6);

    topic.reset_to(5, "");
    assert_eq!(pipeline.catch_up(), "1 duplicate");

    // A new store has had no reset, while the commits have the numbers of the old store.
    let (new_database, moved) = table(Server::usual(), COLUMNS);
    let moved = moved.reading(&topic);
    let old_owners_metadata = topic.commit_metadata();
    moved.command("run {}").expect(2, "`keylane offsets reset --to earliest`");
    for words in ["pause {}", "offsets reset {} --to earliest --yes", "resume {}"] {
        moved.command(words).expect(0, "");
    }
    topic.reset_to(6, &old_owners_metadata);
    assert_eq!(moved.catch_up(), "6 applied");
    assert_eq!(rows(&new_database), 6);
}

#[test]
fn a_reset_starts_an_instance_that_failed_because_records_were_deleted() {
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let topic = Topic::new(2);
    let pipeline = pipeline.reading(&topic);
    send(&topic, 0..2);
    assert_eq!(pipeline.catch_up(), "2 applied");
    send(&topic, 2..10);
    topic.delete_before(3);
    let _instance = AdminInstance::start(&pipeline);
    await_instances(&pipeline, &["failed"]);
    let status = result(&pipeline, "status {}");
    assert_eq!(status["state"], json!("failed"));
    assert!(
        status["instances"][0]["cause"].as_str().unwrap().contains("`keylane offsets reset --to earliest`")
    );

    for words in ["pause {}", "offsets reset {} --to earliest --yes", "resume {}"] {
        pipeline.command(words).expect(0, "");
    }
    topic.await_committed();
    assert_eq!(rows(&database), 6);
}
