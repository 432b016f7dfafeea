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

/// The methods of `Server` that set these keys.
macro_rules! setters {
    () => {
        /// Sends a header with every request, in place of any of that name from another setting.
        pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
            let name = name.into().to_ascii_lowercase();
            let headers = &mut self.settings.http.headers;
            headers.retain(|(other, _)| *other != name);
            headers.push((name, Secret::new(value)));
            self
        }

        /// [`header`](Self::header), for each pair.
        pub fn headers(
            self,
            headers: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
        ) -> Self {
            headers.into_iter().fold(self, |server, (name, value)| server.header(name, value))
        }

        /// Sends the value of this variable as a bearer token. It is read for each attempt.
        pub fn bearer_token_env_var(mut self, name: impl Into<String>) -> Self {
            self.settings.http.bearer_token_env_var = Some(name.into());
            self
        }

        /// Tells the server who the user is, in a header with a fixed value.
        pub fn identity_header(self, name: impl Into<String>, value: impl Into<String>) -> Self {
            self.identified(name.into(), IdentityValue::Fixed(Secret::new(value)))
        }

        /// Tells the server who the user is, in a header whose value the host supplies: for each
        /// attempt, [`Host::identity_values`](crate::Host::identity_values) is asked for `value_from`.
        pub fn identity_header_from(
            self,
            name: impl Into<String>,
            value_from: impl Into<String>,
        ) -> Self {
            self.identified(name.into(), IdentityValue::From(value_from.into()))
        }

        /// With `false`, accepts any certificate, so that anyone on the path can read the traffic.
        /// With `true`, the default, trusts what the system trusts.
        pub fn ssl_verify(mut self, verify: bool) -> Self {
            self.settings.http.network.trust = if verify { Trust::System } else { Trust::Anyone };
            self
        }

        /// Trusts the certificates in this PEM file, and no others: `ssl_verify` with a path.
        pub fn ca_bundle(mut self, path: impl Into<PathBuf>) -> Self {
            self.settings.http.network.trust = Trust::Bundle(path.into());
            self
        }

        /// A PEM file with our certificate and its chain. It holds the key too, unless
        /// [`client_key`](Self::client_key) is set.
        pub fn client_cert(mut self, path: impl Into<PathBuf>) -> Self {
            self.settings.http.network.client_cert = Some(path.into());
            self
        }

        /// A PEM file with the key of the [`client_cert`](Self::client_cert).
        pub fn client_key(mut self, path: impl Into<PathBuf>) -> Self {
            self.settings.http.network.client_key = Some(path.into());
            self
        }

        /// The passphrase of a client key in encrypted PKCS #8 form.
        pub fn client_key_passphrase(mut self, passphrase: impl Into<String>) -> Self {
            self.settings.http.network.client_key_passphrase = Some(Secret::new(passphrase));
            self
        }

        /// Uses this `http`, `https` or `socks5` proxy, whatever the environment says.
        pub fn proxy(mut self, url: impl Into<String>) -> Self {
            self.settings.http.network.proxy = Some(Secret::new(url));
            self
        }

        /// With `false`, configured headers follow a redirect to another origin. `Authorization` and
        /// `Cookie` never do.
        pub fn strict_redirect_headers(mut self, strict: bool) -> Self {
            self.settings.http.headers_follow_redirects = !strict;
            self
        }

        /// With `true`, a URL is never judged to be a web page by its content type.
        pub fn skip_preflight(mut self, skip: bool) -> Self {
            self.settings.http.skip_preflight = skip;
            self
        }

        /// Takes the URL and the token from the JSON file in which a local program publishes them:
        /// `{"http": URL, "token": "…", "pid": N}`. The server's own URL may then be empty.
        pub fn endpoint_file(mut self, path: impl Into<PathBuf>) -> Self {
            self.settings.http.endpoint_file = Some(path.into());
            self
        }

        fn identified(mut self, name: String, value: IdentityValue) -> Self {
            self.settings.http.identity_header = Some(IdentityHeader { name, value });
            self
        }
    };
}
pub(crate) use setters;
