//! The settings of a remote server.

use std::path::PathBuf;

use crate::util::redaction::Secret;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct HttpSettings {
    /// Its query or its user and password may hold a key.
    pub url: Secret,
    pub legacy_sse: bool,
    /// Names are in lower case, and unique.
    pub headers: Vec<(String, Secret)>,
    pub bearer_token_env_var: Option<String>,
    pub identity_header: Option<IdentityHeader>,
    /// The opposite of `strict_redirect_headers`.
    pub headers_follow_redirects: bool,
    pub skip_preflight: bool,
    pub endpoint_file: Option<PathBuf>,
    pub network: Network,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct IdentityHeader {
    pub name: String,
    pub value: IdentityValue,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum IdentityValue {
    Fixed(Secret),
    /// What to ask the host for.
    From(String),
}

/// How connections are made, for MCP and for OAuth alike.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Network {
    pub trust: Trust,
    pub client_cert: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
    pub client_key_passphrase: Option<Secret>,
    pub proxy: Option<Secret>,
}

/// The three forms of `ssl_verify`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Trust {
    #[default]
    System,
    Bundle(PathBuf),
    Anyone,
}
