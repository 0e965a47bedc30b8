//! The arguments of `keylane plugin`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use keylane_kit::Language;

#[derive(Subcommand)]
pub enum Plugin {
    /// Create a small plugin project, with a pipeline, sample input and a README
    New {
        /// The folder to create the project in
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// The language: rust, python, js (also for TypeScript), go or c
        #[arg(long)]
        lang: Language,
        /// Create a transform step, which changes or drops records, in place of a plugin that writes them
        #[arg(long)]
        transform: bool,
    },
    /// Compile a plugin project into its plugin.wasm
    Build {
        /// The project's folder
        #[arg(value_name = "DIR", default_value = ".")]
        folder: PathBuf,
    },
    /// Check that duplicates, reordering, batch sizes and crashes don't change a plugin's result. Needs no Kafka or database server
    Test(Test),
    /// Show a plugin's hash, contract, needs and imports
    Inspect {
        /// A .wasm file, the name of a bundled plugin, or a pipeline's file or folder
        #[arg(default_value = ".")]
        plugin: PathBuf,
        /// The plugin's settings as a JSON object, for a .wasm file or a bundled plugin
        #[arg(long, value_name = "JSON", value_parser = json_object)]
        config: Option<String>,
    },
}

#[derive(Args)]
pub struct Test {
    /// A pipeline's file or folder
    #[arg(value_name = "DIR", default_value = ".")]
    pub pipeline: PathBuf,
    /// The sample records, as JSON Lines [default: events.jsonl beside the pipeline]
    #[arg(long, value_name = "FILE")]
    pub input: Option<PathBuf>,
    #[command(flatten)]
    pub input_format: super::InputFormat,
    /// The answers of the stand-in HTTP server, as JSON Lines [default: answers.jsonl beside the pipeline]
    #[arg(long, value_name = "FILE")]
    pub answers: Option<PathBuf>,
    /// For a fenced plugin: also check that its real target refuses a lower fence. This writes and deletes the sample's keys there
    #[arg(long)]
    pub write_to_target: bool,
    /// The random seed. The same seed gives the same runs
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// The number of runs with faults, after the clean run
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub runs: u32,
    /// Columns or HTTP headers that may differ between runs, such as the time of a write
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub ignore: Vec<String>,
}

fn json_object(text: &str) -> Result<String, String> {
    let object = serde_json::from_str::<serde_json::Map<_, _>>(text);
    object.map(|_| text.to_owned()).map_err(|error| format!("expected a JSON object: {error}"))
}
