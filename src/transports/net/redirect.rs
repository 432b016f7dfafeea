//! Which redirects are followed, and how they change the request.

use std::borrow::Cow;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderValue, Method, StatusCode};

use super::{Error, ErrorKind, Redirects, Request};
use crate::policy::delivery::Written;

/// Enough for any real chain; more is a loop.
pub(super) const MAX_REDIRECTS: usize = 10;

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
    request.settle_claim(Written::Redirect(status.as_u16()));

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
        request.drop_origin_headers();
    }
    if becomes_get {
        request.became_get = true;
        request.method = Method::GET;
        request.body = Bytes::new();
        request.headers.to_mut().remove(CONTENT_TYPE);
    }
    request.url = Cow::Owned(to);
    Ok(())
}
