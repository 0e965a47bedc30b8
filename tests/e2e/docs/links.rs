//! Checks what the repository's Markdown files point at.

use std::path::Path;
use std::process::Command;

use keylane_harness::Process;

use super::markdown::Page;
use crate::repository;

/// A code span that starts with one of these is a path from the repository's root.
const TOP_FOLDERS: [&str; 7] = ["docs/", "examples/", "host/", "ops/", "plugins/", "scripts/", "tests/"];

/// Every Markdown file that git does not ignore, with its path from the repository's root.
fn pages() -> Vec<(String, Page)> {
    let mut git = Command::new("git");
    git.args(["ls-files", "--cached", "--others", "--exclude-standard", "*.md"]).current_dir(repository(""));
    let files = Process::start(&mut git, "").wait().expect(0, "").stdout;
    assert!(files.lines().any(|file| file == "docs/README.md"));
    files.lines().map(|file| (file.to_owned(), Page::read(&repository(file)))).collect()
}

fn resolves(from: &Path, target: &str) -> bool {
    let (path, anchor) = target.split_once('#').unwrap_or((target, ""));
    let file = if path.is_empty() { from.to_owned() } else { from.with_file_name(path) };
    file.exists() && (anchor.is_empty() || Page::read(&file).has_anchor(anchor))
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let mut broken = Vec::new();
    for (file, page) in pages() {
        let relative = page.link_targets().filter(|target| !target.contains("://"));
        for target in relative.filter(|target| !resolves(&repository(&file), target)) {
            broken.push(format!("{file}: {target}"));
        }
    }
    assert!(broken.is_empty(), "these links are broken: {broken:#?}");
}

#[test]
fn every_repository_path_exists() {
    let mut missing = Vec::new();
    for (file, page) in pages() {
        for path in page.code_spans().filter_map(|span| span.split(' ').next()) {
            let is_pattern = path.contains("NAME") || path.contains(['*', '{']);
            let is_from_root = TOP_FOLDERS.iter().any(|folder| path.starts_with(folder));
            if is_from_root && !is_pattern && !repository(path).exists() {
                missing.push(format!("{file}: {path}"));
            }
        }
    }
    assert!(missing.is_empty(), "these paths do not exist: {missing:#?}");
}
