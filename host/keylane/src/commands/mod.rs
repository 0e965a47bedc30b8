//! The commands, each in its own module.

mod audit;
mod ddl;
mod demo;
mod dry_run;
mod explain;
mod fleet;
mod guard;
mod held;
mod import;
mod init;
mod migrate;
mod plugin;
mod produce;
mod replay;
mod run;
mod validate;
mod verify;

use clap::CommandFactory;

use crate::cli::{Cli, Command, Plugin};

pub async fn dispatch(Cli { command, json, .. }: Cli) -> anyhow::Result<()> {
    match command {
        Command::Demo { keep, watch, admin } => demo::run(keep, watch.then_some(&admin), json).await,
        Command::Explain { pipeline, key } => explain::run(&pipeline, &key, json).await,
        Command::Audit { pipeline } => audit::run(&pipeline, json).await,
        Command::Replay(arguments) => replay::run(arguments, json).await,
        Command::Verify(arguments) => verify::run(arguments, json).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "keylane", &mut script);
            Ok(crate::console::print(String::from_utf8_lossy(&script))?)
        }
        Command::Schema => Ok(crate::console::print(format!("{:#}", keylane_config::schema()))?),
        Command::Init(arguments) => init::run(arguments, json).await,
        Command::Import { file, worker } => import::run(&file, worker.as_deref(), json),
        Command::Run(arguments) if arguments.dry_run => dry_run::run(arguments, json).await,
        Command::Run(arguments) => run::run(arguments, json).await,
        Command::Validate { pipelines } => validate::run(&pipelines, json).await,
        Command::Ddl { pipeline } => ddl::run(&pipeline, json).await,
        Command::Status(arguments) => fleet::status(&arguments.pipeline, json).await,
        Command::Pause(arguments) => fleet::pause(&arguments.pipeline, json).await,
        Command::Resume(arguments) => fleet::resume(&arguments.pipeline, json).await,
        Command::Offsets(command) => fleet::offsets(command, json).await,
        Command::Rebuild(arguments) => fleet::rebuild(arguments, json).await,
        Command::Held(command) => held::run(command, json).await,
        Command::Guard(command) => guard::run(command, json).await,
        Command::Migrate(arguments) => migrate::run(arguments, json).await,
        Command::Produce { pipeline, file, topic, input_format } => {
            produce::run(&pipeline, &file, topic, input_format.form, json).await
        }
        Command::Plugin(Plugin::New { folder, lang, transform }) => {
            plugin::new(&folder, lang, transform, json)
        }
        Command::Plugin(Plugin::Build { folder }) => plugin::build(&folder, json),
        Command::Plugin(Plugin::Test(arguments)) => plugin::test(arguments, json).await,
        Command::Plugin(Plugin::Inspect { plugin, config }) => plugin::inspect(&plugin, config, json).await,
    }
}
