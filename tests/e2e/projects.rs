//! `plugin new`, `build` and `inspect`.

use std::path::Path;
use std::process::Command;

use keylane_harness::{Finished, LANGUAGES, Process, Project, Server};
use serde_json::json;

use crate::{BINARY, probe};

pub fn scratch() -> &'static Path {
    Path::new(concat!(env!("CARGO_TARGET_TMPDIR"), "/projects"))
}

/// A new project on which `new`, `build` and `test` have run. `name` is its folder's name.
pub fn template(name: &str, language: &str) -> Project {
    let project = Project::named(BINARY, name, language, scratch());
    assert!(project.build().starts_with(b"\0asm\x0d\0\x01\0"), "it is not a component");
    let report = project.keylane("plugin test").expect(0, "").stdout;
    assert!(
        report.contains("applied 6 of 7") && report.contains(r#""a-1", seq = 2, cents = -3010"#),
        "{report}"
    );
    // The tools of Python and JavaScript import the whole world, whatever a plugin uses.
    if !["python", "js"].contains(&language) {
        let imports = project.keylane("plugin inspect plugin.wasm").expect(0, "").stdout;
        assert!(imports.contains("keylane:sink/sql@1.0.0") && !imports.contains("@1.1.0"), "{imports}");
    }
    project
}

fn keylane(folder: &Path, words: &str, path: &str) -> Finished {
    Process::start(Command::new(BINARY).args(words.split(' ')).current_dir(folder).env("PATH", path), "")
        .wait()
}

#[test]
fn a_missing_compiler_gets_the_command_that_installs_it() {
    let (database, _) = probe(Server::Sqlite);
    for (language, command) in LANGUAGES.into_iter().zip([
        "rustup.rs",
        "python3-venv",
        "nodejs npm",
        "golang-go",
        "clang lld wasi-libc",
    ]) {
        keylane(database.folder(), &format!("plugin new {language} --lang {language}"), "").expect(0, "");
        keylane(database.folder(), &format!("plugin build {language}"), "/nowhere").expect(2, command);
    }
}

#[test]
fn no_file_of_the_user_is_overwritten() {
    let (database, _) = probe(Server::Sqlite);
    let folder = database.folder();
    let run = |words| keylane(database.folder(), words, "");
    run("plugin build .").expect(2, "`keylane plugin new` makes a project");
    run("plugin new mine --lang cobol").expect(2, "the languages are rust, python, js, go, c");
    run("plugin new mine --lang TypeScript").expect(0, "");
    run("plugin new mine --lang c").expect(2, "is already a project, since it has `package.json`");
    std::fs::write(folder.join("README.md"), "mine").unwrap();
    run("plugin new . --lang c").expect(0, "");
    std::fs::remove_file(folder.join("plugin.c")).unwrap();
    run("plugin new . --lang go").expect(2, "name a new folder");
    std::fs::remove_file(folder.join("mine/sdk/.gitignore")).unwrap();
    run("plugin build mine").expect(2, "would overwrite yours");
    assert_eq!(std::fs::read_to_string(folder.join("README.md")).unwrap(), "mine");
}

#[test]
fn inspect_shows_the_contract_the_needs_the_imports_and_the_hash() {
    let (_database, pipeline) = probe(Server::Sqlite);
    let pipeline = pipeline.set("allow", json!({}));
    let facts = pipeline.command("plugin inspect {} --json").json().remove(0);
    assert_eq!(
        facts["needs"],
        json!({ "tables": ["effects"], "raw_sql": true, "hosts": [], "redis": [], "ddl": false })
    );
    assert_eq!(
        [&facts["contract"]["key"], &facts["contract"]["effect"]],
        [&json!(["value.id"]), &json!("transactional")]
    );
    assert!(facts["imports"].as_array().unwrap().contains(&json!("keylane:sink/sql@1.0.0")), "{facts}");
    let checksums = std::fs::read_to_string(crate::repository("tests/probe/probe.wasm.sha256")).unwrap();
    assert!(checksums.contains(&format!("{}  tests/probe/probe.wasm", facts["hash"].as_str().unwrap())));
}

/// These tests need compilers.
mod built {
    use super::*;

    #[test]
    fn a_rust_plugin_is_made_built_and_tested_from_an_empty_folder() {
        assert!(template("rust", "rust").read("README.md").contains("compiles src/lib.rs into plugin.wasm"));
    }

    #[test]
    fn a_test_tries_the_newest_sources_and_replaces_no_plugin() {
        let (database, _) = probe(Server::Sqlite);
        let project = Project::new(BINARY, "c", database.folder());
        let source = project.read("plugin.c");
        project.write("other.c", &source);
        project.write("plugin.c", "");
        let wasm = project.build();
        assert!(!project.keylane("plugin test --runs 1").expect(0, "").stderr.contains("building"));
        // An editor saves a file by renaming a new one, which changes the folder's time.
        let builds_after_saving_the_yaml = |code| {
            project.write("saved", project.read("pipeline.yaml"));
            std::fs::rename(project.folder.join("saved"), project.folder.join("pipeline.yaml")).unwrap();
            project.keylane("plugin test").expect(code, "").stderr.contains("building")
        };
        assert!(!builds_after_saving_the_yaml(0));

        std::fs::remove_file(project.folder.join("other.c")).unwrap();
        project.keylane("plugin test").expect(2, "undefined symbol: keylane_");
        project.write("plugin.c", source.replace("cells, count)", "cells, 1)"));
        project.keylane("plugin test").expect(1, "only `plugin build` replaces");
        assert!(!builds_after_saving_the_yaml(1));
        project.write("plugin.c", source.replace("KEYLANE_SEQUENCE", "KEYLANE_SOMETIMES"));
        project.keylane("plugin build").expect(2, "undeclared identifier 'KEYLANE_SOMETIMES'");
        assert_eq!(std::fs::read(project.folder.join("plugin.wasm")).unwrap(), wasm);
    }
}
