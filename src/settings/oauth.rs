//! The `auth` and `oauth` keys.

use std::{collections::BTreeMap, error::Error, fmt, str::FromStr, time::Duration};

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};

use crate::util::redaction::Secret;

/// Time for a person to find a password and a second factor.
const DEFAULT_LOGIN_TIMEOUT: Duration = Duration::from_secs(300);

/// The values of `token_auth_method`, by their names in RFC 7591 §2 and OpenID Connect.
pub(crate) mod auth_method {
    pub const NONE: &str = "none";
    pub const BASIC: &str = "client_secret_basic";
    pub const POST: &str = "client_secret_post";
    pub const JWT: &str = "private_key_jwt";
    pub const ALL: [&str; 4] = [NONE, BASIC, POST, JWT];
    pub const EXPECTED: &str =
        "`client_secret_post`, `client_secret_basic`, `private_key_jwt` or `none`";
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct OAuthSettings {
    pub mode: OAuthMode,
    pub options: OAuth,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum OAuthMode {
    /// A 401 turns it on.
    #[default]
    OnChallenge,
    On,
    Off,
}

/// How to log in to one server. Most servers need none of it.
///
/// ```
/// use mcp_tether::auth::{Flow, OAuth};
///
/// let machine = OAuth::new()
///     .flow(Flow::ClientCredentials)
///     .issuer("https://auth.example.com")
///     .client_id("nightly-report")
///     .private_key("/etc/report/key.pem");
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct OAuth {
    pub(crate) client_id: Option<String>,
    pub(crate) client_secret: Option<Secret>,
    pub(crate) private_key: Option<Secret>,
    pub(crate) key_id: Option<String>,
    /// A secret, because it may be the same text as the key.
    pub(crate) certificate: Option<Secret>,
    pub(crate) token_endpoint_audience: bool,
    pub(crate) token_auth_method: Option<String>,
    pub(crate) issuer: Option<String>,
    pub(crate) published_issuer: Option<String>,
    pub(crate) assume_pkce: bool,
    pub(crate) client_name: Option<String>,
    pub(crate) client_metadata_url: Option<String>,
    pub(crate) scope: Option<String>,
    pub(crate) resource: Option<String>,
    pub(crate) omits_resource: bool,
    /// `None` removes the parameter.
    pub(crate) params: BTreeMap<String, Option<String>>,
    pub(crate) redirect_port: Option<u16>,
    pub(crate) redirect_uri: Option<String>,
    pub(crate) account: Option<String>,
    pub(crate) assertion: Option<Secret>,
    pub(crate) idp_issuer: Option<String>,
    pub(crate) idp_client_id: Option<String>,
    pub(crate) idp_client_secret: Option<Secret>,
    pub(crate) dpop: bool,
    pub(crate) flow: Option<Flow>,
    pub(crate) timeout: Duration,
}

impl OAuth {
    /// Discovers everything from the server.
    pub fn new() -> Self {
        Self {
            client_id: None,
            client_secret: None,
            private_key: None,
            key_id: None,
            certificate: None,
            token_endpoint_audience: false,
            token_auth_method: None,
            issuer: None,
            published_issuer: None,
            assume_pkce: false,
            client_name: None,
            client_metadata_url: None,
            scope: None,
            resource: None,
            omits_resource: false,
            params: BTreeMap::new(),
            redirect_port: None,
            redirect_uri: None,
            account: None,
            assertion: None,
            idp_issuer: None,
            idp_client_id: None,
            idp_client_secret: None,
            dpop: false,
            flow: None,
            timeout: DEFAULT_LOGIN_TIMEOUT,
        }
    }

    /// The id of a client that is already registered.
    pub fn client_id(self, id: impl Into<String>) -> Self {
        Self { client_id: non_empty(id), ..self }
    }

    /// That client's secret. It is never stored.
    pub fn client_secret(self, secret: impl Into<String>) -> Self {
        Self { client_secret: non_empty(secret).map(Secret::new), ..self }
    }

    /// That client's key, for `private_key_jwt`: PEM text, or the path of a PEM file.
    ///
    /// P-256, P-384, Ed25519 and RSA keys work. It is used in preference to a secret.
    pub fn private_key(self, pem_or_path: impl Into<String>) -> Self {
        Self { private_key: non_empty(pem_or_path).map(Secret::new), ..self }
    }

    /// The `kid` by which the issuer knows the [`private_key`](Self::private_key).
    pub fn key_id(self, id: impl Into<String>) -> Self {
        Self { key_id: non_empty(id), ..self }
    }

    /// The certificate by which the issuer knows the [`private_key`](Self::private_key), as Microsoft
    /// Entra does: PEM text, or the path of a PEM file. Its thumbprint is sent as `x5t#S256`.
    pub fn certificate(self, pem_or_path: impl Into<String>) -> Self {
        Self { certificate: non_empty(pem_or_path).map(Secret::new), ..self }
    }

    /// Addresses what the [`private_key`](Self::private_key) signs to the token endpoint, and not to
    /// the issuer.
    ///
    /// It needs [`issuer`](Self::issuer): any other authorization server could name that endpoint as
    /// its own, and replay the JWT there.
    pub fn token_endpoint_audience(self, enabled: bool) -> Self {
        Self { token_endpoint_audience: enabled, ..self }
    }

    /// How the client proves who it is: `client_secret_post`, `client_secret_basic`,
    /// `private_key_jwt` or `none`. By default its registration or the issuer's metadata decides.
    pub fn token_auth_method(self, method: impl Into<String>) -> Self {
        Self { token_auth_method: non_empty(method), ..self }
    }

    /// The only authorization server to use, spelled as the server names it.
    ///
    /// Any login but one in a browser needs it to send a secret or an assertion, and so does a public
    /// server whose issuer is on a private network. Without it, a configured client is bound to the
    /// first issuer that accepts it.
    pub fn issuer(self, issuer: impl Into<String>) -> Self {
        Self { issuer: non_empty(issuer), ..self }
    }

    /// The one other `issuer` that the authorization server's metadata may publish, against RFC 8414.
    ///
    /// Set [`issuer`](Self::issuer) too, so that no other authorization server can claim that name.
    pub fn published_issuer(self, issuer: impl Into<String>) -> Self {
        Self { published_issuer: non_empty(issuer), ..self }
    }

    /// Logs in with PKCE (`S256`) even if the issuer does not list it. Set it only for an issuer
    /// that is known to check PKCE: one that ignores it leaves the login unprotected.
    pub fn assume_pkce(self, assume: bool) -> Self {
        Self { assume_pkce: assume, ..self }
    }

    /// The name that a consent page shows for a dynamically registered client.
    pub fn client_name(self, name: impl Into<String>) -> Self {
        Self { client_name: non_empty(name), ..self }
    }

    /// The https URL of the host's client metadata document, which serves as the client's id
    /// wherever the authorization server allows that.
    pub fn client_metadata_url(self, url: impl Into<String>) -> Self {
        Self { client_metadata_url: non_empty(url), ..self }
    }

    /// The scopes to ask for, with spaces between them, in place of those that the server suggests.
    pub fn scope(self, scopes: impl Into<String>) -> Self {
        Self { scope: non_empty(scopes), ..self }
    }

    /// The `resource` parameter, in place of the one that the server publishes.
    pub fn resource(self, resource: impl Into<String>) -> Self {
        Self { resource: non_empty(resource), omits_resource: false, ..self }
    }

    /// Leaves `resource` out of every request, for an issuer that refuses it.
    pub fn no_resource(self) -> Self {
        Self { resource: None, omits_resource: true, ..self }
    }

    /// Adds or replaces a parameter of the request that starts a login, such as `audience`.
    ///
    /// Those of `state`, PKCE, the client, the grant and the redirect are refused.
    pub fn param(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.params.insert(name.into(), Some(value.into()));
        self
    }

    /// Removes a parameter, such as `prompt`, from the request that starts a login.
    pub fn no_param(mut self, name: impl Into<String>) -> Self {
        self.params.insert(name.into(), None);
        self
    }

    /// The loopback port on which to wait for the browser. By default, and with 0, any free one.
    pub fn redirect_port(self, port: u16) -> Self {
        Self { redirect_port: Some(port).filter(|port| *port != 0), ..self }
    }

    /// Where the browser is sent after a login: a loopback URL, or an https one.
    ///
    /// An https URL must forward to [`redirect_port`](Self::redirect_port), or else be pasted back.
    pub fn redirect_uri(self, uri: impl Into<String>) -> Self {
        Self { redirect_uri: non_empty(uri), ..self }
    }

    /// A label that keeps this login apart from others to the same server. It is never sent.
    pub fn account(self, label: impl Into<String>) -> Self {
        Self { account: non_empty(label), ..self }
    }

    /// A JWT to trade for tokens, with no person: its text, or the path of a file that is read anew
    /// for each token.
    ///
    /// It is a workload's identity token or, with [`idp_issuer`](Self::idp_issuer), the ID token of
    /// a user's single sign-on. It is never stored.
    pub fn assertion(self, jwt_or_path: impl Into<String>) -> Self {
        Self { assertion: non_empty(jwt_or_path).map(Secret::new), ..self }
    }

    /// For enterprise-managed authorization: the identity provider that issued the
    /// [`assertion`](Self::assertion). It alone sees that, and grants access to the server.
    pub fn idp_issuer(self, issuer: impl Into<String>) -> Self {
        Self { idp_issuer: non_empty(issuer), ..self }
    }

    /// The host's client id at that identity provider.
    pub fn idp_client_id(self, id: impl Into<String>) -> Self {
        Self { idp_client_id: non_empty(id), ..self }
    }

    /// That client's secret. It is never stored.
    pub fn idp_client_secret(self, secret: impl Into<String>) -> Self {
        Self { idp_client_secret: non_empty(secret).map(Secret::new), ..self }
    }

    /// Asks for tokens that are bound to a key (DPoP, RFC 9449) even if the server does not require them.
    pub fn dpop(self, always: bool) -> Self {
        Self { dpop: always, ..self }
    }

    /// How to get a token. By default the browser, unless the authorization server offers only another way.
    pub fn flow(self, flow: Flow) -> Self {
        Self { flow: Some(flow), ..self }
    }

    /// How long a person has to log in. The default is five minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The `fields` of the request that starts a login, as `params` changes them.
    pub(crate) fn apply_params<'a>(
        &'a self,
        mut fields: Vec<(&'a str, &'a str)>,
    ) -> Vec<(&'a str, &'a str)> {
        fields.retain(|(name, _)| !self.params.contains_key(*name));
        let added = self.params.iter();
        fields.extend(added.filter_map(|(name, value)| Some((name.as_str(), value.as_deref()?))));
        fields
    }

    /// The flow that the settings decide, whatever the issuer offers.
    pub(crate) fn chosen_flow(&self) -> Option<Flow> {
        self.flow.or(self.assertion.as_ref().map(|_| Flow::JwtBearer))
    }

    /// The assertion, unless it is a path.
    pub(crate) fn assertion_text(&self) -> Option<&str> {
        self.assertion.as_ref().map(Secret::expose).filter(|text| has_jwt_header(text))
    }

    /// Whose the assertion is, in words that stay when it is renewed: its issuer and subject, or its path.
    pub(crate) fn assertion_owner(&self) -> Option<String> {
        let subject = |jwt: &str| {
            let claims = URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?).ok()?;
            let claims: serde_json::Value = serde_json::from_slice(&claims).ok()?;
            Some(format!("{} {}", claims["iss"], claims["sub"]))
        };
        let setting = self.assertion.as_ref()?.expose();
        Some(self.assertion_text().and_then(subject).unwrap_or_else(|| setting.to_owned()))
    }

