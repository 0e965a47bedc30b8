//! The faults that are injected into the instances and their services.

use std::sync::Mutex;

use fastrand::Rng;
use keylane_harness::{Cluster, Cut, Proxy, Server};

use crate::instances::Instances;
use crate::load::Load;
use crate::workload::Workload;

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
    instances: Instances,
}

impl<'a, 'b> Fleet<'a, 'b> {
    pub fn start(
        workloads: &'a [Workload],
        cluster: &'a Cluster,
        proxy: &'a Proxy,
        load: &'a Mutex<Load<'b>>,
        random: Rng,
    ) -> Self {
        let instances = Instances::start(workloads.iter().map(|workload| &workload.pipeline), random);
        Self { workloads, cluster, proxy, load, instances }
    }

    pub fn inject(&mut self, fault: Fault) {
        match fault {
            Fault::Kill => self.instances.kill_one(),
            Fault::Freeze => self.instances.freeze_one(|| await_recovery(self.workloads, self.load)),
            Fault::KillBroker => self.cluster.kill_and_restart("kafka"),
            Fault::KillDatabase => self.cluster.kill_and_restart(&Server::usual().name()),
            Fault::Cut(cut) => self.proxy.cut(cut, CUT_COMMITS, || {}),
            Fault::AddPartition => self.load.lock().unwrap().add_a_partition(),
        }
    }

    pub fn await_recovery(&self) {
        await_recovery(self.workloads, self.load);
    }

    pub fn stop(self) {
        self.instances.stop();
    }
}

/// Waits until each partition is committed past everything that has been sent so far.
fn await_recovery(workloads: &[Workload], load: &Mutex<Load<'_>>) {
    let ends: Vec<_> = load.lock().unwrap().sent().map(|sent| sent.ends()).collect();
    workloads.iter().zip(ends).for_each(|(workload, ends)| workload.topic.await_committed_past(&ends));
}
