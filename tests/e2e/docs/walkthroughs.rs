//! Runs the shell commands of the tutorial and of the README's first pipeline, as a reader would paste them.

use std::os::unix::fs::symlink;
use std::process::Command;

use keylane_core::guard::held::Reason;
use keylane_harness::{Database, Process, Server, Topic};

use super::markdown::{CodeBlock, Page};
use crate::{BINARY, repository};

/// The pages show partition numbers from the broker of `scripts/services`, which gives a new topic this many.
const PARTITIONS: i32 = 6;

/// Stands in for the reader's checkout, with a database and a topic that no other test uses.
struct Checkout {
    database: Database,
    topic: Topic,
    /// The page's pipeline name and topic name. Both are replaced by the name of `topic`.
    names: [&'static str; 2],
}

impl Checkout {
    fn new(names: [&'static str; 2]) -> Self {
        let database = Database::new(Server::Mysql);
        let scripts = database.folder().join("scripts");
        std::fs::create_dir(&scripts).unwrap();
        for name in ["sql", "lib"] {
            symlink(repository("scripts").join(name), scripts.join(name)).unwrap();
        }
        Self { database, topic: Topic::new(PARTITIONS), names }
    }

    /// Runs each `sh` block, and compares its output with the `text` block after it. If no `text` block follows, the
    /// commands must print nothing. Returns how many outputs the page shows.
    fn follow<'a>(&self, blocks: impl Iterator<Item = &'a CodeBlock>) -> usize {
        let mut blocks = blocks.peekable();
        let mut shown_outputs = 0;
        while let Some(commands) = blocks.next() {
            assert_eq!(commands.language, "sh", "no commands come before:\n{}", commands.text);
            // The test run has already built keylane, and it manages the servers.
            if commands.text.contains("scripts/services") {
                continue;
            }
            let shown = blocks.next_if(|block| block.language == "text").map(|block| block.text.as_str());
            shown_outputs += usize::from(shown.is_some());
            let printed = self.run(&commands.text);
            assert_eq!(
                comparable(&printed),
                comparable(&self.rename(shown.unwrap_or_default())),
                "the commands under {:?} printed:\n{printed}",
                commands.heading
            );
        }
        shown_outputs
    }

    fn run(&self, commands: &str) -> String {
        let script = format!("keylane() {{ \"$KEYLANE_BINARY\" \"$@\"; }}\n{}", self.rename(commands));
        let mut bash = Command::new("bash");
        bash.args(["-euo", "pipefail", "-c", &script]).current_dir(self.database.folder());
        bash.env("KEYLANE_BINARY", BINARY).env("MYSQL_URL", &self.database.url);
        Process::start(&mut bash, "").wait().expect(0, "").stdout
    }

    fn rename(&self, text: &str) -> String {
        self.names.iter().fold(text.to_owned(), |text, name| text.replace(name, &self.topic.name))
    }
}

/// Removes what differs between runs: the width of columns, timestamps, ages such as `3s`, and the row numbers of
/// held records.
fn comparable(output: &str) -> Vec<String> {
    let is_time = |word: &str| {
        let word = word.trim_end_matches(['.', ',', ':', ')']);
        let is_age = word.strip_suffix('s').is_some_and(|seconds| seconds.parse::<u32>().is_ok());
        is_age || word.parse::<jiff::Timestamp>().is_ok()
    };
    let line = |line: &str| {
        let mut words: Vec<&str> =
            line.split_whitespace().map(|word| if is_time(word) { "TIME" } else { word }).collect();
        if line.starts_with(' ')
            && let [row, reason, ..] = &mut words[..]
            && Reason::from_name(reason).is_some()
            && row.parse::<u64>().is_ok()
        {
            *row = "ROW";
        }
        words.join(" ")
    };
    output.lines().map(line).collect()
}

#[test]
fn the_first_pipeline_prints_what_the_readme_shows() {
    let page = Page::read(&repository("README.md"));
    let blocks = page.blocks.iter().filter(|block| block.heading == "Your first pipeline");
    assert_eq!(Checkout::new(["first-pipeline", "customer-updates"]).follow(blocks), 1);
}

#[test]
fn the_tutorial_prints_what_it_shows() {
    let page = Page::read(&repository("docs/start/tutorial.md"));
    assert_eq!(Checkout::new(["parcel-tracking", "parcel-events"]).follow(page.blocks.iter()), 7);
}

#[test]
fn the_runbook_prints_what_it_shows() {
    let page = Page::read(&repository("docs/how-to/incidents.md"));
    assert_eq!(Checkout::new(["price-list", "price-changes"]).follow(page.blocks.iter()), 9);
}
