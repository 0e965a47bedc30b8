//! `keylane explain`.

use std::path::Path;

use keylane_config::{Config, Part, StartupError, pipeline_file};
use keylane_core::Key;
use keylane_core::text::one_line;
use keylane_runtime::operator::explanation::explain;
use keylane_store::Access;

use crate::console;

pub async fn run(path: &Path, arguments: &[String], json: bool) -> anyhow::Result<()> {
    let config = Config::read(&pipeline_file(path)?, &[Part::Store])?.checked()?;
    let mut connection = config.connection(Access::Inspect)?;
    let Some(registration) = connection.pipelines().registration(&config.name).await? else {
        let name = &config.name;
        let store = config.store()?;
        return Err(StartupError::Precondition(format!(
            "there is nothing to explain: `{name}` has never run on {store}, or its guard was reset"
        ))
        .into());
    };
    let parts = registration.contract.key.len();
    let keys = match arguments.iter().map(|argument| Key::parse(argument, parts)).collect() {
        Ok(keys) => keys,
        Err(_) if arguments.len() == parts => vec![Key::new(arguments)],
        Err(error) => {
            return Err(StartupError::Usage(format!("{error}, or give one argument for each part")).into());
        }
    };
    for (index, key) in keys.iter().enumerate() {
        let explanation = explain(&mut connection, &registration, path, key).await?;
        let lines: Vec<String> = explanation.sentences.iter().map(|sentence| one_line(sentence)).collect();
        console::print(if json {
            explanation.json.to_string()
        } else {
            let separator = if index == 0 { "" } else { "\n" };
            format!("{separator}{}", lines.join("\n"))
        })?;
    }
    Ok(())
}
