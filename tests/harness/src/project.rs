//! A plugin's folder, and the commands that run in it.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Finished, LONG_TIMEOUT, Process};

pub const LANGUAGES: [&str; 5] = ["rust", "python", "js", "go", "c"];

pub struct Project {
    binary: &'static str,
    pub folder: PathBuf,
    variables: Vec<(&'static str, String)>,
}

impl Project {
    /// `plugin new` in a new folder under `scratch`.
    pub fn new(binary: &'static str, language: &str, scratch: &Path) -> Self {
        Self::named(binary, language, language, scratch)
    }

    /// Tests that may run at once need different names.
    pub fn named(binary: &'static str, name: &str, language: &str, scratch: &Path) -> Self {
        Self::create(binary, name, &format!("--lang {language}"), scratch)
    }

    /// The project of a transform step.
    pub fn step(binary: &'static str, name: &str, language: &str, scratch: &Path) -> Self {
        Self::create(binary, name, &format!("--lang {language} --transform"), scratch)
    }

    fn create(binary: &'static str, name: &str, flags: &str, scratch: &Path) -> Self {
        let project = Self::at(binary, scratch.join(name), scratch);
        let _ = std::fs::remove_dir_all(&project.folder);
        std::fs::create_dir_all(&project.folder).unwrap();
        project.keylane(&format!("plugin new . {flags}")).expect(0, "");
        project
    }

    /// Copies the files of `source` that git doesn't ignore into `folder`.
    pub fn copy(binary: &'static str, source: &Path, folder: &Path, scratch: &Path) -> Self {
        let project = Self::at(binary, folder.to_owned(), scratch);
        let mut git = Command::new("git");
        git.args(["ls-files", "--cached", "--others", "--exclude-standard"]).current_dir(source);
        for file in Process::start(&mut git, "").wait().expect(0, "").stdout.lines() {
            project.write(file, std::fs::read(source.join(file)).unwrap());
        }
        project
    }

    /// All Rust projects share one target folder.
    fn at(binary: &'static str, folder: PathBuf, scratch: &Path) -> Self {
        Self {
            binary,
            folder,
            variables: vec![("CARGO_TARGET_DIR", scratch.join("cargo").display().to_string())],
        }
    }

    /// Sets an environment variable for the project's commands.
    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.to_owned()));
        self
    }

    #[track_caller]
    pub fn keylane(&self, words: &str) -> Finished {
        let mut command = Command::new(self.binary);
        Process::start(
            command.args(words.split(' ')).current_dir(&self.folder).envs(self.variables.clone()),
            "",
        )
        .wait_within(LONG_TIMEOUT)
    }

    /// Builds the plugin, and loads it once to fill keylane's compile cache. The first load of a large plugin can take
    /// longer than the timeout of an ordinary command.
    #[track_caller]
    pub fn build(&self) -> Vec<u8> {
        self.keylane("plugin build").expect(0, "");
        self.keylane("plugin inspect plugin.wasm");
        std::fs::read(self.folder.join("plugin.wasm")).unwrap()
    }

    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.folder.join(file)).unwrap()
    }

    pub fn write(&self, file: &str, bytes: impl AsRef<[u8]>) {
        let path = self.folder.join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
}

/// One call of a plugin's `write`, as `--verbose` logs it.
#[derive(Debug)]
pub struct Write {
    pub hash: String,
    pub records: u64,
    pub microseconds: u64,
    pub kibibytes: u64,
}

impl Write {
    pub fn in_log(log: &str) -> Vec<Self> {
        let read = |line: &str| {
            let (hash, rest) = line.split_once("the plugin ")?.1.split_once(" had ")?;
            let mut numbers = rest.split(' ').filter_map(|word| word.parse().ok());
            let records = numbers.next()?;
            let microseconds = numbers.next()?;
            let kibibytes = numbers.next()?;
            Some(Self { hash: hash.to_owned(), records, microseconds, kibibytes })
        };
        log.lines().filter_map(read).collect()
    }
}
