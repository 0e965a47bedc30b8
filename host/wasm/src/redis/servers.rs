//! The Redis servers that a plugin needs, and the credentials for them, which the plugin never sees.

use std::sync::Arc;

use keylane_core::contract::Problem;
use keylane_core::{Cause, Failure};
use keylane_redis_client::{Address, Client, Credentials, Part, Pipeline, Reply};
use keylane_tls::Tls;
use tokio::time::Instant;

use crate::http::{Recorder, Sent};
use crate::load_error::LoadError;

/// The contract's extension that has the URL of a server.
const NEED: &str = "required:redis";

/// A pipeline's section `redis`. This type has no `Debug`, since it holds credentials.
#[derive(Clone, Default)]
pub struct RedisSettings {
    pub credentials: Credentials,
    pub tls: Tls,
}

/// The URLs of Redis that `plugin.config` has.
#[derive(Default)]
pub(crate) struct ConfiguredUrls(Vec<(Address, Credentials)>);

impl ConfiguredUrls {
    /// Takes the credentials out of each such URL in `config`, a JSON object. The rest of its text stays as it is.
    pub fn take_from(config: &mut String) -> Result<Self, LoadError> {
        let mut urls = Self::default();
        let mut position = 0;
        while let Some(start) = config[position..].find('"').map(|offset| position + offset) {
            let mut strings = serde_json::Deserializer::from_str(&config[start..]).into_iter::<String>();
            let Some(Ok(text)) = strings.next() else { break };
            position = start + strings.byte_offset();
            if Address::is_url(&text) {
                let public = format!("\"{}\"", urls.add(&text)?);
                config.replace_range(start..position, &public);
                position = start + public.len();
            }
        }
        Ok(urls)
    }

    fn add(&mut self, url: &str) -> Result<Address, LoadError> {
        let (address, credentials) = Address::parse(url).map_err(url_error)?;
        if self.credentials_of(&address).is_some_and(|other| *other != credentials) {
            return Err(url_error("is there twice, with different credentials"));
        }
        self.0.push((address.clone(), credentials));
        Ok(address)
    }

    fn credentials_of(&self, address: &Address) -> Option<&Credentials> {
        self.0.iter().find(|(known, _)| known == address).map(|(_, credentials)| credentials)
    }
}

fn url_error(reason: &str) -> LoadError {
    LoadError::Misconfigured(vec![Problem {
        setting: Some("url".into()),
        message: format!("the URL of Redis {reason}"),
    }])
}

/// All instances of a plugin share these, and so share their connections.
#[derive(Clone, Default)]
pub(crate) struct Servers {
    servers: Vec<Arc<Server>>,
    /// If it is present, it gets the commands in place of the servers.
    pub recorder: Option<Recorder>,
}

struct Server {
    /// The URL as the contract has it.
    declared: String,
    address: Address,
    client: Client,
}

impl Servers {
    /// The servers that a contract's `extensions` name.
    pub fn new(
        extensions: &[(String, String)],
        configured: &ConfiguredUrls,
        settings: &RedisSettings,
    ) -> Result<Self, LoadError> {
        let server = |url: &String| -> Result<Arc<Server>, LoadError> {
            let (address, own) = Address::parse(url).map_err(url_error)?;
            if settings.tls != Tls::default() && !address.uses_tls() {
                return Err(url_error(
                    "must start with rediss://, because the section `redis` has certificates",
                ));
            }
            let credentials =
                settings.credentials.clone().or(configured.credentials_of(&address).cloned().unwrap_or(own));
            let client = Client::new(address.clone(), credentials, &settings.tls)
                .map_err(|error| LoadError::Unusable(format!("can't set up TLS: {error}")))?;
            Ok(Arc::new(Server { declared: url.clone(), address, client }))
        };
        let urls = extensions.iter().filter(|(name, _)| name == NEED).map(|(_, url)| url);
        Ok(Self { servers: urls.map(server).collect::<Result<_, _>>()?, recorder: None })
    }

    pub fn addresses(&self) -> impl Iterator<Item = &Address> {
        self.servers.iter().map(|server| &server.address)
    }

    pub async fn send(
        &self,
        url: &str,
        pipeline: &Pipeline,
        deadline: Instant,
    ) -> Result<Vec<Reply>, Failure> {
        let Some(server) = self.servers.iter().find(|server| server.declared == url) else {
            let message = "the plugin calls a Redis URL that is not among its contract's needs";
            return Err(Failure::new(Cause::PluginBrokeContract, message));
        };
        match &self.recorder {
            Some(recorder) => record(recorder, &server.address, pipeline),
            None => server.client.send(pipeline, deadline).await,
        }
    }
}

/// Commands that leave the same state when they are repeated. The first ones only read.
const IDEMPOTENT: &str = "EXISTS GET HEXISTS HGET HGETALL HKEYS HMGET INFO MGET PING SISMEMBER SMEMBERS TIME TTL TYPE \
    ZSCORE DEL EXEC EXPIRE EXPIREAT GEOADD HDEL HMSET HSET JSON.DEL JSON.SET MSET MULTI PERSIST PEXPIRE PEXPIREAT PFADD \
    PSETEX SADD SET SETBIT SETEX SREM UNLINK ZADD ZREM";

/// Every reply is nil.
fn record(recorder: &Recorder, address: &Address, pipeline: &Pipeline) -> Result<Vec<Reply>, Failure> {
    let is_down = recorder.is_down();
    for (name, arguments) in pipeline.commands().iter().filter_map(|command| command.split_first()) {
        let method = String::from_utf8_lossy(name).to_ascii_uppercase();
        recorder.add(Sent {
            is_idempotent: IDEMPOTENT.split_whitespace().any(|known| known == method),
            method,
            url: address.to_string(),
            headers: Vec::new(),
            body: arguments.join(&b' ').into(),
            status: if is_down { 503 } else { 200 },
        });
    }
    match is_down {
        true => Err(Failure::new(Cause::RedisNoResponse, "Redis did not reply")),
        false => Ok(vec![vec![Part::Nil]; pipeline.commands().len()]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_plugin_gets_its_configuration_without_credentials() {
        let mut config =
            r#"{"a\"":1e999,"url":"redis://u:p\"é@h","more":[{"x":"REDISS://:q@i:1/2"}],"b":"see redis://h"}"#.to_owned();
        let urls = ConfiguredUrls::take_from(&mut config).unwrap();
        assert_eq!(
            config,
            r#"{"a\"":1e999,"url":"redis://h:6379/0","more":[{"x":"rediss://i:1/2"}],"b":"see redis://h"}"#
        );
        let password = |url| urls.credentials_of(&Address::parse(url).unwrap().0)?.password.clone();
        assert_eq!(password("redis://h"), Some("p\"é".into()));
        assert_eq!(password("rediss://i:1/2"), Some("q".into()));
        assert_eq!(password("redis://i:1/2"), None);
    }

    #[test]
    fn a_url_that_cannot_be_cleaned_never_reaches_the_plugin() {
        for config in [r#"{"url":"redis://h?password=p"}"#, r#"{"a":"redis://u:p@h","b":"redis://v:q@h"}"#] {
            let taken = ConfiguredUrls::take_from(&mut config.to_owned());
            assert!(matches!(taken, Err(LoadError::Misconfigured(_))), "{config}");
        }
    }
}
