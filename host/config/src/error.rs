//! Errors in a pipeline's file, and other errors that stop a command before it starts.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use keylane_core::Failure;

/// Reading stops after this many errors. A file with more is probably not a pipeline.
pub const MAX_ERRORS: usize = 100;

/// A command stopped before it read a record or changed anything. It gives exit code 2; any other error gives 1.
#[derive(Debug, thiserror::Error)]
pub enum StartupError {
    #[error("{}", list(path, errors))]
    Config { path: PathBuf, errors: Vec<ConfigError> },
    /// A file or folder can't be read, or doesn't contain what the command needs.
    #[error("{}: {reason}", path.display())]
    File { path: PathBuf, reason: String },
    /// The pipeline in `path` failed a check against Kafka, the store or the schema registry.
    #[error("{}: {failure}", path.display())]
    Check { path: PathBuf, failure: Box<Failure> },
    #[error("{} and {} are both named `{name}`, and would share guard rows", first.display(), second.display())]
    DuplicateName { name: String, first: PathBuf, second: PathBuf },
    /// The command's arguments or input are wrong.
    #[error("{0}")]
    Usage(String),
    /// The command doesn't apply to this pipeline, or to the present state of its store.
    #[error("{0}")]
    Precondition(String),
    /// The process can't set up something that it needs, such as a port or the WebAssembly engine.
    #[error("{0}")]
    Setup(String),
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
    Several(Vec<StartupError>),
}

impl StartupError {
    pub fn file(path: &Path, reason: impl Display) -> Self {
        Self::File { path: path.to_owned(), reason: format!("{reason:#}") }
    }

    pub fn check(path: &Path, failure: Failure) -> Self {
        Self::Check { path: path.to_owned(), failure: Box::new(failure) }
    }

    /// Fails with all of `errors`, if there are any.
    pub fn all(errors: Vec<Self>) -> Result<(), Self> {
        if errors.is_empty() { Ok(()) } else { Err(Self::Several(errors)) }
    }

    pub(crate) fn config(path: &Path, mut errors: Vec<ConfigError>) -> Self {
        errors.sort_by_key(|error| error.line);
        Self::Config { path: path.to_owned(), errors }
    }
}

fn list(path: &Path, errors: &[ConfigError]) -> String {
    let heading = match errors.len() {
        0 | 1 => None,
        count @ ..MAX_ERRORS => Some(format!("the configuration has {count} errors")),
        count => Some(format!("the configuration has {count} errors, and there may be more")),
    };
    let lines = errors.iter().map(|error| format!("{}:{error}", path.display()));
    heading.into_iter().chain(lines).collect::<Vec<_>>().join("\n")
}

/// One error in a pipeline's file. It never quotes a value, since any value may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{line}: {kind}")]
pub struct ConfigError {
    pub line: usize,
    pub kind: ConfigErrorKind,
}

/// Each `key` is a whole path, such as `source.format`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfigErrorKind {
    #[error(transparent)]
    Yaml(YamlError),
    #[error("a pipeline must be a mapping with the keys `name`, `source`, `store` and `plugin`")]
    NotAPipeline,
    #[error("unknown key `{key}`{}", suggestion.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default())]
    UnknownKey { key: String, suggestion: Option<&'static str> },
    #[error("`{key}` is missing{}", example.as_ref().map(|line| format!("; add a line such as `{line}`")).unwrap_or_default())]
    MissingKey { key: String, example: Option<String> },
    #[error("`{key}`: {reason}")]
    InvalidValue { key: String, reason: String },
    /// The plugin can't be loaded, or needs more than `allow` grants.
    #[error("the plugin `{name}`: {reason}")]
    Plugin { name: String, reason: String },
}

/// The text is not one YAML document within keylane's limits, so no key was read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum YamlError {
    #[error(
        "invalid YAML: {0}. Indent with spaces, and put quotes around a value that contains [, {{, # or `: `"
    )]
    Syntax(String),
    /// Text that is copied from a web page often has this character, and no editor shows it.
    #[error("invalid YAML: this line has a no-break space (U+00A0); replace it with an ordinary space")]
    NoBreakSpace,
    #[error("the file is empty")]
    Empty,
    #[error("a file can hold only one pipeline; move this second document to its own file")]
    SecondDocument,
    #[error("the YAML is nested deeper than {levels} levels")]
    TooDeep { levels: usize },
    #[error("the file expands to more than {mebibytes} MiB")]
    TooLarge { mebibytes: usize },
    #[error("an alias can't be inside its own anchor")]
    RecursiveAlias,
    #[error("a key must be text")]
    KeyIsNotText,
    #[error("`{key}` is already set on line {first_line}")]
    DuplicateKey { key: String, first_line: usize },
}

impl YamlError {
    pub(crate) fn at(self, line: usize) -> ConfigError {
        ConfigError { line, kind: ConfigErrorKind::Yaml(self) }
    }
}
