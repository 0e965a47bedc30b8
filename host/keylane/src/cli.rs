//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use clap_complete::Shell;
use jiff::Timestamp;
use keylane_config::time;
use keylane_core::guard::held::Reason;
use keylane_kit::Language;
use tracing::Level;

use crate::console::LogFormat;

/// Moves records from Kafka into a database or a service so that, for each key, effects happen in version order, once.
#[derive(Parser)]
#[command(version, after_help = "Exit codes: 0 done, 1 failed while running, 2 refused before starting.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print results as JSON, one object a line
    #[arg(long, global = true)]
    pub json: bool,
    /// Log details too
    #[arg(long, short, global = true)]
    pub verbose: bool,
    /// How to write the log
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
    /// Show the problem and the cure, on an embedded broker and SQLite
    Demo {
        /// Leave the pipeline, the events and the database in this new folder
        #[arg(long, value_name = "FOLDER")]
        keep: Option<PathBuf>,
        /// Keep orders flowing, and serve the page
        #[arg(long)]
        watch: bool,
        /// Where to serve it
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0", requires = "watch")]
        admin: String,
    },
    /// Run pipelines
    Run(Run),
    /// Check configuration, plugin, grants, broker, store and target table, writing nothing
    Validate {
        /// YAML files, or folders of them
        #[arg(required = true, value_name = "PIPELINE")]
        pipelines: Vec<PathBuf>,
    },
    /// List, retry or skip the records that could not be applied
    #[command(subcommand)]
    Held(Held),
    /// Say where a key stands, and why an update of it didn't land
    Explain {
        pipeline: PathBuf,
        /// Keys, or the parts of one key. Put -- before one that starts with a dash
        #[arg(required = true, allow_negative_numbers = true)]
        key: Vec<String>,
    },
    /// Read the topics, writing nothing, and report their disorder by cause
    Audit { pipeline: PathBuf },
    /// Write again the records of a time window that are still their key's current version
    Replay(Replay),
    /// Manage what the store remembers of each key
    #[command(subcommand)]
    Guard(Guard),
    /// Bring the store to this release's format, as `run` does, or print the statements for an administrator
    Migrate(Migrate),
    /// Send JSON Lines to a pipeline's topic, keyed by its contract
    Produce {
        pipeline: PathBuf,
        /// One JSON value a line, or - for standard input
        file: PathBuf,
        /// Which of the pipeline's topics, if it has several
        #[arg(long)]
        topic: Option<String>,
    },
    /// Create, build, test or inspect a plugin
    #[command(subcommand)]
    Plugin(Plugin),
    /// Print the JSON Schema of a pipeline, for editors
    Schema,
    /// Print the completions for a shell
    Completions { shell: Shell },
}

#[derive(Args)]
pub struct Run {
    /// YAML files, or folders of them
    #[arg(required = true, value_name = "PIPELINE")]
    pub pipelines: Vec<PathBuf>,
    /// Exit once the partitions are committed to where they ended when they were assigned, and nothing held is ready
    #[arg(long)]
    pub until_caught_up: bool,
    /// Read JSON Lines from this file, or - for standard input, in place of Kafka
    #[arg(long, value_name = "FILE")]
    pub input: Option<PathBuf>,
    /// Reload only on SIGHUP, and not when a YAML or .wasm file changes
    #[arg(long)]
    pub no_watch: bool,
    /// Serve metrics, health, REST and the page on this port of loopback, or this address. Beyond loopback it needs KEYLANE_ADMIN_TOKEN
    #[arg(long, value_name = "ADDR")]
    pub admin: Option<String>,
}

