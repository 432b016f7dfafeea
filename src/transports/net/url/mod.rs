//! An absolute `http` or `https` URL, parsed as browsers parse it, that shows no secret.
//!
//! `v1` spells it as the names of stored files need it, which must never change.

mod v1;

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderValue, Uri};
use percent_encoding::percent_decode_str;
use url::{ParseError, Position};

use self::v1::V1Spelling;

/// A parsed URL, with all that a request needs built ahead. Cloning is cheap.
///
/// `Display` and `Debug` leave out the user, the password and the query, which often hold keys.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Url(Arc<Parts>);

#[derive(PartialEq, Eq)]
struct Parts {
    /// Without its user, password and fragment.
    url: url::Url,
    v1: V1Spelling,
    credentials: Option<Credentials>,
    absolute_form: Uri,
    origin_form: Uri,
    host_header: HeaderValue,
}

/// The user and the password from a URL, decoded.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Credentials {
    pub(crate) user: String,
    pub(crate) password: String,
}

/// Why a text is not a URL. It never quotes the text, which may hold a secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum UrlError {
    #[error("it does not start with http:// or https://")]
    Scheme,
    #[error("its host is not a valid name or address")]
    Host,
    #[error("its port is not a number from 1 to 65535")]
    Port,
    #[error("it is malformed or too long")]
    Syntax,
}

impl Url {
    pub(crate) fn parse(text: &str) -> Result<Self, UrlError> {
        let text = text.trim();
        let (scheme, rest) = text.split_once("://").ok_or(UrlError::Scheme)?;
        if !["http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known)) {
            return Err(UrlError::Scheme);
        }
        let (authority, target) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        // A browser would send `https:///mcp` to the host `mcp`, and `http://CORP\me:pw@proxy` to
        // `corp`, with the password in its path.
        if authority.trim().is_empty() {
            return Err(UrlError::Host);
        } else if authority.contains('\\') {
            return Err(UrlError::Syntax);
        }
        let mut url = url::Url::parse(text)?;
        // It would also take a host such as `$HOST`, which no resolver knows.
        let is_in_names = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        if url.domain().is_some_and(|name| !name.bytes().all(is_in_names)) {
            return Err(UrlError::Host);
        } else if url.port() == Some(0) {
            return Err(UrlError::Port);
        }
        let credentials = authority.contains('@').then(|| Credentials::of(&url));
        url.set_password(None).and(url.set_username("")).map_err(|()| UrlError::Host)?;
        url.set_fragment(None);
        let address = &url[Position::BeforeHost..Position::AfterPort];
        Ok(Self(Arc::new(Parts {
            v1: V1Spelling::new(&url, authority, target),
            credentials,
            absolute_form: url.as_str().parse().map_err(|_| UrlError::Syntax)?,
            origin_form: url[Position::BeforePath..].parse().map_err(|_| UrlError::Syntax)?,
            host_header: address.parse().map_err(|_| UrlError::Host)?,
            url,
        })))
    }

    /// Resolves a reference, such as a `Location`, against this URL.
    pub(crate) fn join(&self, reference: &str) -> Result<Self, UrlError> {
        Self::parse(self.0.url.join(reference)?.as_str())
    }

    /// The spelling for whatever is stored or digested. Requests use [`as_str`](Self::as_str).
    pub(crate) fn v1_spelling(&self) -> &V1Spelling {
        &self.0.v1
    }

    /// The whole URL but for its user and password. The query may hold a secret.
    #[cfg_attr(not(feature = "oauth"), allow(dead_code))]
    pub(crate) fn as_str(&self) -> &str {
        self.0.url.as_str()
    }

    /// The scheme, the host and any port that is not the default: `https://example.com:8443`.
    pub(crate) fn origin(&self) -> &str {
        &self.0.url[..Position::BeforePath]
    }

    pub(crate) fn same_origin(&self, other: &Self) -> bool {
        self.origin() == other.origin()
    }

    pub(crate) fn is_https(&self) -> bool {
        self.0.url.scheme() == "https"
    }

    /// The host: a name in punycode, or an address without brackets.
    pub(crate) fn host(&self) -> &str {
        self.0.url.host_str().unwrap_or_default().trim_matches(['[', ']'])
    }

    /// The host, if it is an address and not a name.
    pub(crate) fn ip(&self) -> Option<IpAddr> {
        self.host().parse::<IpAddr>().ok().map(|ip| ip.to_canonical())
    }

    pub(crate) fn port(&self) -> u16 {
        self.0.url.port_or_known_default().unwrap_or_default()
    }

    pub(crate) fn path(&self) -> &str {
        self.0.url.path()
    }

    pub(crate) fn query(&self) -> Option<&str> {
        self.0.url.query()
    }

    pub(crate) fn credentials(&self) -> Option<&Credentials> {
        self.0.credentials.as_ref()
    }

    /// Whether the host is a loopback address, or a name that RFC 6761 reserves for one.
    pub(crate) fn is_loopback(&self) -> bool {
        let name = self.host().trim_end_matches('.');
        self.ip().is_some_and(|ip| ip.is_loopback())
            || name == "localhost"
            || name.ends_with(".localhost")
    }

    /// The host and the port, as `CONNECT` takes them and as errors show them.
    pub(super) fn address(&self) -> String {
        format!("{}:{}", self.0.url.host_str().unwrap_or_default(), self.port())
    }

    pub(super) fn absolute_form(&self) -> Uri {
        self.0.absolute_form.clone()
    }

    pub(super) fn origin_form(&self) -> Uri {
        self.0.origin_form.clone()
    }

    pub(super) fn host_header(&self) -> HeaderValue {
        self.0.host_header.clone()
    }
}

impl Credentials {
    fn of(url: &url::Url) -> Self {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        Self { user: decode(url.username()), password: decode(url.password().unwrap_or_default()) }
    }

    /// The value of an `Authorization` or `Proxy-Authorization` header.
    pub(crate) fn basic(&self) -> HeaderValue {
        let encoded = BASE64_STANDARD.encode(format!("{}:{}", self.user, self.password));
        let mut value =
            HeaderValue::try_from(format!("Basic {encoded}")).expect("base64 is visible ASCII");
        value.set_sensitive(true);
        value
    }
}

impl From<ParseError> for UrlError {
    fn from(error: ParseError) -> Self {
        match error {
            ParseError::InvalidPort => Self::Port,
            ParseError::Overflow => Self::Syntax,
            _ => Self::Host,
        }
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query = if self.query().is_some() { "?…" } else { "" };
        write!(f, "{}{}{query}", self.origin(), self.path())
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests;
