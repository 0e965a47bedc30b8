//! The files that are embedded in the binary, and writing them into a project.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Context;
use include_dir::{Dir, DirEntry, include_dir};

use crate::{Language, World};

static LANGUAGES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/languages");

/// Paths with their contents.
pub(crate) type Files = Vec<(PathBuf, Vec<u8>)>;

/// A step's template is a plugin's template in which some files are replaced.
pub(crate) fn template(language: Language, world: World, name: &str) -> Files {
    let fill = |(path, bytes): (PathBuf, Vec<u8>)| {
        let text = String::from_utf8_lossy(&bytes)
            .replace("{{name}}", name)
            .replace("{{source}}", language.source());
        (path, text.into_bytes())
    };
    let layers: &[&str] = match world {
        World::Sink => &["template"],
        World::Transform => &["template", "step-template"],
    };
    let folders =
        layers.iter().flat_map(|layer| ["common", language.name()].map(|part| format!("{part}/{layer}")));
    let mut files = BTreeMap::new();
    files.extend(folders.flat_map(|folder| embedded(&folder)));
    files.into_iter().map(fill).collect()
}

/// The written part of a project's `sdk/`.
pub(crate) fn sdk(language: Language, world: World) -> Files {
    // One Rust crate serves both worlds.
    let folder = if world == World::Sink || language == Language::Rust { "sdk" } else { "step-sdk" };
    embedded(&format!("{}/{folder}", language.name()))
}

/// A file that already has the right content is not written, so that compilers see no change.
pub(crate) fn write(folder: &Path, files: Files) -> anyhow::Result<()> {
    for (path, bytes) in files {
        let path = folder.join(path);
        if std::fs::read(&path).ok().as_ref() != Some(&bytes) {
            std::fs::create_dir_all(path.with_file_name(""))
                .and_then(|()| std::fs::write(&path, bytes))
                .with_context(|| format!("can't write {}", path.display()))?;
        }
    }
    Ok(())
}

/// All files under `languages/{root}`. A file that this repository's own tools would pick up, such as
/// `Cargo.toml`, is stored with the suffix `.in`.
fn embedded(root: &str) -> Files {
    let mut pending: Vec<_> = LANGUAGES.get_dir(root).into_iter().flat_map(Dir::entries).collect();
    let mut files = Files::new();
    while let Some(entry) = pending.pop() {
        match entry {
            DirEntry::Dir(folder) => pending.extend(folder.entries()),
            DirEntry::File(file) => {
                let path = file.path().strip_prefix(root).unwrap_or(file.path()).to_string_lossy();
                files.push((path.trim_end_matches(".in").into(), file.contents().to_vec()));
            }
        }
    }
    files
}
