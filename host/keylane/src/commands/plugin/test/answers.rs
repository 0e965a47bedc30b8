//! The answers of the stand-in HTTP server: the rules in `answers.jsonl`, and what is answered when no rule matches.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use keylane_config::{StartupError, read_text};
use keylane_core::text::{matches_wildcards, quote};
use keylane_core::value::json::Json;
use keylane_runtime::source::bytes_of;

use super::fences::search;

const FIELDS: [&str; 8] = ["method", "path", "contains", "times", "fence", "status", "headers", "body"];
const MAX_RULES: usize = 1_000;
const MAX_TIMES: i64 = 1_000;
/// The fences of the test's other requests are higher.
const MAX_FENCE: i64 = 1_000_000_000_000_000;

const TOKEN: &str = r#"{"access_token":"test-token","token_type":"Bearer","expires_in":3600}"#;

#[derive(Default)]
pub struct Answers {
    rules: Vec<Rule>,
}

struct Rule {
    line: usize,
    condition: Condition,
    /// How many requests the rule answers. A rule with this limit is part of the *sequence*.
    times: Option<u32>,
    times_left: AtomicU32,
    was_used: AtomicBool,
    status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
}

#[derive(PartialEq, Eq)]
struct Condition {
    method: Option<Method>,
    path: Option<String>,
    contains: Option<String>,
    /// The rule answers only a late request, as a server does that has this fence.
    fence: Option<u64>,
}

impl Answers {
    pub fn read(file: &Path) -> Result<Self, StartupError> {
        let text = read_text(file).map_err(|error| StartupError::file(file, error))?;
        Self::parse(&text)
            .map_err(|(line, error)| StartupError::Usage(format!("{}:{line}: {error}", file.display())))
    }

    fn parse(text: &str) -> Result<Self, (usize, String)> {
        let mut rules = Vec::<Rule>::new();
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
        for (line, text) in lines.filter(|(_, text)| !text.trim().is_empty()) {
            let rule = Rule::parse(line, text).map_err(|error| (line, error))?;
            if let Some(earlier) =
                rules.iter().find(|old| old.times.is_none() && old.condition == rule.condition)
            {
                let reason = format!(
                    r#"line {} answers all of these requests; for answers in sequence, add "times": 1 to that line"#,
                    earlier.line
                );
                return Err((line, reason));
            }
            let first_fence = rules.iter().find_map(|old| old.condition.fence);
            if let Some((fence, first)) = rule.condition.fence.zip(first_fence)
                && fence != first
            {
                return Err((line, format!("`fence` must be {first}, as on the earlier lines")));
            }
            if rules.len() == MAX_RULES {
                return Err((line, format!("the file has more than {MAX_RULES} answers")));
            }
            rules.push(rule);
        }
        Ok(Self { rules })
    }

    pub fn has_sequence(&self) -> bool {
        self.rules.iter().any(|rule| rule.times.is_some())
    }

    /// Prepares a run. Unless the run `follows_sequence`, the rules with `times` answer nothing.
    pub fn rewind(&self, follows_sequence: bool) {
        for rule in &self.rules {
            rule.times_left.store(rule.times.filter(|_| follows_sequence).unwrap_or(0), Ordering::Relaxed);
        }
    }

    /// How many answers the sequence has left.
    pub fn left(&self) -> u32 {
        self.rules.iter().map(|rule| rule.times_left.load(Ordering::Relaxed)).sum()
    }

    /// The lines of the rules that no request has matched.
    pub fn unused(&self) -> impl Iterator<Item = usize> {
        self.usual().filter(|rule| !rule.was_used.load(Ordering::Relaxed)).map(|rule| rule.line)
    }

    /// The rules that are not for a late request.
    fn usual(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(|rule| rule.condition.fence.is_none())
    }

    /// The server's fence in the rules for a late request, if there are such rules.
    pub fn server_fence(&self) -> Option<u64> {
        self.rules.iter().find_map(|rule| rule.condition.fence)
    }

    /// The answer to a late request, if a rule matches it.
    pub fn refusal(&self, request: &Request<Bytes>) -> Option<Response<Bytes>> {
        let mut rules = self.rules.iter().filter(|rule| rule.condition.fence.is_some());
        rules.find(|rule| rule.condition.matches(request)).map(Rule::response)
    }

    pub fn has_refused(&self) -> bool {
        self.rules.iter().any(|rule| rule.condition.fence.is_some() && rule.was_used.load(Ordering::Relaxed))
    }

