//! A compiled plugin with its configuration and its contract.

use std::sync::Arc;

use keylane_core::contract::{Declaration, Effect, Grants};
use keylane_core::failure::Action;
use keylane_core::sql::Request;
use keylane_core::zones::Zones;
use keylane_core::{Cause, Contract, Failure};

use crate::call::{Database, NoDatabase};
use crate::guest::Guest;
use crate::http::Client;
use crate::load_error::LoadError;
use crate::redis::{ConfiguredUrls, RedisSettings, Servers};
use crate::spec::{Compiled, InstanceSpec, Limits};
use crate::{HttpSettings, Instance, Recorder, required};

pub struct Plugin {
    spec: InstanceSpec,
    config: String,
    contract: Arc<Contract>,
    /// The HTTP client. A transactional plugin has none, because a request can't be rolled back.
    client: Option<Client>,
    redis: Servers,
}

impl Plugin {
    /// Asks `compiled` for the contract of `config`, a JSON object.
    pub async fn load(
        compiled: Compiled,
        mut config: String,
        limits: Limits,
        http: &HttpSettings,
        redis: &RedisSettings,
    ) -> Result<Self, LoadError> {
        let may_use_redis = compiled.imports().iter().any(|name| name.starts_with("keylane:sink/redis@"));
        let urls =
            if may_use_redis { ConfiguredUrls::take_from(&mut config)? } else { ConfiguredUrls::default() };
        let spec = InstanceSpec { compiled, limits, log: Arc::default() };
        let unusable = |failure: Failure| LoadError::Unusable(failure.to_string());
        let mut guest = Guest::start(&spec).await.map_err(unusable)?;
        let described =
            guest.describe(&config, &Grants::default(), &mut NoDatabase).await.map_err(unusable)?;
        let declared = described
            .map_err(|problems| LoadError::Misconfigured(problems.into_iter().map(Into::into).collect()))?;
        required::check(&declared.extensions, required::KNOWN_IN_CONTRACT).map_err(LoadError::Unusable)?;
        let redis = Servers::new(&declared.extensions, &urls, redis)?;
        let mut declaration = Declaration::from(declared);
        declaration.needs.redis = redis.addresses().flat_map(|address| address.servers()).collect();
        let contract = Contract::new(declaration).map_err(LoadError::Misconfigured)?;
        let client = (contract.effect == Effect::External)
            .then(|| Client::new(http, &contract.needs, &spec.log))
            .transpose()
            .map_err(LoadError::Unusable)?;
        Ok(Self { spec, config, contract: Arc::new(contract), client, redis })
    }

    /// Sets the zones in which versions are read and timestamps are written.
    pub fn with_zones(mut self, zones: Zones) -> Self {
        Arc::make_mut(&mut self.contract).zones = zones;
        self
    }

    /// The caller must check that the contract's `needs` are granted before it opens an instance. The
    /// instance may use exactly those needs.
    pub fn contract(&self) -> &Contract {
        &self.contract
    }

    pub fn compiled(&self) -> &Compiled {
        &self.spec.compiled
    }

    /// The URL of each Redis server that the plugin needs, without credentials.
    pub fn redis_urls(&self) -> impl Iterator<Item = String> {
        self.redis.addresses().map(ToString::to_string)
    }

    /// Checks that `http.proxy`, if the plugin uses it, can be reached and takes its credentials.
    pub async fn check_proxy(&self) -> Result<(), Failure> {
        match self.client.as_ref().zip(self.contract.needs.hosts.first()) {
            Some((client, host)) => client.check_proxy(host).await,
            None => Ok(()),
        }
    }

    /// Gets the token of `http.oauth`, if the plugin uses it. The plugin's requests then have that token.
    pub async fn check_token(&self) -> Result<(), Failure> {
        match &self.client {
            Some(client) => client.check_token().await,
            None => Ok(()),
        }
    }

    /// Makes new instances record their HTTP requests and Redis commands in place of sending them.
    pub fn record_requests(&mut self) -> Recorder {
        let recorder = Recorder::default();
        self.client = self.client.take().map(|_| Client::Recorded(recorder.clone()));
        self.redis.recorder = Some(recorder.clone());
        recorder
    }

    /// Makes an instance. No record can be the cause of a failure here, so the whole pipeline waits or stops.
    pub async fn open(&self, database: &mut impl Database) -> Result<Instance, Failure> {
        let opening = async {
            // Report a missing table now and not at the first record, even if the plugin doesn't check for
            // it.
            for table in self.contract.needs.tables.iter().filter(|table| !table.contains('*')).cloned() {
                match database.serve(Request::Describe { table }).await {
                    Err(failure) if failure.cause == Cause::TableMissing && self.contract.needs.ddl => {}
                    described => drop(described?),
                }
            }
            let mut guest = Guest::start(&self.spec).await?;
            guest.open(&self.config, &self.contract.needs, database).await??;
            Ok(self.instance(guest))
        };
        opening.await.map_err(of_pipeline)
    }

    fn checks_target(&self) -> bool {
        let is_check = |name: &String| name.starts_with("keylane:sink/check@");
        self.contract.effect == Effect::External && self.spec.compiled.imports().iter().any(is_check)
    }

    /// Has the plugin check its target, in an instance of its own. Returns the plugin's warnings, even if the check
    /// then fails. After a failure, the whole pipeline waits or stops.
    pub async fn check_target(&self) -> (Vec<String>, Result<(), Failure>) {
        if !self.checks_target() {
            return (Vec::new(), Ok(()));
        }
        let (warnings, verdict) = match Guest::start(&self.spec).await {
            Ok(guest) => self.instance(guest).check(&self.config).await,
            Err(failure) => (Vec::new(), Err(failure)),
        };
        let verdict = verdict.map_err(|failure| match failure.cause {
            // A target that never answers looks like this to a plugin whose request has no timeout.
            Cause::PluginTimedOut => {
                let message = format!("the check of the target has not ended: {failure}");
                Failure::new(Cause::PluginAskedToWait { after: None }, message)
            }
            _ => of_pipeline(failure),
        });
        (warnings, verdict)
    }

    fn instance(&self, mut guest: Guest) -> Instance {
        guest.store.data_mut().redis = self.redis.clone();
        Instance::new(guest, Arc::clone(&self.contract), self.client.clone())
    }
}

/// Turns a failure that would concern one record into one that concerns the pipeline.
fn of_pipeline(failure: Failure) -> Failure {
    match failure.action() {
        Action::RetryKey { after } => Failure::new(Cause::PluginAskedToWait { after }, failure.to_string()),
        Action::RetryThenHold | Action::Hold => Failure::new(Cause::PluginFailedToOpen, failure.to_string()),
        Action::RunAgain | Action::Wait { .. } | Action::Stop => failure,
    }
}
