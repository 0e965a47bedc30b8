//! `keylane import`.

use std::io::{self, Write};
use std::path::Path;

use keylane_config::{Config, ConfigError, StartupError, read_text};
use keylane_core::text::one_line;
use keylane_import::{File, Note, NoteKind};

use crate::console;

pub fn run(connector: &Path, worker: Option<&Path>, json: bool) -> anyhow::Result<()> {
    let name = connector.file_stem().unwrap_or_default().to_string_lossy();
    let mut import = keylane_import::import(read(connector)?, worker.map(read).transpose()?, &name);
    // Only the configuration's reader knows the limits on steps, and the names of time zones.
    for error in import.yaml.as_deref().map(errors_of).transpose()?.unwrap_or_default() {
        let text = format!("keylane would reject the pipeline: {}", error.kind);
        import.notes.push(Note { kind: NoteKind::Refused, settings: Vec::new(), text });
        import.yaml = None;
    }
    if json {
        console::print(serde_json::to_string(&import)?)?;
    } else {
        for note in &import.notes {
            writeln!(io::stderr(), "{}", one_line(&describe(note)))?;
        }
    }
    match import.yaml {
        Some(_) if json => Ok(()),
        Some(pipeline) => Ok(console::print(pipeline.trim_end())?),
        None => Err(StartupError::file(
            connector,
            "no pipeline would do what this connector does. Change or remove the refused settings in a copy of the \
             file, and import the copy",
        )
        .into()),
    }
}

/// Each variable stands for one word, so the parts that need real addresses are left out.
fn errors_of(yaml: &str) -> Result<Vec<ConfigError>, StartupError> {
    Ok(Config::parse(Path::new("pipeline.yaml"), yaml, &[], &|_| Some("word".into()))?.file_errors)
}

fn read(path: &Path) -> Result<File, StartupError> {
    let text = read_text(path).map_err(|error| StartupError::file(path, error))?;
    File::parse(&text).map_err(|error| StartupError::file(path, error))
}

fn describe(Note { kind, settings, text }: &Note) -> String {
    let kind = match kind {
        NoteKind::Unneeded => "not needed",
        NoteKind::Assumed => "assumed",
        NoteKind::Warning => "warning",
        NoteKind::Refused => "refused",
    };
    match settings.is_empty() {
        true => format!("{kind}: {text}"),
        false => format!("{kind}: `{}`: {text}", settings.join("`, `")),
    }
}
