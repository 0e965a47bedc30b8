//! The languages, and how to tell their projects apart.

use std::path::Path;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Rust,
    Python,
    Js,
    Go,
    C,
}

impl Language {
    pub const ALL: [Self; 5] = [Self::Rust, Self::Python, Self::Js, Self::Go, Self::C];

    /// The language of the project in `folder`.
    pub fn of(folder: &Path) -> Option<Self> {
        Self::ALL.into_iter().find(|language| folder.join(language.marker()).is_file())
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Python => "python",
            Self::Js => "js",
            Self::Go => "go",
            Self::C => "c",
        }
    }

    /// The file of a new project that has the plugin.
    pub fn source(self) -> &'static str {
        match self {
            Self::Rust => "src/lib.rs",
            Self::Python => "plugin.py",
            Self::Js => "plugin.ts",
            Self::Go => "plugin.go",
            Self::C => "plugin.c",
        }
    }

    /// The file that makes a folder a project of this language.
    pub(crate) fn marker(self) -> &'static str {
        match self {
            Self::Rust => "Cargo.toml",
            Self::Js => "package.json",
            Self::Go => "go.mod",
            Self::Python | Self::C => self.source(),
        }
    }

    /// Whether a build may depend on `file`.
    pub(crate) fn reads(self, file: &Path) -> bool {
        let extensions: &[&str] = match self {
            Self::Rust => &["rs", "toml"],
            Self::Python => &["py", "txt"],
            Self::Js => &["ts", "js", "json"],
            Self::Go => &["go", "mod"],
            Self::C => &["c", "h"],
        };
        file.extension().is_some_and(|extension| extensions.iter().any(|known| extension == *known))
    }
}

impl FromStr for Language {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.to_lowercase().as_str() {
            "rust" | "rs" => Ok(Self::Rust),
            "python" | "py" => Ok(Self::Python),
            "js" | "ts" | "javascript" | "typescript" => Ok(Self::Js),
            "go" | "golang" => Ok(Self::Go),
            "c" => Ok(Self::C),
            _ => Err(format!("the languages are {}", Self::ALL.map(Self::name).join(", "))),
        }
    }
}
