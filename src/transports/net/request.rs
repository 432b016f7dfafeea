//! A request, how a redirect changes it, and a way to know whether a server can have seen it.

use std::borrow::Cow;

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, StatusCode,
    header::{AUTHORIZATION, CONTENT_TYPE, COOKIE, HOST, LOCATION, PROXY_AUTHORIZATION},
};

use super::{Error, ErrorKind, Url};
use crate::{policy::delivery::Written, transports::Ticket};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Redirects {
    /// Follow them. No sensitive header goes to another origin.
    Strict,
    /// Follow them. Only `Authorization` and `Cookie` are held back from another origin.
    Lenient,
    /// Hand the redirect to the caller.
    Never,
}

/// One request. A header value that is marked sensitive stays within the URL's origin.
#[derive(Clone)]
pub(crate) struct Request<'a> {
    pub(super) method: Method,
    pub(super) url: Cow<'a, Url>,
    pub(super) headers: Cow<'a, HeaderMap>,
    /// Replaces the `Cookie` among `headers`, for the present hop alone.
    pub(super) cookies: Option<HeaderValue>,
    pub(super) body: Bytes,
    pub(super) redirects: Redirects,
    pub(super) repeatable: bool,
    /// A server has taken the `POST`, and this is the `GET` that it redirected to.
    pub(super) became_get: bool,
    /// Tells a caller, who may drop the request at any moment, whether a server can have seen it.
    ticket: Option<&'a Ticket>,
}

impl<'a> Request<'a> {
    pub(crate) fn new(method: Method, url: &'a Url) -> Self {
        Self {
            repeatable: method.is_idempotent(),
            method,
            url: Cow::Borrowed(url),
            headers: Cow::Owned(HeaderMap::new()),
            cookies: None,
            body: Bytes::new(),
            redirects: Redirects::Strict,
            became_get: false,
            ticket: None,
        }
    }

    pub(crate) fn get(url: &'a Url) -> Self {
        Self::new(Method::GET, url)
    }

    pub(crate) fn post(url: &'a Url, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..Self::new(Method::POST, url) }
    }

    /// Starts from a prebuilt set of headers, which is copied only if one is added.
    pub(crate) fn headers(mut self, headers: &'a HeaderMap) -> Self {
        self.headers = Cow::Borrowed(headers);
        self
    }

    pub(crate) fn header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.to_mut().insert(name, value);
        self
    }

    pub(crate) fn has_header(&self, name: &HeaderName) -> bool {
        self.headers.contains_key(name)
    }

    #[cfg(feature = "oauth")]
    pub(crate) fn method(&self) -> &Method {
        &self.method
    }

    #[cfg(feature = "oauth")]
    pub(crate) fn url(&self) -> &Url {
        &self.url
    }

    /// The same request, to another URL of its origin.
    #[cfg(feature = "oauth")]
    pub(crate) fn moved_to(self, url: Url) -> Self {
        Self { url: Cow::Owned(url), ..self }
    }

    /// Adds those of `headers` whose names the request lacks.
    pub(crate) fn add_missing_headers(&mut self, headers: &HeaderMap) {
        for name in headers.keys() {
            if !self.headers.contains_key(name) {
                for value in headers.get_all(name) {
                    self.headers.to_mut().append(name, value.clone());
                }
            }
        }
    }

    /// If the request goes to another origin than `url`'s, drops the headers that a redirect would.
    pub(crate) fn restrict_headers_to(mut self, url: &Url) -> Self {
        if !self.url.same_origin(url) {
            self.drop_origin_headers();
        }
        self
    }

    pub(crate) fn redirects(mut self, redirects: Redirects) -> Self {
        self.redirects = redirects;
        self
    }

    /// Whether it may be retried once if a reused connection is lost before any reply.
    pub(crate) fn repeatable(mut self, repeatable: bool) -> Self {
        self.repeatable = repeatable;
        self
    }

    pub(crate) fn tracked_by(mut self, ticket: &'a Ticket) -> Self {
        self.ticket = Some(ticket);
        self
    }

    /// Removes the headers that must not go to another origin.
    pub(super) fn drop_origin_headers(&mut self) {
        let kept = (self.headers.iter())
            .filter(|(name, _)| ![AUTHORIZATION, COOKIE, PROXY_AUTHORIZATION, HOST].contains(name))
            .filter(|(name, _)| *name != "dpop")
            .filter(|(_, value)| self.redirects == Redirects::Lenient || !value.is_sensitive())
            .map(|(name, value)| (name.clone(), value.clone()));
        self.headers = Cow::Owned(kept.collect());
    }

    pub(super) fn claim(&self) -> Result<(), Error> {
        if self.ticket.is_none_or(Ticket::claim) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Cancelled, "the request was withdrawn before it was sent"))
    }

    /// Gives the claim back if the request has not run. Otherwise the claim is final, whatever
    /// becomes of a redirect or a retry.
    pub(super) fn settle_claim(&mut self, written: Written<'_>) {
        match self.ticket {
            Some(ticket) if written.is_not_run() => ticket.release(),
            _ => self.ticket = None,
        }
    }
}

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
