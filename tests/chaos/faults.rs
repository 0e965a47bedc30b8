//! The instances, and the faults that are injected into them and their services.

use std::process::Command;
use std::sync::Mutex;

use fastrand::Rng;
use keylane_harness::{Cluster, Cut, Process, Proxy, Server};

use crate::BINARY;
use crate::load::Load;
use crate::workload::Workload;

const INSTANCES: usize = 3;

/// Enough that each pipeline is likely to lose some commits.
const CUT_COMMITS: usize = 20;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill,
    /// Stops an instance until the others have taken over its partitions and keys. It then continues as a
    /// zombie.
    Freeze,
    KillBroker,
    KillDatabase,
    Cut(Cut),
    AddPartition,
}

impl Fault {
    pub const ALL: [Self; 7] = [
        Self::Kill,
        Self::Freeze,
        Self::KillBroker,
        Self::KillDatabase,
        Self::Cut(Cut::BeforeCommit),
        Self::Cut(Cut::AfterCommit),
        Self::AddPartition,
    ];

    /// An endless series of rounds, each with every fault in random order.
    pub fn shuffled(random: &mut Rng) -> impl Iterator<Item = Self> + use<> {
        let mut random = random.fork();
        std::iter::repeat(Self::ALL).flat_map(move |mut round| {
            random.shuffle(&mut round);
            round
        })
    }
}

pub struct Fleet<'a, 'b> {
    workloads: &'a [Workload],
    cluster: &'a Cluster,
    proxy: &'a Proxy,
    load: &'a Mutex<Load<'b>>,
    instances: Vec<Process>,
    random: Rng,
}

impl<'a, 'b> Fleet<'a, 'b> {
    pub fn start(
        workloads: &'a [Workload],
        cluster: &'a Cluster,
        proxy: &'a Proxy,
        load: &'a Mutex<Load<'b>>,
        random: Rng,
    ) -> Self {
        let mut instances: Vec<Process> = (0..INSTANCES).map(|_| instance(workloads)).collect();
        instances.iter_mut().for_each(|instance| instance.await_log("partitions assigned"));
        Self { workloads, cluster, proxy, load, instances, random }
    }

    pub fn inject(&mut self, fault: Fault) {
        let victim = self.random.usize(..INSTANCES);
        match fault {
            Fault::Kill => {
                self.instances[victim].signal("KILL");
                let killed = std::mem::replace(&mut self.instances[victim], instance(self.workloads)).wait();
                assert!(killed.code.is_none() && !killed.stderr.contains("ERROR"), "{}", killed.stderr);
            }
            Fault::Freeze => {
                self.instances[victim].signal("STOP");
                self.await_recovery();
                self.instances[victim].signal("CONT");
            }
            Fault::KillBroker => self.cluster.kill_and_restart("kafka"),
            Fault::KillDatabase => self.cluster.kill_and_restart(&Server::usual().name()),
            Fault::Cut(cut) => self.proxy.cut(cut, CUT_COMMITS, || {}),
            Fault::AddPartition => self.load.lock().unwrap().add_a_partition(),
        }
    }

    /// Waits until each partition is committed past everything that has been sent so far.
    pub fn await_recovery(&self) {
        let ends: Vec<_> = self.load.lock().unwrap().sent().map(|sent| sent.ends()).collect();
        self.workloads
            .iter()
            .zip(ends)
            .for_each(|(workload, ends)| workload.topic.await_committed_past(&ends));
    }

    /// Stops the instances, and asserts that no pipeline had stopped by itself.
    pub fn stop(self) {
        for instance in self.instances {
            let log = instance.terminate().expect(0, "").stderr;
            assert!(!log.contains("ERROR"), "{log}");
        }
    }
}

fn instance(workloads: &[Workload]) -> Process {
    let files = workloads.iter().map(|workload| &workload.pipeline.file);
    let mut instance = Process::start(Command::new(BINARY).arg("run").args(files), "");
    instance.await_log("started on");
    instance
}
