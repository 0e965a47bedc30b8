//! The arguments of `keylane guard`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

#[derive(Subcommand)]
pub enum Guard {
    /// Delete every key's applied version and the saved contract, and start a new epoch
    Reset {
        /// A YAML file, or a folder with one YAML file
        pipeline: PathBuf,
        /// Don't ask for confirmation
        #[arg(long, short)]
        yes: bool,
    },
    /// Raise each key's applied version to the version that a table already has
    Seed(Seed),
}

#[derive(Args)]
pub struct Seed {
    /// A YAML file, or a folder with one YAML file
    pub pipeline: PathBuf,
    /// The table to read, in the store's database [default: the plugin's table]
    #[arg(long)]
    pub table: Option<String>,
    /// The column for each part of the key [default: the columns that the table plugin uses]
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    pub key: Vec<String>,
    /// The column for each part of the version [default: the columns that the table plugin uses]
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    pub version: Vec<String>,
}
