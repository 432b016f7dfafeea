//! One exchange on one connection, in the form that its HTTP version and its proxy need.

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, COOKIE, HOST, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderValue, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::TrySendError;

use super::error::causes;
use super::pool::{Route, Sender};
use super::revocable_body::RevocableBody;
use super::{Error, ErrorKind, Request};

pub(super) const DEFAULT_USER_AGENT: HeaderValue =
    HeaderValue::from_static(concat!("mcp-tether/", env!("CARGO_PKG_VERSION")));

/// An exchange that brought no response.
pub(super) struct SendError {
    pub(super) error: Error,
    /// The server is known not to have seen the request.
    pub(super) is_unprocessed: bool,
}

pub(super) async fn send(
    sender: &mut Sender,
    request: &Request<'_>,
) -> Result<Response<Incoming>, SendError> {
    match sender {
        Sender::Http1(sender, route) => {
            let sending = sender.try_send_request(for_http1(request, route));
            sending.await.map_err(|error| send_error(request, error, false))
        }
        Sender::Http2(sender, _) => {
            let body = RevocableBody::new(request.body.clone());
            let sending = sender.try_send_request(for_http2(request, body.clone()));
            sending.await.map_err(|error| {
                let is_unprocessed = body.revoke() || was_refused_unprocessed(error.error());
                send_error(request, error, is_unprocessed)
            })
        }
    }
}

/// The request with its whole URL as the target.
pub(super) fn absolute<B>(request: &Request<'_>, body: B) -> http::Request<B> {
    let mut headers = HeaderMap::clone(&request.headers);
    headers.entry(USER_AGENT).or_insert(DEFAULT_USER_AGENT);
    // Without it any coding would do, and a server that compresses holds back a stream's events.
    headers.entry(ACCEPT_ENCODING).or_insert(const { HeaderValue::from_static("identity") });
    if let Some(cookies) = &request.cookies {
        headers.insert(COOKIE, cookies.clone());
    }
    let mut message = http::Request::new(body);
    *message.method_mut() = request.method.clone();
    *message.uri_mut() = request.url.absolute_form();
    *message.headers_mut() = headers;
    message
}

fn for_http1(request: &Request<'_>, route: &Route) -> http::Request<Full<Bytes>> {
    let mut message = absolute(request, Full::new(request.body.clone()));
    message.headers_mut().entry(HOST).or_insert_with(|| request.url.host_header());
    match route {
        Route::Direct => *message.uri_mut() = request.url.origin_form(),
        Route::Forwarded { authorization: None } => {}
        Route::Forwarded { authorization: Some(credentials) } => {
            message.headers_mut().insert(PROXY_AUTHORIZATION, credentials.clone());
        }
    }
    message
}

fn for_http2(request: &Request<'_>, body: RevocableBody) -> http::Request<RevocableBody> {
    let mut message = absolute(request, body);
    // HTTP/2 names the host in the target, and servers refuse a header that disagrees.
    if let Some(host) = message.headers_mut().remove(HOST) {
        let mut target = message.uri().clone().into_parts();
        target.authority = host.as_bytes().try_into().ok().or(target.authority);
        *message.uri_mut() = target.try_into().unwrap_or_else(|_| request.url.absolute_form());
    }
    message
}

fn send_error<T>(request: &Request<'_>, error: TrySendError<T>, is_unprocessed: bool) -> SendError {
    let is_unprocessed = is_unprocessed || error.message().is_some();
    let what = format_args!("no response from {}", request.url);
    SendError {
        error: Error::with_cause(ErrorKind::ConnectionLost, what, error.into_error()),
        is_unprocessed,
    }
}

/// Whether an HTTP/2 server has promised that it did not process the stream (RFC 9113, 8.7).
fn was_refused_unprocessed(error: &hyper::Error) -> bool {
    causes(error).filter_map(|cause| cause.downcast_ref::<h2::Error>()).any(|error| {
        let beyond_the_last = error.is_go_away() && error.reason() == Some(h2::Reason::NO_ERROR);
        let refused = error.is_reset() && error.reason() == Some(h2::Reason::REFUSED_STREAM);
        error.is_remote() && (beyond_the_last || refused)
    })
}