#[derive(Args)]
pub struct Replay {
    pub pipeline: PathBuf,
    /// The first message timestamp: 2026-03-01T10:00:00Z, a date, or how long ago, such as 90m
    #[arg(long, value_name = "TIME", value_parser = time::absolute_or_ago)]
    pub from: Timestamp,
    /// The last [default: now]
    #[arg(long, value_name = "TIME", value_parser = time::absolute_or_ago)]
    pub to: Option<Timestamp>,
    /// Count them, and write nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Migrate {
    pub pipeline: PathBuf,
    /// Change nothing, and print the SQL, with the grants that the store's user needs
    #[arg(long)]
    pub print: bool,
    /// Don't ask first
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Subcommand)]
pub enum Held {
    /// List the open held records
    List {
        pipeline: PathBuf,
        #[command(flatten)]
        selection: Selection,
    },
    /// Have failed and invalid records judged again
    Retry {
        pipeline: PathBuf,
        #[command(flatten)]
        selection: Selection,
        /// Apply late and conflict records too, though that is out of order
        #[arg(long)]
        force: bool,
    },
    /// Drop held records for good, so that their keys go on. Waiting ones stay, unless --reason names them
    Skip {
        pipeline: PathBuf,
        #[command(flatten)]
        selection: Selection,
        /// Drop no record, but stop waiting for the versions that are missing before early ones
        #[arg(long)]
        gap: bool,
    },
}

#[derive(Args)]
pub struct Selection {
    /// Only this key. Write one of several parts as a JSON array, as `held list` does
    #[arg(long, allow_hyphen_values = true)]
    pub key: Option<String>,
    /// Only records held for this reason: failed, invalid, late, conflict, early or waiting
    #[arg(long, value_parser = reason)]
    pub reason: Option<Reason>,
    /// Only the record with this number, which `held list` gives for one that has no key
    #[arg(long)]
    pub row: Option<i64>,
    /// Every open record
    #[arg(long, conflicts_with_all = ["key", "reason", "row"])]
    pub all: bool,
}

#[derive(Subcommand)]
pub enum Guard {
    /// Forget every key's version and the saved contract, and start a new epoch
    Reset {
        pipeline: PathBuf,
        /// Don't ask first
        #[arg(long, short)]
        yes: bool,
    },
    /// Raise the guard rows to the versions that a table already has
    Seed(Seed),
}

#[derive(Args)]
pub struct Seed {
    pub pipeline: PathBuf,
    /// The table, in the store's database [default: the plugin's]
    #[arg(long)]
    pub table: Option<String>,
    /// Its column for each part of the key [default: as the table plugin would name them]
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    pub key: Vec<String>,
    /// The same for the version
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    pub version: Vec<String>,
}

#[derive(Subcommand)]
pub enum Plugin {
    /// Write a small plugin, with its pipeline, sample input and a README
    New {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// rust, python, js (which is TypeScript too), go or c
        #[arg(long)]
        lang: Language,
    },
    /// Compile a plugin's folder into its plugin.wasm
    Build {
        #[arg(value_name = "DIR", default_value = ".")]
        folder: PathBuf,
    },
    /// Check that duplicates, reordering, batch sizes and crashes don't change a plugin's result. It needs no service
    Test(Test),
    /// Show a plugin's hash, contract, needs and imports
    Inspect {
        /// A .wasm, a bundled plugin's name, or a pipeline or its folder
        #[arg(default_value = ".")]
        plugin: PathBuf,
        /// For a .wasm or a name: its `plugin.config`, as a JSON object
        #[arg(long, value_name = "JSON", value_parser = object)]
        config: Option<String>,
    },
}

#[derive(Args)]
pub struct Test {
    /// A pipeline, or its folder
    #[arg(value_name = "DIR", default_value = ".")]
    pub pipeline: PathBuf,
    /// The sample, as JSON Lines [default: events.jsonl beside the pipeline]
    #[arg(long, value_name = "FILE")]
    pub input: Option<PathBuf>,
    /// The same seed gives the same runs
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// How many runs follow the clean one
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub runs: u32,
    /// Columns or HTTP headers that may differ between runs, such as a time of writing
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub ignore: Vec<String>,
}

fn object(text: &str) -> serde_json::Result<String> {
    serde_json::from_str::<serde_json::Map<_, _>>(text).map(|_| text.to_owned())
}

fn reason(name: &str) -> Result<Reason, String> {
    Reason::from_name(name).ok_or_else(|| {
        format!(
            "the reasons are {}",
            Reason::ALL.iter().map(|reason| reason.name()).collect::<Vec<_>>().join(", ")
        )
    })
}
