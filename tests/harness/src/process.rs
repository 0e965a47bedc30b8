//! A running `keylane`.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{TIMEOUT, until, until_within};

/// What keylane logs when a graceful stop times out.
const MISSED_DEADLINE: &str = "stopping without waiting longer";

/// The process is killed when this is dropped. Its log is printed if the test is failing.
pub struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    peak_kilobytes: u64,
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    /// The signal that killed the process, if it has no exit code.
    pub signal: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// The highest resident memory that was sampled.
    pub peak_megabytes: u64,
    /// The last sample of the CPU time used.
    pub cpu_seconds: f64,
}

impl Process {
    pub fn start(command: &mut Command, stdin: &str) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdin(Stdio::piped()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let mut child = command.spawn().unwrap();
        // The process may have exited without reading its input.
        let _ = child.stdin.take().unwrap().write_all(stdin.as_bytes());
        Self { child, stdout, stderr, peak_kilobytes: 0 }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.stderr).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn await_log(&mut self, text: &str) {
        until(&format!("the log has {text:?}"), || {
            let exited = self.child.try_wait().unwrap().is_some();
            let found = self.log().contains(text);
            assert!(found || !exited, "it exited without logging {text:?}");
            found
        });
    }

    /// The partitions of the last assignment in the log.
    pub fn assigned(&self) -> Vec<i32> {
        let log = self.log();
        let last = log.lines().rfind(|line| line.contains(": partitions ")).unwrap_or_default();
        let (_, names) = last.split_once("partitions assigned: ").unwrap_or_default();
        names.split(", ").filter_map(|name| name.split_once('/')?.1.parse().ok()).collect()
    }

    pub fn partitions(&self) -> usize {
        self.assigned().len()
    }

    /// The highest resident memory that has been sampled so far.
    pub fn peak_megabytes(&mut self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap_or_default();
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok());
        self.peak_kilobytes = peak.unwrap_or(self.peak_kilobytes);
        self.peak_kilobytes * 1_024 / 1_000_000
    }

    /// Linux counts CPU time in hundredths of a second.
    fn cpu_seconds(&self) -> Option<f64> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.child.id())).ok()?;
        let ticks =
            stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2).map(|ticks| ticks.parse::<f64>().ok());
        Some(ticks.sum::<Option<f64>>()? / 100.0)
    }

    /// Sends a signal, such as `STOP`.
    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{name} {}", self.child.id())])
                .status()
                .unwrap()
                .success()
        );
    }

    #[track_caller]
    pub fn terminate(self) -> Finished {
        self.signal("TERM");
        self.wait()
    }

    #[track_caller]
    pub fn wait(self) -> Finished {
        self.wait_within(TIMEOUT)
    }

    /// Waits for the exit. A stop that timed out has the same exit code as a graceful stop, so this checks
    /// the log for it.
    #[track_caller]
    pub fn wait_within(mut self, limit: Duration) -> Finished {
        let mut cpu_seconds = 0.0;
        until_within(limit, "it exits", || {
            cpu_seconds = self.cpu_seconds().unwrap_or(cpu_seconds);
            self.peak_megabytes();
            self.child.try_wait().unwrap().is_some()
        });
        assert!(!self.log().contains(MISSED_DEADLINE), "its stop ran into the deadline");
        let status = self.child.wait().unwrap();
        Finished {
            code: status.code(),
            signal: status.signal(),
            stdout: std::fs::read_to_string(&self.stdout).unwrap(),
            stderr: self.log(),
            peak_megabytes: self.peak_megabytes(),
            cpu_seconds,
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- the log of process {}\n{}", self.child.id(), self.log());
        }
    }
}

impl Finished {
    /// Asserts the exit code, and that stderr has `text`.
    #[track_caller]
    pub fn expect(self, code: i32, text: &str) -> Self {
        assert!(
            self.code == Some(code) && self.stderr.contains(text),
            "wanted {code} and {text:?}, got {:?}, signal {:?} and:\n{}",
            self.code,
            self.signal,
            self.stderr
        );
        self
    }

    /// The non-zero counts of a run's summary, such as `2 applied, 1 held`. Whether a record is superseded
    /// depends on timing, so superseded records count as applied.
    #[track_caller]
    pub fn outcomes(self) -> String {
        let summary = self.json().remove(0);
        let count = |name: &str| summary[name].as_u64().unwrap();
        let counts = ["applied", "duplicate", "stale", "ignored", "held"]
            .map(|name| (count(name) + if name == "applied" { count("superseded") } else { 0 }, name));
        counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, name)| format!("{count} {name}"))
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// The JSON lines of a run that succeeded.
    #[track_caller]
    pub fn json(self) -> Vec<Value> {
        self.expect(0, "").stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
