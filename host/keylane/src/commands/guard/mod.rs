//! `keylane guard`.

mod forget;
mod reset;
mod seed;

use crate::cli::Guard;

pub async fn run(command: Guard, json: bool) -> anyhow::Result<()> {
    match command {
        Guard::Reset { pipeline, yes } => reset::run(&pipeline, yes, json).await,
        Guard::Forget(arguments) => forget::run(arguments, json).await,
        Guard::Rules { pipeline, remove, yes } => forget::rules(&pipeline, remove, yes, json).await,
        Guard::Seed(arguments) => seed::run(arguments, json).await,
    }
}
