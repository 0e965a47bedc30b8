//! The `keylane` command: configuration, Kafka, the running pipeline and the commands.

mod advice;
mod cli;
mod commands;
mod config;
mod console;
mod input;
mod kafka;
mod pipeline;

use clap::Parser;

/// An error from before anything was read or changed. It gives exit code 2, and any other gives 1.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

#[tokio::main]
async fn main() {
    let cli = cli::Cli::parse();
    console::start_logging(cli.log_level());
    let code = match commands::dispatch(cli).await {
        Ok(()) => 0,
        Err(error) => {
            console::report(&error);
            if error.is::<Refusal>() { 2 } else { 1 }
        }
    };
    // Returning would wait for Kafka clients whose broker is away.
    std::process::exit(code);
}
