//! Serves many hosts on Streamable HTTP.
//!
//! `access` checks a request's token and origin, and `headers` that its headers agree with its
//! message. `sessions` finds the host that sent it. The message then goes the way of any other, and
//! `response` turns what that host's outbox holds into a JSON body or an event stream.

mod access;
mod headers;
mod response;
mod sessions;

use std::{
    convert::Infallible,
    error::Error,
    fmt,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::{Buf as _, BufMut as _};
use http::{
    HeaderMap, HeaderValue, Method, Request, Response, StatusCode,
    header::{ALLOW, AUTHORIZATION, RETRY_AFTER, WWW_AUTHENTICATE},
    request::Parts,
};
use http_body::Body;
use http_body_util::BodyExt as _;
use percent_encoding::percent_decode_str;
use sha2::{Digest as _, Sha256};
use tokio::time::timeout;

pub use self::{access::Access, response::GatewayBody};
use self::{
    headers::{LAST_EVENT_ID, SESSION_ID},
    response::Reading,
    sessions::{MAX_SESSIONS, Sessions},
};
use super::{
    budget::{Share, Use},
    message::{self, Frame, Id, MAX_MESSAGE_BYTES, Message, failed, malformed, too_large},
    outbox::{Kind, SESSION_STREAM},
    peer::Peer,
    upstreams::Upstreams,
    weak::WeakMap,
};
use crate::protocol::{RawMessage, RpcError, meta_key};
use crate::util::unwind::Finally;

const BODY_TIMEOUT: Duration = Duration::from_secs(60);
/// A body up to this size is read whatever the budget says, as a connection's own buffers are.
const FREE_BODY_BYTES: usize = 16 << 10;

/// A [`Gateway`](super::Gateway) on Streamable HTTP, as a `tower::Service`. Clones share the sessions.
///
/// It limits sessions, requests and bodies. Limits on connections are for the HTTP server around it.
#[derive(Clone)]
pub struct GatewayService(Arc<HttpGateway>);

struct HttpGateway {
    upstreams: Arc<Upstreams>,
    access: Access,
    sessions: Arc<Sessions>,
    /// Of the hosts that have no session, by the digest of their `clientInfo`.
    shares: WeakMap<[u8; 32], Share>,
}

/// A request that is not taken, with the id that it had.
struct Refusal(StatusCode, Option<Id>, RpcError);

type Handled = Result<Response<GatewayBody>, Refusal>;

impl GatewayService {
    pub(super) fn new(upstreams: Arc<Upstreams>, access: Access) -> Self {
        let (sessions, shares) = (Sessions::start(&upstreams), WeakMap::default());
        Self(Arc::new(HttpGateway { upstreams, access, sessions, shares }))
    }
}

impl<B> tower_service::Service<Request<B>> for GatewayService
where
    B: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
{
    type Response = Response<GatewayBody>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let endpoint = self.0.clone();
        Box::pin(async move {
            let has_token = request.headers().contains_key(AUTHORIZATION);
            let (parts, body) = request.into_parts();
            let for_browser = endpoint.access.cors_headers(&parts);
            let answer = endpoint.answer(parts, body, !for_browser.is_empty()).await;
            let mut response = answer.unwrap_or_else(|it| it.into_response(has_token));
            response.headers_mut().extend(for_browser);
            Ok(response)
        })
    }
}

impl HttpGateway {
    async fn answer<B>(&self, parts: Parts, body: B, allows_browser: bool) -> Handled
    where
        B: Body<Error: Into<Box<dyn Error + Send + Sync>>>,
    {
        // A host that is refused a well-known path for lack of a token would begin an OAuth flow.
        let only = self.server_at(parts.uri.path())?;
        if parts.method == Method::OPTIONS && allows_browser {
            return Ok(response::empty(StatusCode::NO_CONTENT));
        }
        self.admit(&parts, only.as_deref())?;
        if parts.method != Method::POST {
            return self.answer_without_body(&parts, &only);
        }
        let headers = parts.headers;
        let known = headers::text(&headers, &SESSION_ID)
            .and_then(|it| self.sessions.get(it, only.as_deref()));
        let share = known
            .as_ref()
            .map_or_else(|| self.upstreams.share.sibling(), |it| it.outbox.share.clone());
        let frame = Frame::read(&read_body(body, &share).await?);
        let takes_events = headers::takes_events(&headers);
        let peer = match &frame {
            Frame::One(Message::Invalid(id, error)) => {
                return Err(Refusal(StatusCode::BAD_REQUEST, id.clone(), error.clone()));
            }
            Frame::One(Message::Request(request)) if headers::is_stateless(&headers, request) => {
                let refused = |error| Refusal::of(StatusCode::BAD_REQUEST, error).for_id(request);
                headers::check_stateless(&headers, request).map_err(refused)?;
                Peer::new(&self.upstreams, only, Some(self.share_of(request)))
            }
            Frame::One(Message::Request(request)) if request.method() == "initialize" => {
                let id = request.id().map(Id::from);
                let opened = Box::pin(self.initialize(frame, only)).await;
                return opened.map_err(|Refusal(status, _, error)| Refusal(status, id, error));
            }
            Frame::One(Message::Request(request)) => {
                session(&headers, known).map_err(|it| it.for_id(request))?
            }
            // The stateless revision has no notification for HTTP, and forbids none.
            Frame::One(Message::Notification(_)) if !headers.contains_key(&SESSION_ID) => {
                return Ok(response::empty(StatusCode::ACCEPTED));
            }
            _ => session(&headers, known)?,
        };
        if !frame.needs_reply() {
            peer.receive(frame, SESSION_STREAM, None);
            return Ok(response::empty(StatusCode::ACCEPTED));
        }
        let (spare, checked) =
            if peer.is_lasting { (headers, None) } else { (HeaderMap::new(), Some(headers)) };
        let reading = Reading { reader: peer.outbox.open(takes_events), peer };
        reading.peer.receive(frame, reading.reader.stream, checked);
        Ok(reading.reply(takes_events, spare).await)
    }

