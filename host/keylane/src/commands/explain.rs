//! `keylane explain`.

use std::path::Path;

use keylane_config::{Config, Part, StartupError, pipeline_file};
use keylane_core::Key;
use keylane_core::text::one_line;
use keylane_runtime::operator::explanation::explain;
use keylane_store::Access;

use crate::console;

pub async fn run(path: &Path, words: &[String], json: bool) -> anyhow::Result<()> {
    let config = Config::read(&pipeline_file(path)?, &[Part::Store])?.checked()?;
    let mut connection = config.connection(Access::Inspect)?;
    let Some(registration) = connection.pipelines().registration(&config.name).await? else {
        let (name, store) = (&config.name, config.store()?);
        return Err(StartupError::Precondition(format!(
            "nothing has landed, since `{name}` has never run on {store}, or its guard was reset"
        ))
        .into());
    };
    let parts = registration.contract.key.len();
    let keys = match words.iter().map(|word| Key::parse(word, parts)).collect() {
        Ok(keys) => keys,
        Err(_) if words.len() == parts => vec![Key::new(words)],
        Err(why) => return Err(StartupError::Usage(format!("{why}, or give {parts} arguments")).into()),
    };
    for (place, key) in keys.iter().enumerate() {
        let explanation = explain(&mut connection, &registration, path, key).await?;
        let lines: Vec<String> = explanation.sentences.iter().map(|sentence| one_line(sentence)).collect();
        console::print(if json {
            explanation.json.to_string()
        } else {
            "\n".repeat(place.min(1)) + &lines.join("\n")
        })?;
    }
    Ok(())
}
