//! The setting `url`. A record can fill in parts of the path and the query, but can't change the server, or the number
//! and meaning of those parts.

use keylane_parts::http::server_of;
use keylane_parts::template::Template;
use keylane_sdk::{Contract, Record};
use keylane_syntax::selector::Selector;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

/// Everything except RFC 3986's unreserved characters.
pub const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone, Default)]
pub struct Url {
    template: Template,
    /// `host` or `host:port`.
    pub server: String,
}

impl Url {
    pub fn parse(text: &str, contract: &mut Contract) -> Result<Self, &'static str> {
        let template = Template::parse(text, contract);
        let has_whole_server =
            template.start.split_once("://").is_some_and(|(_, rest)| rest.contains(['/', '?']));
        if !template.fields.is_empty() && !has_whole_server {
            return Err(
                "can have selectors only in its path and its query, so that no record chooses the server",
            );
        }
        let ends_in_an_escape = |text: &str| text.bytes().rev().take(2).any(|byte| byte == b'%');
        if template.texts().take(template.fields.len()).any(ends_in_an_escape) {
            return Err("has a `%` just before a selector; write a percent sign as %25");
        }
        Ok(Self { server: server_of(&template.sample())?, template })
    }

    pub fn fill(&self, record: &Record) -> Result<String, String> {
        let filled = self.template.fill(record, |value, before| match value {
            // Servers and proxies drop or resolve these segments, even if they are percent-encoded.
            b"" if !before.contains('?') => Err("it is empty, which would change the path"),
            b"." | b".." if !before.contains('?') => Err("it is `.` or `..`, which would change the path"),
            _ => Ok(percent_encode(value, ENCODED).to_string()),
        });
        filled.map_err(|error| format!("the URL {error}"))
    }

    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        self.template.selectors()
    }

    /// The selectors that are in the path, and so name the resource.
    pub fn path_selectors(&self) -> impl Iterator<Item = &Selector> {
        let before_each = self.template.texts().take_while(|text| !text.contains('?'));
        self.selectors().zip(before_each).map(|(selector, _)| selector)
    }

    pub fn has_other_braces_in_path(&self) -> bool {
        self.template.sample().split('?').next().is_some_and(|path| path.contains('{'))
    }
}

#[cfg(test)]
mod tests {
    use keylane_parts::fixtures::{contract, record};

    use super::*;

    fn fill(url: &str, value: &str) -> Result<String, String> {
        Url::parse(url, &mut contract()).unwrap().fill(&record(Some(value.into())))
    }

    #[test]
    fn a_value_stays_inside_its_segment_or_its_parameter() {
        let encoded = "..%2Fa%5Cb%3Fc%23d%40e%0D%0A%20%26%3D%3B%252F%C3%A9";
        assert_eq!(
            fill("http://h/{value.x}/z?q={value.x}&r", "../a\\b?c#d@e\r\n &=;%2Fé").unwrap(),
            format!("http://h/{encoded}/z?q={encoded}&r")
        );
        for value in ["", ".", ".."] {
            assert!(fill("http://h/a/{value.x}", value).unwrap_err().ends_with("would change the path"));
            assert_eq!(fill("http://h?q={value.x}", value).unwrap(), format!("http://h?q={value}"));
        }
    }

    #[test]
    fn no_selector_can_choose_the_server_or_complete_an_escape() {
        let error = |url| Url::parse(url, &mut contract()).err().unwrap_or_default();
        for url in
            ["{key}", "{key}://h/", "http://{key}/", "http://h{key}", "http://h:{key}/", "http://a.{key}.b/"]
        {
            assert!(error(url).contains("no record chooses the server"), "{url}");
        }
        for url in ["http://h/%{key}", "http://h/{topic}/%2{key}"] {
            assert!(error(url).contains("%25"), "{url}");
        }
        assert_eq!(error("http://h/%20{key}"), "");
    }
}