    /// Refuses a request for what its head says.
    fn admit(&self, request: &Parts, only: Option<&str>) -> Result<(), Refusal> {
        self.access.check(request).map_err(|(status, reason)| Refusal::new(status, reason))?;
        let is_there =
            |name| self.upstreams.shared.find(name).is_some() || self.upstreams.isolates(only);
        let (status, reason) = if only != self.upstreams.common.options.only.as_deref()
            && !only.is_some_and(is_there)
        {
            (StatusCode::NOT_FOUND, "the config has no server of this name")
        } else if self.upstreams.common.closed.initialized() {
            (StatusCode::SERVICE_UNAVAILABLE, "the gateway has been shut down")
        } else if request.method == Method::POST && !headers::is_json(&request.headers) {
            (StatusCode::UNSUPPORTED_MEDIA_TYPE, "the body must be application/json")
        } else {
            return Ok(());
        };
        Err(Refusal::new(status, reason))
    }

    fn answer_without_body(&self, request: &Parts, only: &Option<Arc<str>>) -> Handled {
        let Parts { method, headers, .. } = request;
        let session = |id| session(headers, self.sessions.get(id, only.as_deref()));
        match (method, headers::text(headers, &SESSION_ID)) {
            (&Method::GET, Some(id)) => {
                let peer = session(id)?;
                let reader = match headers::text(headers, &LAST_EVENT_ID) {
                    None => Some(peer.outbox.listen()),
                    Some(last) => last.split_once('-').and_then(|(stream, number)| {
                        peer.outbox.resume(stream.parse().ok()?, number.parse().ok()?)
                    }),
                };
                let gone = || Refusal::new(StatusCode::GONE, "nothing is left of this stream");
                Ok(Reading { reader: reader.ok_or_else(gone)?, peer }.stream(None, false))
            }
            (&Method::DELETE, Some(id)) => {
                session(id)?;
                self.sessions.remove(id);
                Ok(response::empty(StatusCode::OK))
            }
            _ => Err(Refusal::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "use POST, or GET or DELETE with a session",
            )),
        }
    }

    /// The one server that a path shows, or `None` for all.
    fn server_at(&self, path: &str) -> Result<Option<Arc<str>>, Refusal> {
        let path = path.strip_suffix('/').unwrap_or(path);
        if path == "/mcp" {
            return Ok(self.upstreams.common.options.only.clone());
        }
        let name = path.strip_prefix("/servers/").and_then(|rest| rest.strip_suffix("/mcp"));
        match name.and_then(|name| percent_decode_str(name).decode_utf8().ok()) {
            Some(name) => Ok(Some(name.into())),
            None => Err(Refusal::new(
                StatusCode::NOT_FOUND,
                "the gateway is at /mcp, and a server of its config at /servers/NAME/mcp",
            )),
        }
    }

    /// A session lasts only if its handshake succeeds.
    async fn initialize(&self, frame: Frame, only: Option<Arc<str>>) -> Handled {
        let peer = Peer::new(&self.upstreams, only, None);
        let busy = |reason: String| Refusal::of(StatusCode::SERVICE_UNAVAILABLE, failed(reason));
        let full = || busy(format!("the gateway already has {MAX_SESSIONS} sessions"));
        let id = self.sessions.insert(peer.clone()).await.ok_or_else(full)?;
        // Also ends the session of a host that gives up waiting, and so never learns its id.
        let end_session = Finally(|| self.sessions.remove(&id));
        let reading = Reading { reader: peer.outbox.open(false), peer };
        reading.peer.receive(frame, reading.reader.stream, None);
        let reply = reading.next().await.ok_or_else(|| busy("the session has ended".into()))?;
        let status = match reply.kind {
            Kind::Reply(None) => StatusCode::OK,
            Kind::Reply(Some(RpcError::INTERNAL_ERROR)) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        let mut response = response::json(status, reply.bytes, HeaderMap::new());
        if let (StatusCode::OK, Ok(id)) = (status, HeaderValue::try_from(&id)) {
            response.headers_mut().insert(&SESSION_ID, id);
            std::mem::forget(end_session);
        }
        Ok(with_advice(response, false))
    }

    /// Nothing but its `clientInfo` tells one stateless host from another.
    fn share_of(&self, request: &RawMessage) -> Arc<Share> {
        let client = request.param(&["_meta", meta_key::CLIENT_INFO]).unwrap_or_default();
        self.shares
            .get_or_insert_with(Sha256::digest(client).into(), || self.upstreams.share.sibling())
    }
}

