//! The commands and their arguments. The doc comments in this folder are the text of `--help`.

mod fleet;
mod guard;
mod held;
mod init;
mod input;
mod plugin;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use clap_complete::Shell;
use jiff::Timestamp;
use keylane_config::time;
use tracing::Level;

pub use self::fleet::*;
pub use self::guard::*;
pub use self::held::*;
pub use self::init::*;
pub use self::input::*;
pub use self::plugin::*;
use crate::console::LogFormat;

/// Moves records from Kafka into a database or a service so that, for each key, effects happen in version order, once.
#[derive(Parser)]
#[command(version, after_help = "Exit codes: 0 = finished, 1 = failed while running, 2 = refused to start.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print results as JSON, one object per line
    #[arg(long, global = true)]
    pub json: bool,
    /// Log more detail
    #[arg(long, short, global = true)]
    pub verbose: bool,
    /// The format of the log, which goes to stderr
    #[arg(long, global = true, value_enum, ignore_case = true, default_value_t = LogFormat::Text, value_name = "FORMAT")]
    pub log_format: LogFormat,
}

impl Cli {
    pub fn log_level(&self) -> Level {
        match self.command {
            _ if self.verbose => Level::DEBUG,
            Command::Demo { watch: true, .. } => Level::ERROR,
            Command::Demo { .. } => Level::WARN,
            _ => Level::INFO,
        }
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Compare keylane with an unguarded consumer, using an embedded broker and SQLite
    Demo {
        /// Keep the pipeline, the events and the database in this new folder
        #[arg(long, value_name = "FOLDER")]
        keep: Option<PathBuf>,
        /// Keep sending orders, and serve the web page
        #[arg(long)]
        watch: bool,
        /// The address of the web page
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0", requires = "watch")]
        admin: String,
    },
    /// Sample a topic, and print a pipeline with a proposed key, version and mode. Writes nothing
    Init(Init),
    /// Print the pipeline for a JDBC, HTTP, Elasticsearch, OpenSearch or Redis sink of Kafka Connect
    Import {
        /// The connector's settings, as JSON or as Java properties
        file: PathBuf,
        /// The worker's settings, which give the brokers, the default converters, TLS and SASL
        #[arg(long, value_name = "FILE")]
        worker: Option<PathBuf>,
    },
    /// Run pipelines
    Run(Run),
    /// Check the configuration, plugin, grants, broker, store and target table. Writes nothing
    Validate {
        /// YAML files, or folders of YAML files
        #[arg(required = true, value_name = "PIPELINE")]
        pipelines: Vec<PathBuf>,
    },
    /// Print the CREATE and ALTER statements that the topics call for. Runs none
    Ddl {
        /// A YAML file, or a folder with one YAML file
        pipeline: PathBuf,
    },
    /// Show the state, instances, lag and held records of a pipeline. Needs no running instance
    Status(Fleet),
    /// Pause all instances, also across restarts, and wait for the calls under way
    Pause(PauseOrResume),
    /// End a pause of all instances
    Resume(PauseOrResume),
    /// Show or move the consumer group's offsets
    #[command(subcommand)]
    Offsets(Offsets),
    /// Fill an emptied target again: forget the guard, and rewind to the earliest offsets
    Rebuild(Rebuild),
    /// List, retry or skip the records that could not be applied
    #[command(subcommand)]
    Held(Held),
    /// Show the state of a key, and why an update was not applied
    Explain {
        /// A YAML file, or a folder with one YAML file
        pipeline: PathBuf,
        /// Keys, or the parts of one key. Put -- before a key that starts with a dash
        #[arg(required = true, allow_negative_numbers = true)]
        key: Vec<String>,
    },
    /// Report duplicates, gaps and reordering in the topics, by cause. Writes nothing
    Audit {
        /// A YAML file, or a folder with one YAML file
        pipeline: PathBuf,
    },
    /// Write the records of a time window again, if they are still the current version of their key
    Replay(Replay),
    /// Compare the table with what the topics say it should hold, and exit with 1 if they differ
    Verify(Verify),
    /// Reset or seed the applied versions that the store keeps for each key
    #[command(subcommand)]
    Guard(Guard),
    /// Migrate the store to this release's format, as `run` does, or print the SQL for an administrator
    Migrate(Migrate),
    /// Send JSON Lines to a pipeline's topic. A line with no Kafka key gets the contract's key
    Produce {
        /// A YAML file, or a folder with one YAML file
        pipeline: PathBuf,
        /// A file with one value or message per line, or - for standard input
        file: PathBuf,
        /// The topic to send to, if the pipeline has several. It replaces the topic of a line
        #[arg(long)]
        topic: Option<String>,
        #[command(flatten)]
        input_format: InputFormat,
    },
    /// Create, build, test or inspect a plugin
    #[command(subcommand)]
    Plugin(Plugin),
    /// Print the JSON Schema of a pipeline file, for editors
    Schema,
    /// Print a completion script for a shell
    Completions {
        /// The shell that will load the script
        shell: Shell,
    },
}

#[derive(Args)]
pub struct Run {
    /// YAML files, or folders of YAML files
    #[arg(required = true, value_name = "PIPELINE")]
    pub pipelines: Vec<PathBuf>,
    /// Exit when each partition is committed up to the end offset that it had when it was assigned, and no held record is ready to be applied
    #[arg(long)]
    pub until_caught_up: bool,
    /// Read JSON Lines from this file instead of Kafka. Use - for standard input
    #[arg(long, value_name = "FILE")]
    pub input: Option<PathBuf>,
    #[command(flatten)]
    pub input_format: InputFormat,
    /// Print what the latest messages, or the first lines of --input, would become. Writes nothing
    #[arg(long, conflicts_with = "admin")]
    pub dry_run: bool,
    /// How many messages --dry-run shows, up to 1000 [default: 10]
    #[arg(long, value_name = "N", requires = "dry_run", value_parser = clap::value_parser!(u16).range(1..=1_000))]
    pub limit: Option<u16>,
    /// Reload only on SIGHUP, and not when a YAML or .wasm file changes
    #[arg(long)]
    pub no_watch: bool,
    /// Serve metrics, health checks, the REST API and the web page on this address, or on this port of 127.0.0.1. An address that is not loopback needs KEYLANE_ADMIN_TOKEN
    #[arg(long, value_name = "ADDR")]
    pub admin: Option<String>,
}

#[derive(Args)]
pub struct Replay {
    /// A YAML file, or a folder with one YAML file
    pub pipeline: PathBuf,
    /// The earliest message timestamp: a time such as 2026-03-01T10:00:00Z, a date, or a duration before now, such as 90m
    #[arg(long, value_name = "TIME", value_parser = time::absolute_or_ago)]
    pub from: Timestamp,
    /// The latest message timestamp [default: now]
    #[arg(long, value_name = "TIME", value_parser = time::absolute_or_ago)]
    pub to: Option<Timestamp>,
    /// Count the records, and write nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Verify {
    /// A YAML file, or a folder with one YAML file
    pub pipeline: PathBuf,
    /// Write the right rows. A row that the topics know nothing about is never deleted
    #[arg(long)]
    pub repair: bool,
    /// Don't ask for confirmation
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Args)]
pub struct Migrate {
    /// A YAML file, or a folder with one YAML file
    pub pipeline: PathBuf,
    /// Change nothing. Print the SQL, with the grants that the store's user needs
    #[arg(long)]
    pub print: bool,
    /// Don't ask for confirmation
    #[arg(long, short)]
    pub yes: bool,
}
