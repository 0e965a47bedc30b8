//! `keylane plugin new` and `keylane plugin build`.

use std::fs::File;
use std::path::Path;
use std::time::SystemTime;

use anyhow::Context;
use bytesize::ByteSize;
use keylane_config::StartupError;
use keylane_kit::{Language, OUTPUT, World};
use keylane_runtime::definition;
use keylane_runtime::operator::advice;
use serde_json::json;

use super::builds;
use crate::console;

const MAX_NAME_BYTES: usize = 60;

pub fn new(folder: &Path, language: Language, is_step: bool, json: bool) -> anyhow::Result<()> {
    let (world, noun) = if is_step { (World::Transform, "step") } else { (World::Sink, "plugin") };
    keylane_kit::create(folder, language, world, &name_of(folder))
        .map_err(|error| StartupError::file(folder, error))?;
    let source = folder.join(language.source());
    let [build, test] = ["plugin build", "plugin test"].map(|words| advice::command(words, folder, ""));
    Ok(match json {
        true => console::print(json!({ "folder": folder.to_string_lossy(), "language": language.name() })),
        false => console::print(format!(
            "Created the project. The {noun}'s source is {}. Next, run:\n  {build}\n  {test}",
            source.display()
        )),
    }?)
}

/// A pipeline name, made from the folder's name.
fn name_of(folder: &Path) -> String {
    let path = std::path::absolute(folder).unwrap_or_default();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let words: Vec<&str> =
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "ledger".into() } else { words.join("-").chars().take(MAX_NAME_BYTES).collect() }
}

pub fn build(folder: &Path, json: bool) -> anyhow::Result<()> {
    let file = folder.join(OUTPUT);
    let bytes = build_to(folder, &file)?;
    Ok(match json {
        true => console::print(json!({ "file": file.to_string_lossy(), "bytes": bytes })),
        false => console::print(format!("Built {}, {}.", file.display(), ByteSize(bytes as u64))),
    }?)
}

/// Returns the component's size. The file is written under another name and then renamed, so that a running pipeline
/// never reads a partial file.
pub(super) fn build_to(folder: &Path, file: &Path) -> anyhow::Result<usize> {
    // The digest is taken first, so that an edit during the build counts as a change.
    let kept = builds::path_for(folder)?;
    let component = compile(folder)?;
    builds::keep(&kept, &component).with_context(|| format!("can't write {}", kept.display()))?;
    let temporary = file.with_file_name(format!(".{OUTPUT}.{}", std::process::id()));
    std::fs::write(&temporary, &component)
        .and_then(|()| std::fs::rename(&temporary, file))
        // The rename has updated the modification time of the folder, which would make the plugin look out of date.
        .and_then(|()| File::open(file)?.set_modified(SystemTime::now()))
        .with_context(|| format!("can't write {}", file.display()))?;
    Ok(component.len())
}

pub(super) fn compile(folder: &Path) -> anyhow::Result<Vec<u8>> {
    let wasm = keylane_kit::build(folder).map_err(|error| StartupError::file(folder, error))?;
    let component = definition::wasm_runtime()?.as_component(&wasm).map_err(|error| {
        StartupError::file(folder, format!("the build output is not a usable plugin: {error}"))
    })?;
    Ok(component.to_vec())
}
