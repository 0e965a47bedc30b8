//! Expands `${VAR}`, `${VAR:-default}` and `${file:PATH}`.
//!
//! References are expanded after the YAML is parsed, so the result stays one value, whatever characters it has.

use std::cell::Cell;
use std::io;
use std::path::Path;

use keylane_core::secret::{MASK, has_credentials, is_plain_name};

use super::yaml::MAX_EXPANDED_BYTES;
use crate::files::read_text;

/// Looks up an environment variable.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Debug, thiserror::Error)]
pub enum ExpandError {
    #[error("a `${{` has no closing `}}`; for a literal `${{`, write `$${{`")]
    Unclosed,
    #[error("one `${{…}}` can't be inside another")]
    Nested,
    #[error("a reference must be `${{VAR}}`, `${{VAR:-default}}` or `${{file:PATH}}`")]
    Malformed,
    #[error("the environment variable {0} is not set")]
    Unset(String),
    #[error("can't read {path}: {error}")]
    File { path: String, error: io::Error },
    #[error("the file's `${{…}}` references expand to more than {} MiB", MAX_EXPANDED_BYTES >> 20)]
    TooLarge,
}

pub struct Expander<'a> {
    /// Where relative paths start.
    folder: &'a Path,
    variables: Variables<'a>,
    /// The total size of the variables and files that have been inserted.
    inserted_bytes: Cell<usize>,
}

impl<'a> Expander<'a> {
    pub fn new(folder: &'a Path, variables: Variables<'a>) -> Self {
        Self { folder, variables, inserted_bytes: Cell::new(0) }
    }

    pub fn expand(&self, text: &str) -> Result<String, ExpandError> {
        let mut expanded = String::new();
        let mut remaining = text;
        while let Some((before, after)) = remaining.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                expanded.extend([before, "${"]);
                remaining = after;
                continue;
            }
            let (reference, after) = after.split_once('}').ok_or(ExpandError::Unclosed)?;
            let value = self.resolve(reference)?;
            self.inserted_bytes.update(|bytes| bytes + value.len());
            if self.inserted_bytes.get() > MAX_EXPANDED_BYTES {
                return Err(ExpandError::TooLarge);
            }
            expanded.extend([before, &value]);
            remaining = after;
        }
        Ok(expanded + remaining)
    }

    fn resolve(&self, reference: &str) -> Result<String, ExpandError> {
        if reference.contains("${") {
            return Err(ExpandError::Nested);
        }
        if let Some(path) = reference.strip_prefix("file:") {
            let shown = if has_credentials(path) { MASK } else { path };
            let text = read_text(&self.folder.join(path))
                .map_err(|error| ExpandError::File { path: shown.to_owned(), error })?;
            return Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned());
        }
        let (name, default) =
            reference.split_once(":-").map_or((reference, None), |(name, default)| (name, Some(default)));
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(ExpandError::Malformed);
        }
        let value = (self.variables)(name).filter(|value| !value.is_empty() || default.is_none());
        // The braces may hold the secret itself, in place of its variable's name.
        let is_usual_name = is_plain_name(name) || !name.contains(char::is_lowercase);
        let shown = if is_usual_name { name } else { MASK };
        value.or(default.map(str::to_owned)).ok_or_else(|| ExpandError::Unset(shown.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TEXT: &str = "[a${}:é-]{0,10}";

    proptest! {
        #![proptest_config(keylane_core::fixtures::seeded())]

        #[test]
        fn any_text_can_be_escaped(text in TEXT) {
            let expanded = Expander::new(Path::new(""), &|_| None).expand(&text.replace("${", "$${"));
            prop_assert_eq!(expanded.unwrap(), text);
        }

        #[test]
        fn an_inserted_value_is_not_expanded_again(value in TEXT) {
            let expanded = Expander::new(Path::new(""), &|_| Some(value.clone())).expand("<${A}>${A}");
            prop_assert_eq!(expanded.unwrap(), format!("<{value}>{value}"));
        }
    }
}
