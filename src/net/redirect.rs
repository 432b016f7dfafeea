//! Which redirects are followed, and what goes along.

use std::borrow::Cow;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, COOKIE, HOST, LOCATION, PROXY_AUTHORIZATION};
use http::{HeaderMap, HeaderValue, Method, StatusCode};

use super::{Error, ErrorKind, Request};

/// Enough for any real chain; more is a loop.
pub(super) const MAX_REDIRECTS: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Redirects {
    /// Follow them. No sensitive header goes to another origin.
    Strict,
    /// Follow them. Only `Authorization` and `Cookie` are held back from another origin.
    Lenient,
    /// Hand the redirect to the caller.
    #[cfg_attr(not(feature = "oauth"), allow(dead_code))]
    Never,
}

/// Where a response points, if it is a redirect that `request` follows.
pub(super) fn location<'h>(
    request: &Request<'_>,
    status: StatusCode,
    headers: &'h HeaderMap,
) -> Option<&'h HeaderValue> {
    let is_redirect = matches!(status.as_u16(), 301..=303 | 307 | 308);
    (is_redirect && request.redirects != Redirects::Never).then(|| headers.get(LOCATION))?
}

/// Turns `request` into the one that the redirect asks for.
pub(super) fn follow(
    request: &mut Request<'_>,
    status: StatusCode,
    location: &HeaderValue,
) -> Result<(), Error> {
    let becomes_get = request.method == Method::POST && status.as_u16() <= 303;
    // Servers answer a POST that they have run with 301 and 302 too, not only with 303.
    if becomes_get {
        request.keep_claim();
    } else {
        request.release();
    }

    let from = &request.url;
    let to = from.join(&String::from_utf8_lossy(location.as_bytes())).map_err(|error| {
        Error::new(ErrorKind::Redirect, format!("{from} redirects to an unusable URL: {error}"))
    })?;
    if from.is_https() && !to.is_https() {
        let message = format!(
            "refused the redirect from {from} to {to}, which goes from https to http; \
             configure the URL that the server really uses"
        );
        return Err(Error::new(ErrorKind::Redirect, message));
    }
    if !from.same_origin(&to) {
        request.headers = Cow::Owned(for_another_origin(&request.headers, request.redirects));
    }
    if becomes_get {
        request.is_indirect = true;
        request.method = Method::GET;
        request.body = Bytes::new();
        request.headers.to_mut().remove(CONTENT_TYPE);
    }
    request.url = Cow::Owned(to);
    Ok(())
}

pub(super) fn for_another_origin(headers: &HeaderMap, redirects: Redirects) -> HeaderMap {
    headers
        .iter()
        .filter(|(name, _)| ![AUTHORIZATION, COOKIE, PROXY_AUTHORIZATION, HOST].contains(name))
        .filter(|(_, value)| redirects == Redirects::Lenient || !value.is_sensitive())
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}
