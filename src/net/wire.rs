//! One exchange on one connection, in the form that its HTTP version and its proxy need.

use bytes::Bytes;
use http::header::{HOST, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderValue, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::TrySendError;

use super::error::causes;
use super::payload::Payload;
use super::pool::{Form, Sender};
use super::{Error, ErrorKind, Request};

pub(super) const OUR_USER_AGENT: HeaderValue =
    HeaderValue::from_static(concat!("mcp-tether/", env!("CARGO_PKG_VERSION")));

/// An exchange that brought no response.
pub(super) struct Miss {
    pub(super) error: Error,
    /// The server is known not to have seen the request.
    pub(super) is_unseen: bool,
}

pub(super) async fn exchange(
    sender: &mut Sender,
    request: &Request<'_>,
) -> Result<Response<Incoming>, Miss> {
    match sender {
        Sender::Http1(sender, form) => {
            let sending = sender.try_send_request(for_http1(request, form));
            sending.await.map_err(|error| miss(request, error, false))
        }
        Sender::Http2(sender, _) => {
            let payload = Payload::new(request.body.clone());
            let sending = sender.try_send_request(for_http2(request, payload.clone()));
            sending.await.map_err(|error| {
                let is_unseen = payload.take_back() || was_turned_away(error.error());
                miss(request, error, is_unseen)
            })
        }
    }
}

/// The request with its whole URL as the target.
pub(super) fn absolute<B>(request: &Request<'_>, body: B) -> http::Request<B> {
    let mut headers = HeaderMap::clone(&request.headers);
    headers.entry(USER_AGENT).or_insert(OUR_USER_AGENT);
    let mut message = http::Request::new(body);
    *message.method_mut() = request.method.clone();
    *message.uri_mut() = request.url.absolute_form();
    *message.headers_mut() = headers;
    message
}

fn for_http1(request: &Request<'_>, form: &Form) -> http::Request<Full<Bytes>> {
    let mut message = absolute(request, Full::new(request.body.clone()));
    message.headers_mut().entry(HOST).or_insert_with(|| request.url.host_header());
    match form {
        Form::Direct => *message.uri_mut() = request.url.origin_form(),
        Form::Forwarded { authorization: None } => {}
        Form::Forwarded { authorization: Some(credentials) } => {
            message.headers_mut().insert(PROXY_AUTHORIZATION, credentials.clone());
        }
    }
    message
}

fn for_http2(request: &Request<'_>, payload: Payload) -> http::Request<Payload> {
    let mut message = absolute(request, payload);
    // HTTP/2 names the host in the target, and servers refuse a header that disagrees.
    if let Some(host) = message.headers_mut().remove(HOST) {
        let mut target = message.uri().clone().into_parts();
        target.authority = host.as_bytes().try_into().ok().or(target.authority);
        *message.uri_mut() = target.try_into().unwrap_or_else(|_| request.url.absolute_form());
    }
    message
}

fn miss<T>(request: &Request<'_>, error: TrySendError<T>, is_unseen: bool) -> Miss {
    let is_unseen = is_unseen || error.message().is_some();
    let what = format_args!("no response from {}", request.url);
    Miss { error: Error::caused(ErrorKind::Cut, what, error.into_error()), is_unseen }
}

/// Whether an HTTP/2 server has promised that it did not process the stream (RFC 9113, 8.7).
fn was_turned_away(error: &hyper::Error) -> bool {
    causes(error).filter_map(|cause| cause.downcast_ref::<h2::Error>()).any(|error| {
        let beyond_the_last = error.is_go_away() && error.reason() == Some(h2::Reason::NO_ERROR);
        let refused = error.is_reset() && error.reason() == Some(h2::Reason::REFUSED_STREAM);
        error.is_remote() && (beyond_the_last || refused)
    })
}
