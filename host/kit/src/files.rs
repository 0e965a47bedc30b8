//! The files that are embedded in the binary, and writing them into a project.

use std::path::{Path, PathBuf};

use anyhow::Context;
use include_dir::{Dir, DirEntry, include_dir};

use crate::Language;

static LANGUAGES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/languages");

/// Paths with their contents.
pub(crate) type Files = Vec<(PathBuf, Vec<u8>)>;

pub(crate) fn template(language: Language, name: &str) -> Files {
    let fill = |(path, bytes): (PathBuf, Vec<u8>)| {
        let text = String::from_utf8_lossy(&bytes)
            .replace("{{name}}", name)
            .replace("{{source}}", language.source());
        (path, text.into_bytes())
    };
    ["common", language.name()]
        .iter()
        .flat_map(|part| embedded(&format!("{part}/template")))
        .map(fill)
        .collect()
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
pub(crate) fn embedded(root: &str) -> Files {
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
