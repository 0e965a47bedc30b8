//! Checks a definition's `http` section. No check sends a request to the plugin's servers.

use std::time::Duration;

use keylane_core::Failure;
use serde_json::{Map, Value};

use super::{PipelineDefinition, bundled};

impl PipelineDefinition {
    /// Checks the proxy and asks for a token, for `validate`.
    pub async fn check_http(&self) -> Result<(), Failure> {
        self.plugin.check_proxy().await?;
        self.plugin.check_token().await
    }

    /// Fails if the token endpoint refuses the credentials. If it is only unavailable, the calls will wait for it.
    pub(crate) async fn check_credentials(&self) -> Result<(), Failure> {
        if let Some(warning) = self.unreachable_timeout() {
            tracing::warn!("{warning}");
        }
        self.plugin
            .check_token()
            .await
            .or_else(|failure| if failure.is_transient() { Ok(()) } else { Err(failure) })
    }

    /// A warning if the file gives a bundled plugin a `timeout` that no request can reach.
    pub(crate) fn unreachable_timeout(&self) -> Option<String> {
        let plugin = self.config.plugin.as_ref().filter(|plugin| bundled(&plugin.name).is_some())?;
        let settings: Map<String, Value> = serde_json::from_str(&plugin.json).ok()?;
        let (_, timeout) = settings.iter().find(|(name, _)| name.eq_ignore_ascii_case("timeout"))?;
        let timeout: Duration = keylane_config::time::duration(timeout.as_str()?)?.try_into().ok()?;
        let limit = self.config.limits.call_timeout;
        (timeout > limit).then(|| {
            format!(
                "the plugin's `timeout` is {timeout:?}, but every call ends after `limits.call_timeout`, {limit:?}. \
                 To wait longer for a response, raise that limit too"
            )
        })
    }
}
