//! A group's offsets are valid only with the store that has their records' outcomes.

use keylane_harness::{Database, Event, Pipeline, Server, Topic, on_servers};

use crate::{COLUMNS, record, table};

const EPOCH_ERROR: &str = "committed under an epoch that this store doesn't have";

/// A new, empty store. Every store for `topic` has the same pipeline name and group.
fn empty_store(server: Server, topic: &Topic) -> (Database, Pipeline) {
    let (database, pipeline) = table(server, COLUMNS);
    (database, pipeline.reading(topic).set("name", "orders"))
}

fn another_stores_offsets_are_refused_until_a_guard_reset(server: Server) {
    let topic = Topic::new(2);
    let [(_old, first), (new, second), (_third, third)] = [(); 3].map(|()| empty_store(server, &topic));
    topic.send([Event::new(record(1, 1)), Event::new(record(2, 1)).on(1)]);
    assert_eq!(first.catch_up(), "2 applied");

    topic.send([Event::new(record(3, 1))]);
    second.command("validate {}").expect(2, EPOCH_ERROR);
    second.command("run {}").expect(2, EPOCH_ERROR).expect(2, "keylane guard reset");
    assert_eq!(topic.committed(), [1, 1]);

    second.command("guard reset {} --yes").expect(0, "");
    second.command("validate {}").expect(0, "");
    assert_eq!(second.catch_up(), "1 applied");
    assert_eq!(second.catch_up(), "");
    assert_eq!(new.rows("SELECT id FROM t"), ["3"]);
    first.command("run {}").expect(2, EPOCH_ERROR);

    // A reset allows the other store's offsets only once.
    third.command("guard reset {} --yes").expect(0, "");
    assert_eq!(third.catch_up(), "");
    second.command("run {}").expect(2, EPOCH_ERROR);
}

on_servers!(all: another_stores_offsets_are_refused_until_a_guard_reset);

#[test]
fn a_new_store_is_filled_once_the_group_is_rewound() {
    let topic = Topic::new(1);
    let [(_old, first), (_new, second)] = [(); 2].map(|()| empty_store(Server::usual(), &topic));
    topic.send([Event::new(record(1, 1))]);
    assert_eq!(first.catch_up(), "1 applied");
    topic.rewind();
    assert_eq!(second.catch_up(), "1 applied");
}

/// The owner commits as soon as it has the partition. An instance that started after that would be refused at once.
#[test]
fn an_instance_with_a_store_of_its_own_stops_before_it_takes_over() {
    let [(database, owner), (_other, standby)] = [(); 2].map(|()| table(Server::Sqlite, COLUMNS));
    let name = database.name.as_str();
    // The group gives the partition to the member whose client id sorts first.
    let [owner, standby] = [(owner, "a"), (standby, "b")].map(|(pipeline, id)| {
        (pipeline.set("name", name).set("source/topics", [name]).set("source/kafka/client.id", id))
            .set("source/kafka/topic.metadata.refresh.interval.ms", 500)
    });
    let mut standby = standby.start();
    standby.await_log("started on");
    standby.signal("STOP");

    let topic = Topic::named(name.to_owned(), 1, &[]);
    let owner = owner.start();
    topic.send([Event::new(record(1, 1))]);
    topic.await_committed();
    standby.signal("CONT");
    standby.await_log("partitions assigned");
    assert_eq!(standby.partitions(), 0);
    owner.terminate().expect(0, "");
    standby.wait().expect(1, EPOCH_ERROR);
}
