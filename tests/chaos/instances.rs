//! Three instances, which each run every pipeline.

use std::path::PathBuf;
use std::process::Command;

use fastrand::Rng;
use keylane_harness::{Pipeline, Process};

use crate::BINARY;

const INSTANCES: usize = 3;

pub struct Instances {
    files: Vec<PathBuf>,
    processes: Vec<Process>,
    /// Chooses the victims.
    random: Rng,
}

impl Instances {
    pub fn start<'a>(pipelines: impl Iterator<Item = &'a Pipeline>, random: Rng) -> Self {
        let files: Vec<PathBuf> = pipelines.map(|pipeline| pipeline.file.clone()).collect();
        let mut processes: Vec<Process> = (0..INSTANCES).map(|_| start_one(&files)).collect();
        processes.iter_mut().for_each(|process| process.await_log("partitions assigned"));
        Self { files, processes, random }
    }

    /// Kills one instance, and starts another.
    pub fn kill_one(&mut self) {
        let victim = &mut self.processes[self.random.usize(..INSTANCES)];
        victim.signal("KILL");
        let killed = std::mem::replace(victim, start_one(&self.files)).wait();
        assert!(killed.code.is_none() && !killed.stderr.contains("ERROR"), "{}", killed.stderr);
    }

    /// Stops one instance while `wait` runs. The instance then continues as a zombie.
    pub fn freeze_one(&mut self, wait: impl FnOnce()) {
        let victim = &self.processes[self.random.usize(..INSTANCES)];
        victim.signal("STOP");
        wait();
        victim.signal("CONT");
    }

    /// Stops the instances, and asserts that no pipeline had stopped by itself.
    pub fn stop(self) {
        for process in self.processes {
            let log = process.terminate().expect(0, "").stderr;
            assert!(!log.contains("ERROR"), "{log}");
        }
    }
}

fn start_one(files: &[PathBuf]) -> Process {
    let mut process = Process::start(Command::new(BINARY).arg("run").args(files), "");
    process.await_log("started on");
    process
}
