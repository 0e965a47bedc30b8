//! A client of Confluent's schema registry.

use std::collections::HashSet;
use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, StatusCode, header};
use http_body_util::{BodyExt, Empty, LengthLimitError, Limited};
use hyper_tls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use keylane_config::RegistryAddress;
use keylane_core::{Cause, Failure};
use keylane_formats::{Schema, SchemaId, SchemaRequest, SchemaText};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use url::Url;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_SCHEMA_BYTES: usize = 8 << 20;

/// The most references of one schema, including indirect references.
const MAX_REFERENCES: usize = 256;

/// The characters that are escaped in a subject's name.
const SUBJECT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub struct Registry {
    address: RegistryAddress,
    client: Client<HttpsConnector<HttpConnector>, Empty<Bytes>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    schema: String,
    schema_type: Option<String>,
    subject: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Clone, Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

/// The outer error is a failure of the registry. The inner error says why one schema is unavailable, and the
/// records with that schema are held.
type Answer<T> = Result<Result<T, String>, Failure>;

impl Registry {
    pub fn new(address: RegistryAddress) -> native_tls::Result<Self> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        let connector = HttpsConnector::from((tcp, address.tls.connector()?.into()));
        let client = Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build(connector);
        Ok(Self { address, client })
    }

    /// Checks that the registry answers and accepts the credentials.
    pub async fn check(&self) -> Result<(), Failure> {
        // Older registries lack the first route, and a user may lack permission for the second.
        match self.get("schemas/types").await {
            Err(failure) if !failure.is_transient() => {
                self.get("schemas/ids/1").await.map(drop).map_err(|_| failure)
            }
            answer => answer.map(drop),
        }
    }

    pub async fn schema(&self, request: &SchemaRequest) -> Answer<Schema> {
        let root = match self.root(request).await? {
            Ok(root) => root,
            Err(reason) => return Ok(Err(reason)),
        };
        // Depth first: a schema stays on the stack until all its references are fetched.
        let mut stack = vec![(String::new(), root)];
        let mut seen = HashSet::new();
        let mut references = Vec::new();
        while let Some((name, mut entry)) = stack.pop() {
            let Some(Reference { name: imported, subject, version }) =
                entry.references.as_mut().and_then(Vec::pop)
            else {
                if stack.is_empty() {
                    let kind = entry.schema_type.unwrap_or_else(|| "AVRO".into());
                    return Ok(Ok(Schema { kind, text: entry.schema, references }));
                }
                references.push(SchemaText { name, text: entry.schema });
                continue;
            };
            let subject = in_context_of(entry.subject.as_deref(), subject);
            stack.push((name, entry));
            if seen.insert(imported.clone()) && seen.len() <= MAX_REFERENCES {
                let version = if version < 0 { "latest".to_owned() } else { version.to_string() };
                let path = format!(
                    "subjects/{}/versions/{version}?deleted=true",
                    utf8_percent_encode(&subject, SUBJECT)
                );
                match self.entry(&path, &format!("its reference `{subject}`")).await? {
                    Ok(entry) => {
                        stack.push((imported, Entry { subject: entry.subject.or(Some(subject)), ..entry }))
                    }
                    Err(reason) => return Ok(Err(reason)),
                }
            } else if seen.len() > MAX_REFERENCES {
                break;
            }
        }
        Ok(Err(format!("it refers to more than {MAX_REFERENCES} other schemas")))
    }

    async fn root(&self, SchemaRequest { id, subject }: &SchemaRequest) -> Answer<Entry> {
        if let SchemaId::Guid(_) = id {
            return self.entry(&format!("schemas/guids/{id}"), "it").await;
        }
        let path = format!("schemas/ids/{id}");
        match self.entry(&format!("{path}?subject={}", utf8_percent_encode(subject, SUBJECT)), "it").await? {
            // With another subject naming strategy the subject is not derived from the topic, and some
            // registries then find nothing.
            Err(_) => self.entry(&path, "it").await,
            found => Ok(found),
        }
    }

    async fn entry(&self, path: &str, description: &str) -> Answer<Entry> {
        Ok(match self.get(path).await? {
            (StatusCode::PAYLOAD_TOO_LARGE, _) => {
                Err(format!("{description} is larger than {} MiB", MAX_SCHEMA_BYTES >> 20))
            }
            (status, _) if !status.is_success() => {
                Err(format!("the registry doesn't have {description} ({status})"))
            }
            (_, body) => Ok(serde_json::from_slice(&body).map_err(|_| {
                Failure::new(
                    Cause::RegistryMisconfigured,
                    format!("the server at {} is not a schema registry", self.address.urls[0]),
                )
            })?),
        })
    }

    /// Returns the response of the first server in `urls` that answers.
    async fn get(&self, path: &str) -> Result<(StatusCode, Bytes), Failure> {
        let mut last_error = String::new();
        for url in &self.address.urls {
            let reason = match tokio::time::timeout(TIMEOUT, self.send(url, path)).await {
                Ok(Ok((status, body))) if is_configuration_error(status, &body) => {
                    return Err(Failure::new(
                        Cause::RegistryRefused,
                        format!("the schema registry at {url} answers {status}"),
                    ));
                }
                Ok(Ok((status, _))) if status.is_server_error() || matches!(status.as_u16(), 408 | 429) => {
                    status.to_string()
                }
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(error)) => {
                    let cause =
                        std::iter::successors(Some::<&dyn Error>(&*error), |error| (*error).source()).last();
                    let cause = cause.map(ToString::to_string).unwrap_or_default();
                    if cause.contains("certificate") || cause.contains("wrong version number") {
                        return Err(Failure::new(
                            Cause::RegistryMisconfigured,
                            format!("TLS to the schema registry at {url} failed: {cause}"),
                        ));
                    }
                    cause
                }
                Err(_) => format!("no response in {} s", TIMEOUT.as_secs()),
            };
            last_error = format!("the schema registry at {url} is unavailable: {reason}");
        }
        Err(Failure::new(Cause::RegistryUnavailable, last_error))
    }

    async fn send(&self, url: &Url, path: &str) -> Result<(StatusCode, Bytes), Box<dyn Error + Send + Sync>> {
        let mut request = Request::get(format!("{}/{path}", url.as_str().trim_end_matches('/')))
            .header(header::ACCEPT, "application/vnd.schemaregistry.v1+json, application/json");
        if let Some(credentials) = &self.address.authorization {
            request = request.header(header::AUTHORIZATION, credentials);
        }
        let (head, body) = self.client.request(request.body(Empty::new())?).await?.into_parts();
        match Limited::new(body, MAX_SCHEMA_BYTES).collect().await {
            Err(error) if error.is::<LengthLimitError>() => Ok((StatusCode::PAYLOAD_TOO_LARGE, Bytes::new())),
            body => Ok((head.status, body?.to_bytes())),
        }
    }
}

/// A subject names its context as `:.context:subject`. A reference with no context is in the context of its
/// parent.
fn in_context_of(parent: Option<&str>, subject: String) -> String {
    match parent.and_then(|parent| parent.strip_prefix(":.")?.split_once(':')) {
        Some((context, _)) if !subject.starts_with(":.") => format!(":.{context}:{subject}"),
        _ => subject,
    }
}

/// Whether the response means a wrong URL or wrong credentials. For a missing subject, version or schema, a
/// registry's 404 has an `error_code` from 40401 up. For an unknown path the code is 404, and a server that
/// is not a registry sends no code.
fn is_configuration_error(status: StatusCode, body: &[u8]) -> bool {
    let names_what_is_missing = || {
        let code = serde_json::from_slice::<serde_json::Value>(body)
            .ok()
            .and_then(|json| json["error_code"].as_u64());
        code.is_some_and(|code| code / 100 == 404)
    };
    status.is_redirection()
        || matches!(status.as_u16(), 401 | 403 | 407)
        || (status == 404 && !names_what_is_missing())
}
