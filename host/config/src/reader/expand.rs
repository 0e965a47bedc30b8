//! `${VAR}`, `${VAR:-default}` and `${file:PATH}`. They are replaced after parsing, so what they bring
//! in stays one value, whatever characters it has.

use std::cell::Cell;
use std::path::Path;

use super::files::read_text;
use super::yaml::MAX_EXPANDED_BYTES;

pub struct Expander<'a> {
    /// Where relative paths start.
    folder: &'a Path,
    variable: &'a dyn Fn(&str) -> Option<String>,
    /// How many bytes references have brought in.
    brought: Cell<usize>,
}

impl<'a> Expander<'a> {
    pub fn new(folder: &'a Path, variable: &'a dyn Fn(&str) -> Option<String>) -> Self {
        Self { folder, variable, brought: Cell::new(0) }
    }

    pub fn expand(&self, text: &str) -> Result<String, String> {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                expanded.extend([before, "${"]);
                rest = after;
                continue;
            }
            let (reference, after) =
                after.split_once('}').ok_or("a `${` has no `}`; write `$${` for those two characters")?;
            let value = self.resolve(reference)?;
            self.brought.update(|brought| brought + value.len());
            if self.brought.get() > MAX_EXPANDED_BYTES {
                return Err(format!("references bring in more than {} MiB", MAX_EXPANDED_BYTES >> 20));
            }
            expanded.extend([before, &value]);
            rest = after;
        }
        Ok(expanded + rest)
    }

    fn resolve(&self, reference: &str) -> Result<String, String> {
        if reference.contains("${") {
            return Err("one `${…}` can't be inside another".into());
        }
        if let Some(path) = reference.strip_prefix("file:") {
            let text =
                read_text(&self.folder.join(path)).map_err(|why| format!("can't read {path}: {why}"))?;
            return Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned());
        }
        let (name, default) =
            reference.split_once(":-").map_or((reference, None), |(name, default)| (name, Some(default)));
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err("a reference is `${VAR}`, `${VAR:-default}` or `${file:PATH}`".into());
        }
        let value = (self.variable)(name).filter(|value| !value.is_empty() || default.is_none());
        value
            .or(default.map(str::to_owned))
            .ok_or_else(|| format!("the environment variable {name} is not set"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TEXT: &str = "[a${}:é-]{0,10}";

    proptest! {
        #![proptest_config(crate::tests::seeded())]

        #[test]
        fn any_text_can_be_escaped(text in TEXT) {
            let expanded = Expander::new(Path::new(""), &|_| None).expand(&text.replace("${", "$${"));
            prop_assert_eq!(expanded, Ok(text));
        }

        #[test]
        fn what_is_brought_in_is_not_expanded_again(value in TEXT) {
            let expanded = Expander::new(Path::new(""), &|_| Some(value.clone())).expand("<${A}>${A}");
            prop_assert_eq!(expanded, Ok(format!("<{value}>{value}")));
        }
    }
}