/// The `known` session that the headers name, or why the request has none.
fn session(headers: &HeaderMap, known: Option<Arc<Peer>>) -> Result<Arc<Peer>, Refusal> {
    headers::check_revision(headers).map_err(|it| Refusal::of(StatusCode::BAD_REQUEST, it))?;
    let (status, problem) = match known {
        Some(peer) => return Ok(peer),
        None if headers.contains_key(&SESSION_ID) => {
            (StatusCode::NOT_FOUND, "the session is unknown or has ended; send `initialize` again")
        }
        None => {
            (StatusCode::BAD_REQUEST, "the request has no Mcp-Session-Id; send `initialize` first")
        }
    };
    Err(Refusal::new(status, problem))
}

/// The body counts against `share` while it is read, in full from the start if its length is given.
async fn read_body<B>(body: B, share: &Arc<Share>) -> Result<Vec<u8>, Refusal>
where
    B: Body<Error: Into<Box<dyn Error + Send + Sync>>>,
{
    let (mut bytes, mut charges, mut allowed) = (Vec::new(), Vec::new(), FREE_BODY_BYTES);
    let mut allow = |length: usize| {
        if length > MAX_MESSAGE_BYTES {
            return Err(Refusal::of(StatusCode::PAYLOAD_TOO_LARGE, too_large()));
        } else if length > allowed {
            let more = (length - allowed).max(allowed / 4);
            let full = || {
                Refusal::new(StatusCode::TOO_MANY_REQUESTS, "too much of this host's is waiting")
            };
            charges.push(share.charge(Use::Request, more).ok_or_else(full)?);
            allowed += more;
        }
        Ok(())
    };
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    allow(announced)?;
    bytes.reserve_exact(announced);
    let mut body = pin!(body);
    let read = async {
        while let Some(frame) = body.frame().await.map(|it| it.map_err(|it| it.into().to_string()))
        {
            let unreadable = |error| {
                Refusal::new(StatusCode::BAD_REQUEST, &format!("the body cannot be read: {error}"))
            };
            if let Ok(data) = frame.map_err(unreadable)?.into_data() {
                allow(bytes.len() + data.remaining())?;
                bytes.put(data);
            }
        }
        Ok(())
    };
    let late =
        |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body did not come within a minute");
    timeout(BODY_TIMEOUT, read).await.map_err(late)??;
    Ok(bytes)
}

impl Refusal {
    fn new(status: StatusCode, reason: &str) -> Self {
        Self::of(status, malformed(reason))
    }

    #[cold]
    fn of(status: StatusCode, error: RpcError) -> Self {
        Self(status, None, error)
    }

    fn for_id(self, request: &RawMessage) -> Self {
        Self(self.0, request.id().map(Id::from), self.2)
    }

    fn into_response(self, has_token: bool) -> Response<GatewayBody> {
        let body = message::reply(self.1.as_deref(), &Err(self.2));
        with_advice(response::json(self.0, body.into(), HeaderMap::new()), has_token)
    }
}

/// Adds the header that goes with the status.
fn with_advice(mut response: Response<GatewayBody>, has_token: bool) -> Response<GatewayBody> {
    let (name, value) = match response.status() {
        // RFC 6750 requires a parameter, and forbids an error where no token was sent.
        StatusCode::UNAUTHORIZED if has_token => {
            (WWW_AUTHENTICATE, r#"Bearer realm="mcp-tether", error="invalid_token""#)
        }
        StatusCode::UNAUTHORIZED => (WWW_AUTHENTICATE, r#"Bearer realm="mcp-tether""#),
        StatusCode::METHOD_NOT_ALLOWED => (ALLOW, "POST, GET, DELETE"),
        StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => (RETRY_AFTER, "2"),
        _ => return response,
    };
    response.headers_mut().insert(name, HeaderValue::from_static(value));
    response
}

impl fmt::Debug for GatewayService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GatewayService").field("access", &self.0.access).finish_non_exhaustive()
    }
}
