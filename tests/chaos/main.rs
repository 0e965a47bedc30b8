//! Real faults on three instances under load, with an unguarded consumer beside them as the control.
//! docs/internals/proof.md has the method.

mod control;
mod faults;
mod instances;
mod load;
mod targets;
mod workload;

use std::path::Path;
use std::sync::Mutex;
use std::time::Instant;

use keylane_checker::{Fault as ViolationKind, History, Violation};
use keylane_harness::{Cluster, Database, Proxy, Server, until};

use crate::control::Control;
use crate::faults::{Fault, Fleet};
use crate::load::Load;
use crate::workload::{Kind, Workload};

const BINARY: &str = env!("CARGO_BIN_EXE_keylane");

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(format!("KEYLANE_CHAOS_{name}")).map_or(default, |number| number.parse().unwrap())
}

#[test]
fn the_promises_hold_through_real_faults_and_the_control_breaks_them() {
    let records = setting("RECORDS", 20_000);
    let faults = setting("FAULTS", Fault::ALL.len() as u64);
    let mut random = fastrand::Rng::with_seed(setting("SEED", 1));
    let started = Instant::now();
    let folder = Path::new(concat!(env!("CARGO_TARGET_TMPDIR"), "/chaos"));
    let cluster = Cluster::start(folder, 19_200, &["kafka", &Server::usual().name()], &[]);
    cluster.replace_the_shared_services();
    let database = Database::new(Server::usual());
    let proxy = Proxy::to(&database.url);
    let workloads = Kind::ALL.map(|kind| Workload::new(kind, &database, &proxy));
    let load = Mutex::new(Load::new(&workloads, setting("RATE", 400), random.fork()));
    let mut fleet = Fleet::start(&workloads, &cluster, &proxy, &load, random.fork());
    let control = Control::start(&workloads[0], &database);

    load::run_during(&load, || {
        fleet.await_recovery();
        for (number, fault) in (1..=faults).zip(Fault::shuffled(&mut random)) {
            let sent = load.lock().unwrap().records();
            println!("{:>4} s, {sent:>7} records: fault {number}, {fault:?}", started.elapsed().as_secs());
            fleet.inject(fault);
            // One time in three, the next fault is injected while the instances are still recovering.
            if random.u8(..3) > 0 {
                fleet.await_recovery();
            }
        }
        while load.lock().unwrap().records() < records {
            fleet.await_recovery();
        }
    });
    workloads.iter().for_each(|workload| workload.topic.await_committed());
    let queued = "SELECT COUNT(*) FROM keylane_held WHERE reason IN ('early', 'waiting')";
    until("no key is stuck", || database.number(queued) == 0);
    fleet.stop();

    let load = load.into_inner().unwrap();
    println!("{} records and {faults} faults in {} s", load.records(), started.elapsed().as_secs());
    let mut violations = Vec::new();
    for (workload, sent) in workloads.iter().zip(load.sent()) {
        let history = workload.history(&database, sent);
        workload.replay();
        let found = [history.check(), history.check_replay(&workload.history(&database, sent))].concat();
        report(workload.kind.name(), &history, &found);
        violations.extend(found.iter().take(10).map(|violation| format!("{:?}: {violation}", workload.kind)));
    }
    let sent = load.sent().next().unwrap();
    let unguarded = control.history(&database, sent);
    let caught = unguarded.check();
    report("the control", &unguarded, &caught);
    let own = caught.iter().filter(|found| is_backward(found) && !sent.disordered.contains(&found.event));
    println!(
        "{} of the control's backward writes were of events that were sent once and on time",
        own.count()
    );

    assert!(violations.is_empty(), "{violations:#?}");
    assert!(
        caught.iter().any(is_backward) && caught.iter().any(|found| found.fault == ViolationKind::Repeated)
    );
}

fn is_backward(violation: &Violation) -> bool {
    matches!(violation.fault, ViolationKind::Backward { .. })
}

fn report(name: &str, History { sent, effects, held, .. }: &History, violations: &[Violation]) {
    let backward = violations.iter().filter(|violation| is_backward(violation)).count();
    let repeated = violations.iter().filter(|violation| violation.fault == ViolationKind::Repeated).count();
    println!(
        "{name:<12}{:>7} sent, {:>7} effects, {:>5} held as late; {backward} backward, {repeated} repeated, {} otherwise wrong",
        sent.len(),
        effects.len(),
        held.len(),
        violations.len() - backward - repeated
    );
}
