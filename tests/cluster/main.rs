//! Failures of a cluster of three brokers, with the three group protocols side by side.
//!
//! This is one test, because brokers are slow to start and each step needs the state that the previous step
//! left.

mod brokers;
mod stream;

use std::time::{Duration, Instant};

use keylane_harness::{AdminInstance, Event, Process, Topic, until};

use crate::brokers::Brokers;
use crate::stream::{Protocol, Sink, Stream};

const PARTITIONS: &[i32] = &[0, 1, 2];

#[test]
fn nothing_is_lost_or_stuck_through_failovers_and_recreated_topics() {
    let started = Instant::now();
    let step = |name: &str| println!("{:>4} s: {name}", started.elapsed().as_secs());
    let brokers = Brokers::start();
    let mut replicated = Replicated::new(&brokers);
    let mut unreplicated = Unreplicated::new(&brokers);
    let mut diverging = Diverging::new(&brokers);
    let dead_letters = DeadLetters::new(&brokers);

    step("instances start while a leader is dead");
    brokers.kill(3);
    replicated.start();
    unreplicated.start();
    replicated.await_all();
    step("a partition has no leader");
    unreplicated.reads_the_partition_that_has_a_leader();
    diverging.read_what_only_the_leader_has();

    step("a leader and a coordinator die under load");
    replicated.under_load(|| {
        brokers.kill(2);
        brokers.restart(3);
        step("the other broker is back");
    });
    step("the partition has a leader again, and static members are killed");
    unreplicated.reads_the_rest();
    unreplicated.continues_after_sigkill();
    step("the election was unclean");
    diverging.stops_until_it_is_rewound();

    step("the topic is re-created");
    replicated.reads_a_recreated_topic();
    step("the dead-letter topic is re-created");
    dead_letters.follows_a_recreated_topic();
    step("the new topic's leader dies");
    replicated.under_load(|| brokers.kill(3));
    replicated.stop();
    step("done");
}

/// A topic that is on all the brokers, with two instances of a pipeline for each protocol.
struct Replicated {
    stream: Stream,
    sinks: [Sink; 3],
    instances: Vec<AdminInstance>,
}

impl Replicated {
    fn new(brokers: &Brokers) -> Self {
        let mut stream = Stream::new(brokers, &[&[3, 2, 1], &[2, 3, 1], &[1, 2, 3]], &[]);
        stream.send(PARTITIONS, 20);
        let sinks = Protocol::ALL.map(|protocol| stream.sink(protocol));
        // Kafka creates its offsets topic when the first group appears, and only while enough brokers are up
        // for its replicas.
        assert_eq!(sinks[0].committed(&stream), [0; 3]);
        Self { stream, sinks, instances: Vec::new() }
    }

    fn start(&mut self) {
        let twice = self.sinks.iter().chain(&self.sinks);
        self.instances = twice.map(|sink| AdminInstance::start(&sink.pipeline)).collect();
    }

    fn await_all(&self) {
        for sink in &self.sinks {
            sink.await_all(&self.stream);
            sink.await_committed(&self.stream);
        }
    }

    /// Sends records before, during and after the `fault`.
    fn under_load(&mut self, fault: impl FnOnce() + Send) {
        let stream = &mut self.stream;
        stream.send(PARTITIONS, 5);
        std::thread::scope(|scope| {
            let fault = scope.spawn(fault);
            let mut rounds_after = 0;
            until("the load has outlasted the fault", || {
                stream.send(PARTITIONS, 5);
                std::thread::sleep(Duration::from_millis(50));
                rounds_after += usize::from(fault.is_finished());
                rounds_after == 10
            });
        });
        self.await_all();
    }

    /// The old topic's leader epochs are now higher than the new topic's, and its leader is broker 1, not 3.
    /// The topic is re-created twice: while the instances are paused, and while they run.
    fn reads_a_recreated_topic(&mut self) {
        self.stream.await_in_sync(&[1, 3]);
        let longer = self.stream.topic.ends().into_iter().max().unwrap() + 5;
        self.instances.iter().for_each(|instance| drop(instance.ask("PUT /connectors/{}/pause")));
        self.stream.topic.recreate_on(&[&[3, 1], &[3, 1], &[1, 3]]);
        self.stream.send(PARTITIONS, longer as u64);
        self.instances.iter().for_each(|instance| drop(instance.ask("PUT /connectors/{}/resume")));
        self.await_all();

        self.stream.topic.recreate_on(&[&[3, 1], &[1, 3], &[3, 1]]);
        self.stream.send(PARTITIONS, 3);
        self.await_all();
    }

    fn stop(self) {
        self.instances.iter().for_each(|instance| instance.process.signal("TERM"));
        for instance in self.instances {
            let log = instance.process.wait().expect(0, "").stderr;
            assert!(!log.contains("ERROR"), "{log}");
        }
    }
}

