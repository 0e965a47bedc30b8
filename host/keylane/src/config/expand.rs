//! `${VAR}`, `${VAR:-default}` and `${file:PATH}`. They are replaced after parsing, so what they bring
//! in stays one value, whatever characters it has.

use std::path::Path;

use super::files::read_text;

pub struct Expander<'a> {
    /// Where relative paths start.
    pub folder: &'a Path,
    pub variable: &'a dyn Fn(&str) -> Option<String>,
}

impl Expander<'_> {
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
            expanded.extend([before, &self.resolve(reference)?]);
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
