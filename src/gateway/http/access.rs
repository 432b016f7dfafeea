//! Who may use the gateway over HTTP.

use std::{
    fmt,
    io::{self, Write as _},
    net::IpAddr,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use http::{
    HeaderName, HeaderValue, StatusCode, Uri,
    header::{self, AUTHORIZATION, HOST, ORIGIN},
    request::Parts,
    uri::Authority,
};
use sha2::{Digest as _, Sha256};

use crate::{
    client::host::Host,
    util::{
        random::random_token,
        storage::{create_private_dir, read_text, state_dir},
    },
};

const TOKEN_FILE: &str = "gateway-token";
/// The file holds the token and nothing else, so the token begins with the format's version.
const TOKEN_PREFIX: &str = "tether1_";
const MAX_TOKEN_FILE_BYTES: u64 = 4 << 10;

/// What a request must show to a [`GatewayService`](super::GatewayService).
///
/// A wrong token gets 401. A foreign `Origin` gets 403, and so does a `Host` that is not loopback
/// unless [`any_host`](Self::any_host) is set.
#[derive(Clone)]
#[must_use]
pub struct Access {
    token: Option<Arc<str>>,
    any_host: bool,
    /// The first `Host` that was found to be loopback. Nearly every request repeats it.
    loopback_host: OnceLock<Box<[u8]>>,
}

impl Access {
    /// Hosts must send `Authorization: Bearer TOKEN`. Space around it does not count, and an empty one lets nobody in.
    pub fn token(token: &str) -> Self {
        Self { token: Some(token.trim().into()), ..Self::no_auth() }
    }

    /// The token in a private file of `host`'s state directory, and that file's path. The file is
    /// made if there is none. This blocks.
    ///
    /// # Errors
    ///
    /// If there is no state directory, or the file cannot be made or holds something else.
    pub fn stored_token(host: &Host) -> io::Result<(Self, PathBuf)> {
        let directory = state_dir(&host.parts().host_env.state_dir)
            .ok_or_else(|| io::Error::other("there is no state directory to keep a token in"))?;
        let file = directory.join(TOKEN_FILE);
        let token = read_or_create(&directory, &file).map_err(|error| {
            io::Error::new(error.kind(), format!("{}: {error}", file.display()))
        })?;
        Ok((Self::token(&token), file))
    }

    /// No token. Every program of every user on this machine can then call the servers.
    pub fn no_auth() -> Self {
        Self { token: None, any_host: false, loopback_host: OnceLock::new() }
    }

    /// Takes any `Host` header, as an address that is not loopback needs. On loopback, refusing
    /// other names keeps out web pages that use DNS rebinding.
    pub fn any_host(self, any_host: bool) -> Self {
        Self { any_host, ..self }
    }

    /// The headers that let a web page of the same site use the gateway. Without a token there are
    /// none, since any page that is served on this machine would then get in.
    pub(super) fn cors_headers(&self, request: &Parts) -> Vec<(HeaderName, HeaderValue)> {
        let is_allowed =
            |_: &&HeaderValue| self.token.is_some() && self.check_site(request).is_ok();
        let Some(origin) = request.headers.get(ORIGIN).filter(is_allowed) else {
            return Vec::new();
        };
        let fixed = [
            (header::ACCESS_CONTROL_ALLOW_METHODS, "POST, GET, DELETE"),
            (
                header::ACCESS_CONTROL_EXPOSE_HEADERS,
                "Mcp-Session-Id, WWW-Authenticate, Retry-After",
            ),
            (header::VARY, "Origin"),
        ];
        let asked = request.headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS);
        (fixed.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value))))
            .chain([(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone())])
            .chain(asked.map(|asked| (header::ACCESS_CONTROL_ALLOW_HEADERS, asked.clone())))
            .collect()
    }

    fn check_site(&self, request: &Parts) -> Result<(), (StatusCode, &'static str)> {
        let in_uri = || request.uri.authority().map(|host| host.as_str().as_bytes());
        let host = request.headers.get(HOST).map(HeaderValue::as_bytes).or_else(in_uri);
        let host = host.unwrap_or_default();
        if !self.any_host && !self.names_loopback(host) {
            return Err((
                StatusCode::FORBIDDEN,
                "the Host header must be localhost or a loopback address",
            ));
        }
        if !request.headers.get_all(ORIGIN).iter().all(|origin| is_same_site(origin, host)) {
            return Err((StatusCode::FORBIDDEN, "requests from other web sites are refused"));
        }
        Ok(())
    }

    pub(super) fn check(&self, request: &Parts) -> Result<(), (StatusCode, &'static str)> {
        self.check_site(request)?;
        let given = request.headers.get(AUTHORIZATION).and_then(bearer_token);
        match &self.token {
            // By their digests, so that the time that it takes tells nothing about the token.
            Some(token) if given.map(Sha256::digest) != Some(Sha256::digest(&**token)) => Err((
                StatusCode::UNAUTHORIZED,
                "send the gateway's token as `Authorization: Bearer TOKEN`",
            )),
            _ => Ok(()),
        }
    }

    fn names_loopback(&self, host: &[u8]) -> bool {
        if self.loopback_host.get().is_some_and(|known| **known == *host) {
            return true;
        }
        let names_loopback = Authority::try_from(host).is_ok_and(|host| is_loopback(&host));
        if names_loopback {
            self.loopback_host.get_or_init(|| host.into());
        }
        names_loopback
    }
}

fn is_same_site(origin: &HeaderValue, host: &[u8]) -> bool {
    let origin = Uri::try_from(origin.as_bytes()).ok().filter(|it| it.scheme().is_some());
    let both = origin.as_ref().and_then(Uri::authority).zip(Authority::try_from(host).ok());
    both.is_some_and(|(origin, host)| {
        *origin == host || (is_loopback(origin) && is_loopback(&host))
    })
}

fn bearer_token(header: &HeaderValue) -> Option<&[u8]> {
    let (scheme, token) = header.as_bytes().split_at_checked("bearer ".len())?;
    Some(token.trim_ascii()).filter(|it| scheme.eq_ignore_ascii_case(b"bearer ") && !it.is_empty())
}

fn is_loopback(authority: &Authority) -> bool {
    let name = authority.host();
    name.eq_ignore_ascii_case("localhost")
        || name
            .trim_matches(['[', ']'])
            .parse::<IpAddr>()
            .is_ok_and(|it| it.to_canonical().is_loopback())
}

/// Of gateways that start together, the first to write wins, and the rest read its token.
fn read_or_create(directory: &Path, file: &Path) -> io::Result<String> {
    if !file.try_exists()? {
        create_private_dir(directory)?;
        let mut new = tempfile::NamedTempFile::new_in(directory)?;
        writeln!(new, "{TOKEN_PREFIX}{}", random_token())?;
        new.as_file().sync_all()?;
        match new.persist_noclobber(file) {
            Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => {
                return Err(lost.error);
            }
            _ => {}
        }
    }
    let token = read_text(file, MAX_TOKEN_FILE_BYTES)?.trim().to_owned();
    if token.strip_prefix(TOKEN_PREFIX).is_none_or(str::is_empty) {
        let problem = "it holds no token that this version has made; delete it to get a new one";
        return Err(io::Error::new(io::ErrorKind::InvalidData, problem));
    }
    Ok(token)
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access")
            .field("needs_token", &self.token.is_some())
            .field("any_host", &self.any_host)
            .finish()
    }
}
