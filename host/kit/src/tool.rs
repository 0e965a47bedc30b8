//! Runs a compiler or a package manager in a project.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{anyhow, ensure};

/// The commands that install a program.
#[derive(Clone, Copy)]
pub(crate) struct Install {
    pub debian: &'static str,
    pub macos: &'static str,
}

impl Install {
    pub fn missing(self, what: &str) -> anyhow::Error {
        match cfg!(target_os = "macos") {
            true => anyhow!("{what} is missing. Install it with:\n  {}", self.macos),
            false => anyhow!("{what} is missing. On Debian or Ubuntu, install it with:\n  {}", self.debian),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Toolchain<'a> {
    pub project: &'a Path,
    pub install: Install,
}

impl Toolchain<'_> {
    /// `words` are arguments with spaces between them.
    pub fn command(&self, program: impl AsRef<OsStr>, words: &str) -> Command {
        let mut command = Command::new(program);
        command.args(words.split_whitespace()).current_dir(self.project).stdin(Stdio::null());
        command.stdout(io::stderr()).stderr(io::stderr());
        command
    }

    /// Returns the command's standard output, if that is piped.
    pub fn run(&self, command: &mut Command) -> anyhow::Result<String> {
        let name = Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
        tracing::debug!("running {command:?}");
        let output = command.output().map_err(|error| match error.kind() {
            ErrorKind::NotFound => self.install.missing(&format!("`{name}`")),
            _ => anyhow!("can't run `{name}`: {error}"),
        })?;
        ensure!(output.status.success(), "`{name}` failed ({})", output.status);
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Calls `fetch` to fill the folder `into`, unless it has already been filled for this `list` of packages.
    pub fn fetch(
        &self,
        list: &str,
        into: &str,
        fetch: impl FnOnce() -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let wanted = std::fs::read(self.project.join(list)).map_err(|error| anyhow!("{list}: {error}"))?;
        let marker = self.project.join(into).join(".keylane-fetched");
        if std::fs::read(&marker).ok().as_ref() != Some(&wanted) {
            tracing::info!("fetching the packages of {list} into {into}");
            fetch()?;
            std::fs::write(marker, wanted)?;
        }
        Ok(())
    }
}