    /// Whether `flow` shows the issuer something with which it could log in elsewhere, before a
    /// person has logged in there.
    ///
    /// What a key signs, and what an identity provider grants, has that issuer as its audience,
    /// unless it can claim the `published_issuer`.
    pub(crate) fn sends_a_reusable_credential(&self, flow: Flow) -> bool {
        let is_asserted = flow == Flow::JwtBearer;
        let has_audience = is_asserted || self.private_key.is_some();
        (is_asserted && self.idp_issuer.is_none())
            || (self.client_secret.is_some() && !matches!(flow, Flow::Browser | Flow::Paste))
            || (has_audience && self.published_issuer.is_some())
    }

    pub(crate) fn has_secret_or_key(&self) -> bool {
        self.client_secret.is_some() || self.private_key.is_some()
    }
}

impl Default for OAuth {
    fn default() -> Self {
        Self::new()
    }
}

/// Whether `text` starts as a JWT does, with a JSON object. White space in that changes its encoding.
pub(crate) fn has_jwt_header(text: &str) -> bool {
    let header = text.trim_start().split(['.', '=']).next().unwrap_or_default();
    let json = URL_SAFE_NO_PAD.decode(header).unwrap_or_default();
    serde_json::from_slice(&json).is_ok_and(|header: serde_json::Value| header.is_object())
}

