//! Why a plugin can't be loaded.

use keylane_core::contract::Problem;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{0}")]
    Unusable(String),
    #[error("the plugin refuses its configuration")]
    Misconfigured(Vec<Problem>),
}