    /// Whether a rule gives this request an answer with content that a plugin could keep.
    pub fn has_content_for(&self, method: &str, url: &str, body: &Bytes) -> bool {
        Request::builder().method(method).uri(url).body(body.clone()).is_ok_and(|request| {
            let has_content = |rule: &Rule| rule.body != "{}" || rule.headers.len() > 1;
            self.usual().any(|rule| has_content(rule) && rule.condition.matches(&request))
        })
    }

    pub fn respond(&self, request: &Request<Bytes>) -> Response<Bytes> {
        self.scripted(request).unwrap_or_else(|| unscripted(request))
    }

    /// A fenced plugin must read the items of a bulk's answer, so by default it gets real ones.
    pub fn respond_to_fenced(&self, request: &Request<Bytes>) -> Response<Bytes> {
        self.scripted(request).or_else(|| search::respond(request, 0)).unwrap_or_else(|| unscripted(request))
    }

    fn scripted(&self, request: &Request<Bytes>) -> Option<Response<Bytes>> {
        self.usual().find(|rule| rule.condition.matches(request) && rule.take_turn()).map(Rule::response)
    }
}

fn unscripted(request: &Request<Bytes>) -> Response<Bytes> {
    let is_for_token = has_grant_parameter(request.body()) || has_grant_field(request.body());
    let mut response = Response::new(Bytes::from(if is_for_token { TOKEN } else { "{}" }));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// Whether `body` is the form with which OAuth asks for a token.
pub fn has_grant_parameter(body: &[u8]) -> bool {
    !body.starts_with(b"{") && body.split(|byte| *byte == b'&').any(|pair| pair.starts_with(b"grant_type="))
}

/// Some servers take that form as JSON.
fn has_grant_field(body: &[u8]) -> bool {
    Json::parse(body).is_ok_and(|json| json.text("grant_type").is_some())
}

impl Rule {
    fn parse(line: usize, text: &str) -> Result<Self, String> {
        let json = Json::parse(text.as_bytes()).map_err(|error| format!("the line is {error}"))?;
        if !matches!(json, Json::Object { .. }) {
            return Err(r#"a line must be an object, such as {"path": "/orders", "status": 201}"#.into());
        }
        if let Some((name, _)) = json.fields().iter().find(|(name, _)| !FIELDS.contains(&name.as_ref())) {
            return Err(format!("an answer has no field {}; it has {}", quote(name), FIELDS.join(", ")));
        }
        let method = json.text("method").and_then(|method| method.to_uppercase().parse::<Method>().ok());
        let path = json.text("path").filter(|path| path.starts_with(['/', '*'])).map(str::to_owned);
        let times = json.integer("times").filter(|times| (1..=MAX_TIMES).contains(times));
        let fence =
            json.integer("fence").filter(|fence| (2..=MAX_FENCE).contains(fence)).map(i64::unsigned_abs);
        if fence.is_some() && times.is_some() {
            return Err("an answer can't have both `fence` and `times`".into());
        }
        let status = json.integer("status").filter(|status| (200..600).contains(status));
        let status = status.and_then(|status| StatusCode::from_u16(status as u16).ok());
        let mut headers =
            checked(&json, "headers", json.field("headers").and_then(header_map), r#"{"name": "value"}"#)?
                .unwrap_or_default();
        let content_type = if json.text("body").is_some() { "text/plain" } else { "application/json" };
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(content_type));
        Ok(Self {
            line,
            condition: Condition {
                method: checked(&json, "method", method, "an HTTP method")?,
                path: checked(&json, "path", path, "a path that starts with / or *, without the host")?,
                contains: checked(&json, "contains", json.text("contains").map(str::to_owned), "a string")?,
                fence: checked(&json, "fence", fence, &format!("an integer from 2 to {MAX_FENCE}"))?,
            },
            times: checked(&json, "times", times, &format!("an integer from 1 to {MAX_TIMES}"))?
                .map(|times| times as u32),
            times_left: AtomicU32::new(0),
            was_used: AtomicBool::new(false),
            status: checked(&json, "status", status, "an integer from 200 to 599")?.unwrap_or_default(),
            headers,
            body: json.field("body").map_or(Some("{}".into()), bytes_of).unwrap_or_default(),
        })
    }

    fn response(&self) -> Response<Bytes> {
        self.was_used.store(true, Ordering::Relaxed);
        let mut response = Response::new(self.body.clone());
        *response.status_mut() = self.status;
        *response.headers_mut() = self.headers.clone();
        response
    }

    /// Counts one request against `times`. Returns false if the rule is used up.
    fn take_turn(&self) -> bool {
        let count_down = |left: u32| left.checked_sub(1);
        self.times.is_none()
            || self.times_left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, count_down).is_ok()
    }
}

/// Fails if the field `name` is present, and yet nothing was `parsed` from it.
fn checked<T>(json: &Json<'_>, name: &str, parsed: Option<T>, expected: &str) -> Result<Option<T>, String> {
    match parsed {
        None if json.field(name).is_some() => Err(format!("`{name}` must be {expected}")),
        parsed => Ok(parsed),
    }
}

fn header_map(json: &Json<'_>) -> Option<HeaderMap> {
    let Json::Object { fields, .. } = json else { return None };
    let mut headers = HeaderMap::new();
    for (name, value) in fields {
        let value = HeaderValue::from_bytes(&bytes_of(value)?).ok()?;
        headers.try_append(name.parse::<HeaderName>().ok()?, value).ok()?;
    }
    // The default content type needs room too.
    headers.try_reserve(1).ok()?;
    Some(headers)
}

impl Condition {
    fn matches(&self, request: &Request<Bytes>) -> bool {
        let uri = request.uri();
        let fits = |pattern: &String| match uri.path_and_query() {
            Some(whole) if pattern.contains('?') => matches_wildcards(pattern, whole.as_str()),
            _ => matches_wildcards(pattern, uri.path()),
        };
        self.method.as_ref().is_none_or(|method| method == request.method())
            && self.path.as_ref().is_none_or(fits)
            && self
                .contains
                .as_ref()
                .is_none_or(|text| String::from_utf8_lossy(request.body()).contains(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ask(answers: &Answers, method: &str, path: &str, body: &'static str) -> Response<Bytes> {
        answers.respond(
            &Request::builder().method(method).uri(format!("http://a{path}")).body(body.into()).unwrap(),
        )
    }

    #[test]
    fn the_first_rule_that_matches_answers_until_it_is_used_up() {
        let text = "\u{feff}{\"method\": \"post\", \"path\": \"/a/*\", \"times\": 2, \"status\": 429, \"headers\": {\"Retry-After\": 1}}\r\n\r\n\
            {\"contains\": \"bad\", \"status\": 400, \"body\": \"no\"}\n\
            {\"path\": \"/a/*\", \"status\": 201, \"body\": {\"n\": 1.0}}\n\
            {\"path\": \"/never?x=*\"}";
        let answers = Answers::parse(text).unwrap();
        let status = |method, path, body| ask(&answers, method, path, body).status().as_u16();
        answers.rewind(true);
        assert_eq!(ask(&answers, "POST", "/a/1?q", "").headers()["retry-after"], "1");
        let statuses =
            [("GET", "/a/1", ""), ("POST", "/a/1", ""), ("POST", "/a/1", ""), ("POST", "/b", "bad")];
        assert_eq!(statuses.map(|(method, path, body)| status(method, path, body)), [201, 429, 201, 400]);
        answers.rewind(false);
        assert_eq!(ask(&answers, "POST", "/a/1", "").body(), r#"{"n": 1.0}"#);
        assert_eq!(ask(&answers, "POST", "/never", "").body(), "{}");
        assert_eq!(answers.unused().collect::<Vec<_>>(), [5]);
    }

    #[test]
    fn a_token_request_gets_a_token_with_no_rule() {
        for body in ["scope=a&grant_type=client_credentials", r#"{"grant_type": "client_credentials"}"#] {
            assert_eq!(ask(&Answers::default(), "POST", "/any", body).body(), TOKEN);
        }
    }

    #[test]
    fn a_wrong_rule_names_its_line_and_field() {
        for (text, line, error) in [
            ("[]", 1, "must be an object"),
            ("\n{\"url\": \"/a\"}", 2, "no field \"url\""),
            (r#"{"path": "http://a/b"}"#, 1, "without the host"),
            (r#"{"status": 99}"#, 1, "`status`"),
            (r#"{"times": 0}"#, 1, "`times`"),
            (r#"{"fence": 1}"#, 1, "`fence` must be an integer from 2"),
            (r#"{"fence": 5, "times": 1}"#, 1, "both"),
            ("{\"fence\": 5}\n{\"fence\": 6}", 2, "must be 5"),
            (r#"{"headers": {"a b": "c"}}"#, 1, "`headers`"),
            ("{\"status\": 503}\n{\"status\": 200}", 2, "add \"times\": 1"),
        ] {
            let found = Answers::parse(text).err().unwrap();
            assert!(found.0 == line && found.1.contains(error), "{found:?}");
        }
    }
}
