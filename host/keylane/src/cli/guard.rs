//! The arguments of `keylane guard`.

use std::path::PathBuf;

use clap::{ArgGroup, Args, Subcommand};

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
    /// Free the keys that a far-too-high version has frozen, and ignore the records that have such a version
    Forget(Forget),
    /// List the rules that `guard forget` has saved, or remove one
    Rules {
        /// A YAML file, or a folder with one YAML file
        pipeline: PathBuf,
        /// Remove the rule with this number
        #[arg(long, value_name = "RULE")]
        remove: Option<i64>,
        /// Don't ask for confirmation
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(Args)]
#[command(group = ArgGroup::new("versions").required(true))]
pub struct Forget {
    /// A YAML file, or a folder with one YAML file
    pub pipeline: PathBuf,
    /// The current version of each of these keys is wrong. Write a key of several parts as a JSON array
    #[arg(long, num_args = 1.., allow_negative_numbers = true, group = "versions")]
    pub key: Vec<String>,
    /// Every version above this one is wrong. Write a version of several parts as a JSON array
    #[arg(long, value_name = "VERSION", allow_negative_numbers = true, group = "versions")]
    pub above: Option<String>,
    /// Don't ask for confirmation
    #[arg(long, short)]
    pub yes: bool,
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