/// Config files leave a key unset by writing `""`.
fn non_empty(text: impl Into<String>) -> Option<String> {
    Some(text.into()).filter(|text| !text.is_empty())
}

/// A way to get a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Flow {
    /// A person logs in with a browser, which comes back to a loopback port.
    Browser,
    /// A person logs in with a browser anywhere, and pastes the address at which it ends up.
    Paste,
    /// A person enters a short code on another device (RFC 8628).
    DeviceCode,
    /// No person: the client shows its own secret or key.
    ClientCredentials,
    /// No person: the client trades its [`assertion`](OAuth::assertion) (RFC 7523).
    JwtBearer,
}

impl Flow {
    pub(crate) fn needs_person(self) -> bool {
        !matches!(self, Self::ClientCredentials | Self::JwtBearer)
    }
}

/// Reads the values of the `oauth.flow` key.
impl FromStr for Flow {
    type Err = UnknownFlow;

    fn from_str(name: &str) -> Result<Self, UnknownFlow> {
        match name.to_ascii_lowercase().replace(['_', '-'], "").as_str() {
            "browser" | "authorizationcode" | "loopback" => Ok(Self::Browser),
            "paste" | "manual" => Ok(Self::Paste),
            "devicecode" | "device" => Ok(Self::DeviceCode),
            "clientcredentials" => Ok(Self::ClientCredentials),
            "jwtbearer" => Ok(Self::JwtBearer),
            _ => Err(UnknownFlow),
        }
    }
}

/// A name that is no [`Flow`]'s.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnknownFlow;

impl fmt::Display for UnknownFlow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            "expected `browser`, `paste`, `device_code`, `client_credentials` or `jwt_bearer`",
        )
    }
}

impl Error for UnknownFlow {}
