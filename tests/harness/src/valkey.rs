//! A Valkey or Redis server that only one test uses, so that the test may kill, fill or reconfigure it.

use std::fs::File;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::{Redis, service, until};

/// These are below the ports that the kernel gives to clients, so no client takes a port during a restart.
const PORTS: std::ops::Range<u16> = 21_000..26_000;

/// The server is killed when this is dropped.
pub struct Valkey {
    pub url: String,
    /// The port without TLS.
    pub port: u16,
    /// Another port, which `{spare}` stands for in the flags. It is for `--tls-port` or `--cluster-port`.
    pub spare_port: u16,
    command: Command,
    child: Child,
    folder: TempDir,
}

impl Valkey {
    /// `flags` are such as `["--appendonly", "yes"]`.
    pub fn start(flags: &[&str]) -> Self {
        Self::start_program(&service("VALKEY_SERVER"), flags)
    }

    /// Starts Redis itself.
    pub fn start_redis(flags: &[&str]) -> Self {
        Self::start_program(&service("REDIS_SERVER"), flags)
    }

    /// Starts a cluster of primaries, which have equal shares of the slots.
    pub fn start_cluster(nodes: usize) -> Vec<Self> {
        const SLOTS: usize = 16_384;
        // With the default timeout, a busy machine could make the nodes declare each other dead.
        let flags =
            ["--cluster-enabled", "yes", "--cluster-port", "{spare}", "--cluster-node-timeout", "60000"];
        let cluster: Vec<Self> = (0..nodes).map(|_| Self::start(&flags)).collect();
        for (index, node) in cluster.iter().enumerate() {
            let [first, last] =
                [index * SLOTS / nodes, (index + 1) * SLOTS / nodes - 1].map(|slot| slot.to_string());
            let client = node.client();
            client.run(&["CLUSTER", "ADDSLOTSRANGE", &first, &last]);
            client.run(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
            for other in &cluster[..index] {
                let [port, bus] = [other.port, other.spare_port].map(|port| port.to_string());
                client.run(&["CLUSTER", "MEET", "127.0.0.1", &port, &bus]);
            }
        }
        for client in cluster.iter().map(Self::client) {
            until("the cluster is up", || {
                client.run(&["CLUSTER", "INFO"]).to_string().contains("cluster_state:ok")
            });
        }
        cluster
    }

    fn start_program(program: &str, flags: &[&str]) -> Self {
        loop {
            let port = fastrand::u16(PORTS);
            let spare_port = port + 1;
            let folder = TempDir::new().unwrap();
            let mut command = Command::new(program);
            command.args(["--bind", "127.0.0.1", "--port", &port.to_string()]);
            command.args(flags.iter().map(|flag| flag.replace("{spare}", &spare_port.to_string())));
            command.current_dir(&folder).stdin(Stdio::null());
            let child = spawn(&mut command, &folder);
            let mut server =
                Self { url: format!("redis://127.0.0.1:{port}"), port, spare_port, command, child, folder };
            match server.await_start() {
                Ok(()) => return server,
                Err(log) => assert!(log.contains("Address already in use"), "{log}"),
            }
        }
    }

    /// A new connection.
    pub fn client(&self) -> Redis {
        Redis::at(&self.url)
    }

    /// Sends SIGKILL, and keeps the server's files.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Kills the server if it is running, and starts it again with the same flags and files.
    pub fn restart(&mut self) {
        self.kill();
        self.child = spawn(&mut self.command, &self.folder);
        self.await_start().unwrap();
    }

    /// Returns the log if the server exits.
    fn await_start(&mut self) -> Result<(), String> {
        let mut result = Err(String::new());
        until("the server has started", || {
            let has_exited = self.child.try_wait().unwrap().is_some();
            let log = std::fs::read_to_string(self.folder.path().join("log")).unwrap();
            result = if log.contains("Ready to accept connections") { Ok(()) } else { Err(log) };
            has_exited || result.is_ok()
        });
        result
    }
}

fn spawn(command: &mut Command, folder: &TempDir) -> Child {
    let log = File::create(folder.path().join("log")).unwrap();
    command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap()
}

impl Drop for Valkey {
    fn drop(&mut self) {
        self.kill();
    }
}
