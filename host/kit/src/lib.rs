//! A plugin's project: creating one from a template, and building it with its language's own tools.
//!
//! `languages/` has each language's `template`, which becomes the user's, and its `sdk`, which every
//! build writes again so that it matches the binary. A transform step has `step-template` and `step-sdk`.

mod bindings;
mod empty_lists;
mod files;
mod generated;
mod language;
mod sources;
mod tool;
mod toolchains;
mod world;

use std::path::Path;

use anyhow::{Context, bail};
pub use language::Language;
pub use sources::{is_stale, sources_digest};
pub use world::World;

/// What a project's `pipeline.yaml` uses.
pub const OUTPUT: &str = "plugin.wasm";

/// Writes a new project into `folder`, which must not have any of the project's files yet. `name` names its pipeline.
pub fn create(folder: &Path, language: Language, world: World, name: &str) -> anyhow::Result<()> {
    if let Some(found) = Language::of(folder) {
        bail!("this folder is already a project, since it has `{}`; name a new folder", found.marker());
    }
    let mut template = files::template(language, world, name);
    // A new repository often has these two files already.
    template.retain(|(path, _)| {
        !(["README.md", ".gitignore"].iter().any(|own| path == *own) && folder.join(path).exists())
    });
    if let Some((path, _)) = template.iter().find(|(path, _)| folder.join(path).exists()) {
        bail!(
            "the new project would overwrite `{}` in this folder; move that file, or name a new folder",
            path.display()
        );
    }
    generated::write_generated(folder, language, world)?;
    files::write(folder, template)
}

/// Returns a component, or a core module that carries its world. The tools print to standard error.
pub fn build(folder: &Path) -> anyhow::Result<Vec<u8>> {
    let markers = || Language::ALL.map(Language::marker).join(", ");
    let language = Language::of(folder)
        .with_context(|| format!("it has none of {}; `keylane plugin new` makes a project", markers()))?;
    let folder = folder.canonicalize()?;
    let scratch = tempfile::tempdir()?;
    let world = World::of(&folder)?;
    generated::write_generated(&folder, language, world)?;
    toolchains::build(language, world, &folder, &scratch.path().join(OUTPUT))
}