/// A topic whose second partition is only on broker 3, with a static member for each protocol.
struct Unreplicated {
    stream: Stream,
    sinks: [Sink; 3],
    instances: Vec<AdminInstance>,
}

impl Unreplicated {
    fn new(brokers: &Brokers) -> Self {
        let mut stream = Stream::new(brokers, &[&[1], &[3]], &[]);
        stream.send(&[0, 1], 10);
        let sinks = Protocol::ALL.map(|protocol| stream.sink(protocol).with("group.instance.id", "only"));
        Self { stream, sinks, instances: Vec::new() }
    }

    fn start(&mut self) {
        self.instances = self.sinks.iter().map(|sink| AdminInstance::start(&sink.pipeline)).collect();
    }

    fn reads_the_partition_that_has_a_leader(&mut self) {
        for instance in &self.instances {
            instance.await_waiting(&format!("Kafka has no leader for {}/1", self.stream.topic.name));
        }
        self.stream.send(&[0], 5);
        for sink in &self.sinks {
            sink.await_rows(15);
            until("that partition is committed", || sink.committed(&self.stream) == [15, 0]);
        }
    }

    fn reads_the_rest(&self) {
        self.sinks.iter().for_each(|sink| sink.await_all(&self.stream));
        self.instances.iter().for_each(AdminInstance::await_ready);
    }

    fn continues_after_sigkill(mut self) {
        self.stream.send(&[0, 1], 1);
        self.sinks.iter().for_each(|sink| sink.await_all(&self.stream));
        // Only with `group.protocol: consumer` is a new member refused while the group still has its
        // predecessor.
        let mut successor = AdminInstance::start(&self.sinks[2].pipeline);
        successor.await_waiting("the group still has a member with this `group.instance.id`");
        self.instances.clear();
        let _others = [&self.sinks[0], &self.sinks[1]].map(|sink| sink.pipeline.start());
        self.stream.send(&[0, 1], 5);
        self.sinks.iter().for_each(|sink| sink.await_all(&self.stream));
        successor.process.await_log("partitions assigned");
        successor.await_ready();
    }
}

/// A topic whose leader, broker 2, dies with records that broker 3 never got. One pipeline runs through
/// the election, and another is stopped during it.
struct Diverging {
    stream: Stream,
    running: Sink,
    stopped: Sink,
    instance: Option<Process>,
}

impl Diverging {
    fn new(brokers: &Brokers) -> Self {
        let mut stream = Stream::new(brokers, &[&[2, 3]], &[("unclean.leader.election.enable", "true")]);
        stream.send(&[0], 5);
        Self {
            running: stream.sink(Protocol::Consumer),
            stopped: stream.sink(Protocol::Eager),
            stream,
            instance: None,
        }
    }

    fn read_what_only_the_leader_has(&mut self) {
        self.stream.await_in_sync(&[2]);
        self.stream.send(&[0], 5);
        self.instance = Some(self.running.pipeline.start());
        assert_eq!(self.stopped.pipeline.catch_up(), "10 applied");
        self.running.await_committed(&self.stream);
    }

    /// The log grows past the committed offset again, so only the leader epoch shows that the log has
    /// diverged.
    fn stops_until_it_is_rewound(mut self) {
        let truncated = format!("the log of {}/0 was truncated", self.stream.topic.name);
        self.stream.await_in_sync(&[3]);
        self.instance.take().unwrap().wait().expect(1, &truncated);
        self.stream.topic.replace_producer();
        self.stream.send(&[0], 8);
        assert_eq!(self.stream.topic.ends(), [13]);
        for sink in [&self.running, &self.stopped] {
            sink.pipeline.command("run {}").expect(1, &truncated).expect(1, "reset the group's offsets");
            assert_eq!(sink.rows(), 10);
            sink.rewind(&self.stream);
            assert_eq!(sink.pipeline.catch_up(), "8 applied, 5 duplicate");
            sink.await_all(&self.stream);
        }
    }
}

/// A dead-letter topic whose leader changes from broker 3 to 1. After it is re-created, broker 3 leads it
/// again.
struct DeadLetters {
    source: Stream,
    letters: Topic,
}

impl DeadLetters {
    fn new(brokers: &Brokers) -> Self {
        let letters = Topic::replicated(&brokers.addresses, &[&[3, 1]], &[]);
        Self { source: Stream::new(brokers, &[&[1]], &[]), letters }
    }

    fn follows_a_recreated_topic(mut self) {
        let mut sink = self.source.sink(Protocol::Eager);
        sink.pipeline = sink.pipeline.set("errors/dead_letter_topic", self.letters.name.as_str());
        let _instance = sink.pipeline.start();
        self.source.topic.send([Event::new("not JSON")]);
        until("the old topic has its letter", || self.letters.ends() == [1]);
        sink.await_committed(&self.source);

        self.letters.recreate_on(&[&[3, 1]]);
        self.source.topic.send([Event::new("nor this")]);
        sink.await_committed(&self.source);
        assert_eq!(self.letters.ends(), [1]);
    }
}
