//! An absolute `http` or `https` URL.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderValue, Uri};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

/// What people and servers leave unescaped in a path or a query, although RFC 3986 forbids it.
const UNESCAPED: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'[')
    .add(b'\\')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// A parsed URL, with all that a request needs built ahead. Cloning is cheap.
///
/// `Display` and `Debug` leave out the user, the password and the query, which often hold keys.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Url(Arc<Parts>);

#[derive(PartialEq, Eq)]
struct Parts {
    text: String,
    origin_end: usize,
    https: bool,
    host: String,
    port: u16,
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
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum UrlError {
    Scheme,
    Host,
    Port,
    Syntax,
}

impl Url {
    /// Parses `text`, lowering the scheme and the host and dropping a default port and a fragment.
    pub(crate) fn parse(text: &str) -> Result<Self, UrlError> {
        let (scheme, rest) = text.trim().split_once("://").ok_or(UrlError::Scheme)?;
        let (scheme, default_port) = match scheme.to_ascii_lowercase().as_str() {
            "http" => ("http", 80),
            "https" => ("https", 443),
            _ => return Err(UrlError::Scheme),
        };
        let (authority, target) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (credentials, address) = match authority.rsplit_once('@') {
            Some((userinfo, address)) => (Some(Credentials::parse(userinfo)?), address),
            None => (None, authority),
        };
        let (bracketed_host, port) = host_and_port(address)?;
        let port = port.unwrap_or(default_port);
        let address = if port == default_port {
            bracketed_host.clone()
        } else {
            format!("{bracketed_host}:{port}")
        };
        let origin = format!("{scheme}://{address}");
        let slash = if target.starts_with('/') { "" } else { "/" };
        let text = format!("{origin}{slash}{}", escape(target));
        Ok(Self(Arc::new(Parts {
            origin_end: origin.len(),
            https: scheme == "https",
            host: bracketed_host.trim_matches(['[', ']']).to_owned(),
            port,
            credentials,
            absolute_form: text.parse().map_err(|_| UrlError::Syntax)?,
            origin_form: text[origin.len()..].parse().map_err(|_| UrlError::Syntax)?,
            host_header: address.parse().map_err(|_| UrlError::Host)?,
            text,
        })))
    }

    /// Resolves a reference, such as a `Location`, against this URL.
    pub(crate) fn join(&self, reference: &str) -> Result<Self, UrlError> {
        let reference = reference.trim().split('#').next().unwrap_or_default();
        let first_segment = reference.split(['/', '?']).next().unwrap_or_default();
        if first_segment.contains(':') {
            return Self::parse(reference);
        }
        if reference.starts_with("//") {
            let scheme = if self.is_https() { "https" } else { "http" };
            return Self::parse(&format!("{scheme}:{reference}"));
        }
        let (path, query) = reference.split_at(reference.find('?').unwrap_or(reference.len()));
        let path = match path.chars().next() {
            None if query.is_empty() => return Self::parse(self.as_str()),
            None => self.path().to_owned(),
            Some('/') => without_dot_segments(path),
            Some(_) => {
                let directory = self.path().rsplit_once('/').unwrap_or_default().0;
                without_dot_segments(&format!("{directory}/{path}"))
            }
        };
        Self::parse(&format!("{}{path}{query}", self.origin()))
    }

    /// The whole URL but for its user and password. The query may hold a secret.
    pub(crate) fn as_str(&self) -> &str {
        &self.0.text
    }

    /// The scheme, the host and any port that is not the default: `https://example.com:8443`.
    pub(crate) fn origin(&self) -> &str {
        &self.0.text[..self.0.origin_end]
    }

    pub(crate) fn same_origin(&self, other: &Self) -> bool {
        self.origin() == other.origin()
    }

    pub(crate) fn is_https(&self) -> bool {
        self.0.https
    }

    /// The host, without the brackets of an IPv6 address.
    pub(crate) fn host(&self) -> &str {
        &self.0.host
    }

    /// The host, if it is an address and not a name.
    pub(crate) fn ip(&self) -> Option<IpAddr> {
        self.0.host.parse::<IpAddr>().ok().map(|ip| ip.to_canonical())
    }

    pub(crate) fn port(&self) -> u16 {
        self.0.port
    }

    pub(crate) fn path(&self) -> &str {
        self.0.origin_form.path()
    }

    pub(crate) fn query(&self) -> Option<&str> {
        self.0.origin_form.query()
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
        let Parts { host, port, .. } = &*self.0;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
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
    fn parse(userinfo: &str) -> Result<Self, UrlError> {
        // A browser ends the host at a backslash, so the two of us would disagree on the origin.
        if userinfo.contains('\\') {
            return Err(UrlError::Syntax);
        }
        let (user, password) = userinfo.split_once(':').unwrap_or((userinfo, ""));
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        Ok(Self { user: decode(user), password: decode(password) })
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

/// Splits `host:port`. An IPv6 address keeps its brackets.
fn host_and_port(address: &str) -> Result<(String, Option<u16>), UrlError> {
    let (host, port) = match address.rsplit_once(':') {
        Some((host, port)) if !address.ends_with(']') => (host, port),
        _ => (address, ""),
    };
    let is_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    let host = match host.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')) {
        Some(inner) => {
            format!("[{}]", inner.parse::<std::net::Ipv6Addr>().map_err(|_| UrlError::Host)?)
        }
        None if !host.is_empty() && host.bytes().all(is_name) => host.to_ascii_lowercase(),
        None => return Err(UrlError::Host),
    };
    match port.parse() {
        _ if port.is_empty() => Ok((host, None)),
        Ok(number @ 1..) if !port.starts_with('+') => Ok((host, Some(number))),
        _ => Err(UrlError::Port),
    }
}

/// Makes a path and a query valid, and drops the fragment.
fn escape(target: &str) -> String {
    let target = target.split('#').next().unwrap_or_default();
    let mut escaped = String::with_capacity(target.len());
    for (index, piece) in target.split('%').enumerate() {
        if index > 0 {
            let digits = piece.as_bytes().get(..2);
            let is_escape = digits.is_some_and(|pair| pair.iter().all(u8::is_ascii_hexdigit));
            escaped.push_str(if is_escape { "%" } else { "%25" });
        }
        escaped.extend(utf8_percent_encode(piece, UNESCAPED));
    }
    escaped
}

/// Applies the `.` and `..` of a path that starts with a slash (RFC 3986, 5.2.4).
fn without_dot_segments(path: &str) -> String {
    let mut kept = Vec::new();
    for segment in path.split('/').skip(1) {
        match segment {
            "." => {}
            ".." => drop(kept.pop()),
            _ => kept.push(segment),
        }
    }
    if path.ends_with("/.") || path.ends_with("/..") {
        kept.push("");
    }
    format!("/{}", kept.join("/"))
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

impl fmt::Display for UrlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Scheme => "it does not start with http:// or https://",
            Self::Host => "its host is not an address or a name in ASCII (punycode)",
            Self::Port => "its port is not a number from 1 to 65535",
            Self::Syntax => "it is malformed or too long",
        })
    }
}

impl std::error::Error for UrlError {}

#[cfg(test)]
mod tests;
