//! A pipeline's settings for its plugin's requests. These types have no `Debug`, since they hold credentials.

use keylane_tls::Tls;

#[derive(Clone, Default)]
pub struct HttpSettings {
    pub tls: Tls,
    pub proxy: Option<Proxy>,
    pub oauth: Option<OAuth>,
}

#[derive(Clone)]
pub struct Proxy {
    /// `host:port`.
    pub server: String,
    /// The value of the `Proxy-Authorization` header.
    pub authorization: Option<String>,
}

/// The request for a token, by OAuth's client credentials grant.
#[derive(Clone)]
pub struct OAuth {
    pub token_url: String,
    /// The value of the request's `Authorization` header.
    pub authorization: Option<String>,
    /// The request's body.
    pub form: String,
    /// The servers that get the token, as `host` or `host:port`. If it is empty, the plugin's only server gets it.
    pub hosts: Vec<String>,
}
