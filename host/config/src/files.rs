//! Finding and reading the files that a command is given.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::error::StartupError;

const MAX_TEXT_BYTES: u64 = 1 << 20;

/// Returns each path that is a file, and the YAML files directly inside each path that is a folder.
pub fn pipeline_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>, StartupError> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let listed = path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut inside: Vec<PathBuf> = listed.map_err(|error| StartupError::file(path, error))?;
        inside.retain(|file| is_yaml(file));
        if inside.is_empty() {
            return Err(StartupError::file(path, "the folder has no .yaml or .yml file"));
        }
        inside.sort();
        files.extend(inside);
    }
    Ok(files)
}

/// Returns `path` if it is a file, or the only YAML file in it if it is a folder.
pub fn pipeline_file(path: &Path) -> Result<PathBuf, StartupError> {
    let only = <[PathBuf; 1]>::try_from(pipeline_files(&[path.to_owned()])?);
    only.map(|[file]| file)
        .map_err(|_| StartupError::file(path, "the folder has several pipelines; name one of its files"))
}

pub fn is_yaml(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    !name.starts_with('.') && (name.ends_with(".yaml") || name.ends_with(".yml"))
}

pub fn read_bytes(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(format!("the file is larger than {} MiB", limit >> 20)));
    }
    Ok(bytes)
}

pub fn read_text(path: &Path) -> io::Result<String> {
    String::from_utf8(read_bytes(path, MAX_TEXT_BYTES)?)
        .map_err(|_| io::Error::other("the file is not UTF-8 text; save it as UTF-8"))
}
