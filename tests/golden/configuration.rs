//! Errors in a pipeline's file. Each YAML file in `configuration/` has its golden file beside it.

use keylane_harness::Certificates;

use crate::terminal::{Terminal, repository};

const SECRET: &str = "hunter2";

#[test]
fn each_wrong_file() {
    let pems = Certificates::generate().pems();
    let files =
        repository("tests/golden/configuration").read_dir().unwrap().map(|entry| entry.unwrap().path());
    for file in files.filter(|file| file.extension().unwrap() == "yaml") {
        let mut terminal = Terminal::new();
        terminal.set_variable("SECRET", SECRET);
        for (name, pem) in ["ca.pem", "client.pem", "client.key"].into_iter().zip(&pems) {
            terminal.write(name, pem);
        }
        std::fs::copy(repository("tests/probe/probe.wasm"), terminal.path("probe.wasm")).unwrap();
        std::fs::copy(&file, terminal.path("pipeline.yaml")).unwrap();
        terminal.run("validate pipeline.yaml");
        assert!(!terminal.transcript().contains(SECRET), "{}", terminal.transcript());
        terminal.assert_golden(&format!("configuration/{}", file.file_stem().unwrap().display()));
    }
}

/// These cases can't be kept as readable YAML files.
#[test]
fn files_and_folders_that_cannot_be_read() {
    let mut terminal = Terminal::with_pipeline(&[]);
    terminal.set_variable("TOPIC", "orders");
    terminal.write("utf-16.yaml", b"\xff\xfen\0");
    terminal.write("large.yaml", "#".repeat((1 << 20) + 1));
    terminal.write("large.txt", "x".repeat(1 << 20));
    terminal.write("references.yaml", format!("name: {}", "${file:large.txt}".repeat(9)));
    terminal.write("group.yaml", format!("name: a\nsource: {{ group: {} }}", "x".repeat(1_025)));
    terminal.write("no-yaml/notes.txt", "");
    for name in ["copies/a.yaml", "copies/b.yaml"] {
        terminal.write(name, std::fs::read(terminal.path("pipeline.yaml")).unwrap());
    }
    for path in
        ["missing.yaml", "utf-16.yaml", "large.yaml", "references.yaml", "group.yaml", "no-yaml", "copies"]
    {
        terminal.run(&format!("validate {path}"));
    }
    terminal.run("held list copies");
    terminal.assert_golden("unreadable-files");
}
