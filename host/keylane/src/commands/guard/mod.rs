//! `keylane guard`.

mod reset;
mod seed;

use crate::cli::Guard;

pub async fn run(command: Guard, json: bool) -> anyhow::Result<()> {
    match command {
        Guard::Reset { pipeline, yes } => reset::run(&pipeline, yes, json).await,
        Guard::Seed(arguments) => seed::run(arguments, json).await,
    }
}
