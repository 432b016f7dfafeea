//! What is stored, and its format.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::transports::auth::scopes::Scopes;

/// Version 2 adds DPoP and the grant `assertion`.
const NEWEST_VERSION: u64 = 2;

/// A value of the store.
pub(super) trait Stored: Serialize + DeserializeOwned {
    /// The oldest version that can hold it, so that older releases share all that they can.
    fn version(&self) -> u64 {
        1
    }
}

impl Stored for IssuerIndex {}
impl Stored for FailedLogin {}

impl Stored for StoredLogin {
    fn version(&self) -> u64 {
        let is_new =
            |it: &Tokens| it.params.dpop_key.is_some() || it.params.grant == Grant::Assertion;
        if self.tokens.as_ref().is_some_and(is_new) { 2 } else { 1 }
    }
}

/// Milliseconds since 1970. It is wall time, which processes share and which runs during sleep.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Timestamp(u64);

impl Timestamp {
    pub fn now() -> Self {
        Self(0).after(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
    }

    pub fn after(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span.as_millis().try_into().unwrap_or(u64::MAX)))
    }

    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    pub fn has_passed(self) -> bool {
        self <= Self::now()
    }

    pub fn seconds(self) -> u64 {
        self.0 / 1000
    }
}

/// Which issuers one server has used, so that its token is found without asking the network.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct IssuerIndex {
    /// The last is the current one.
    pub issuers: Vec<String>,
    /// The issuer that last accepted the configured client.
    pub client_bound_to: Option<String>,
}

/// The login of one server at one issuer.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct StoredLogin {
    pub issuer: String,
    pub saved_at: Timestamp,
    /// A client that is not the configured one.
    pub client: Option<ClientRegistration>,
    pub tokens: Option<Tokens>,
    /// What the server asked for when nobody was there to log in.
    pub missing_scopes: Scopes,
}

/// A dynamic registration, or the URL of a metadata document.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ClientRegistration {
    pub id: String,
    pub secret: Option<String>,
    pub secret_expires_at: Option<Timestamp>,
    pub auth_method: Option<String>,
    /// `None` for the device flow.
    pub redirect_uri: Option<String>,
    /// Those that it was registered with, which may be all that the issuer allows it.
    #[serde(default)]
    pub scopes: Scopes,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Tokens {
    pub access_token: String,
    pub refresh_token: Option<String>,
    pub obtained_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    /// The access token is bound to `dpop_key`. An issuer may bind the refresh token alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_bound: bool,
    #[serde(flatten)]
    pub params: TokenParams,
}

impl Tokens {
    pub fn can_be_refreshed(&self) -> bool {
        self.refresh_token.is_some() || self.params.grant != Grant::User
    }
}

/// What a token is requested with, and later refreshed with.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TokenParams {
    pub grant: Grant,
    pub resource: String,
    /// Those asked for, and once there is a token, those granted too.
    pub scopes: Scopes,
    pub endpoint: TokenEndpoint,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dpop_key: Option<String>,
}

/// What a refresh and a logout need. It is stored with the tokens, so they need no discovery.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TokenEndpoint {
    pub url: String,
    pub auth_methods: Vec<String>,
    pub signing_algorithms: Vec<String>,
    pub revocation_url: Option<String>,
    /// What the issuer calls itself, if `oauth.published_issuer` allowed another name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub published_issuer: Option<String>,
}

impl TokenEndpoint {
    /// The name by which `issuer` knows itself: the `iss` of a redirect, and the audience of a JWT.
    pub fn own_name<'a>(&'a self, issuer: &'a str) -> &'a str {
        self.published_issuer.as_deref().unwrap_or(issuer)
    }
}

/// On whose behalf a token was issued.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Grant {
    User,
    Client,
    /// Whomever `oauth.assertion` names.
    Assertion,
}

/// A login that was shown to a person, and brought no token.
#[derive(Serialize, Deserialize)]
pub(crate) struct FailedLogin {
    pub at: Timestamp,
    /// The scopes that it was for, if it was for more scopes.
    pub missing_scopes: Option<Scopes>,
    pub reason: String,
}

/// Why a stored value is of no use. Neither quotes the value, which is secret.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Unreadable {
    Damaged,
    Version(u64),
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u64,
    #[serde(flatten)]
    content: T,
}

pub(super) fn encode(content: &impl Stored) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(&Versioned { version: content.version(), content })
}

pub(super) fn decode<T: Stored>(bytes: &[u8]) -> Result<T, Unreadable> {
    match serde_json::from_slice::<Versioned<()>>(bytes) {
        Ok(Versioned { version: 1..=NEWEST_VERSION, .. }) => {
            serde_json::from_slice(bytes).map_err(|_| Unreadable::Damaged)
        }
        Ok(Versioned { version, .. }) => Err(Unreadable::Version(version)),
        Err(_) => Err(Unreadable::Damaged),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_comes_first() {
        let bytes = encode(&IssuerIndex::default()).unwrap();
        assert!(bytes.starts_with(br#"{"version":1,"#));
        assert!(decode::<IssuerIndex>(&bytes).is_ok());
    }

    #[test]
    fn another_version_is_told_apart_from_damage() {
        let fault = |text: &str| decode::<IssuerIndex>(text.as_bytes()).err();
        assert_eq!(fault(r#"{"version":3,"issuers":7}"#), Some(Unreadable::Version(3)));
        for text in ["", "{", r#"{"issuers":[]}"#, r#"{"version":1,"issuers":7}"#] {
            assert_eq!(fault(text), Some(Unreadable::Damaged), "{text}");
        }
    }
}
