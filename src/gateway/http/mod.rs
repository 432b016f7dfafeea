//! Serves many hosts on Streamable HTTP.

mod access;
mod headers;
mod response;
mod sessions;

use std::{
    convert::Infallible,
    error::Error,
    fmt,
    mem::take,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Method, Request, Response, StatusCode,
    header::{ALLOW, RETRY_AFTER, WWW_AUTHENTICATE},
    request::Parts,
};
use http_body::Body;
use http_body_util::{BodyExt as _, LengthLimitError, Limited};
use percent_encoding::percent_decode_str;
use tokio::time::timeout;

pub use self::{access::Access, response::GatewayBody};
use self::{
    headers::SESSION_ID,
    sessions::{MAX_SESSIONS, Sessions},
};
use super::{
    message::{Frame, Id, MAX_MESSAGE_BYTES, Message, Reply, failed, malformed, too_large},
    outbox::Outbox,
    parse::parse,
    session::{HostSession, Shared},
};
use crate::protocol::RpcError;

/// Half of what one server runs at once by default, so that one host cannot take it all.
const MAX_OPEN_REQUESTS: usize = 512;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

/// A [`Gateway`](super::Gateway) on Streamable HTTP, as a `tower::Service`. Clones share the sessions.
///
/// It limits sessions, requests and bodies. Limits on connections are for the HTTP server around it.
#[derive(Clone)]
pub struct GatewayService(Arc<HttpGateway>);

struct HttpGateway {
    shared: Arc<Shared>,
    access: Access,
    sessions: Arc<Sessions>,
}

/// A request that is not taken, with the id that it had.
struct Refusal(StatusCode, Reply);

type Handled = Result<Response<GatewayBody>, Refusal>;

impl GatewayService {
    pub(super) fn new(shared: Arc<Shared>, access: Access) -> Self {
        Self(Arc::new(HttpGateway { sessions: Sessions::start(&shared.pool), shared, access }))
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
            Ok(endpoint.answer(request).await.unwrap_or_else(Refusal::into_response))
        })
    }
}

impl HttpGateway {
    async fn answer<B>(&self, request: Request<B>) -> Handled
    where
        B: Body<Error: Into<Box<dyn Error + Send + Sync>>>,
    {
        let (parts, body) = request.into_parts();
        let only = self.admit(&parts)?;
        if parts.method != Method::POST {
            return self.answer_without_body(&parts, &only);
        }
        let mut headers = parts.headers;
        let mut frame = parse(&read_body(body).await?);
        let takes_events = headers::takes_events(&headers);
        let session = match &mut frame {
            Frame::One(Message::Invalid(Reply { id, outcome })) => {
                let reply = Reply { id: id.clone(), outcome: outcome.clone() };
                return Err(Refusal(StatusCode::BAD_REQUEST, reply));
            }
            Frame::One(Message::Request(request)) if headers::is_stateless(&headers, request) => {
                let refused =
                    |error| Refusal::of(StatusCode::BAD_REQUEST, error).for_id(&request.id);
                headers::check_stateless(&headers, request).map_err(refused)?;
                request.headers = Some(Box::new(take(&mut headers)));
                HostSession::new(self.shared.clone(), only, None)
            }
            Frame::One(Message::Request(request)) if request.method == "initialize" => {
                let id = request.id.clone();
                return Box::pin(self.initialize(frame, only)).await.map_err(|it| it.for_id(&id));
            }
            Frame::One(Message::Request(request)) => {
                self.session(&headers, &only).map_err(|refusal| refusal.for_id(&request.id))?
            }
            // The stateless revision has no notification for HTTP, and forbids none.
            Frame::One(Message::Notification { .. }) if !headers.contains_key(&SESSION_ID) => {
                return Ok(response::empty(StatusCode::ACCEPTED));
            }
            _ => self.session(&headers, &only)?,
        };
        let outbox = Arc::<Outbox>::default();
        Ok(match session.receive(frame, &outbox) {
            Some(replies) => response::reply(session, replies, outbox, takes_events, headers).await,
            None => response::empty(StatusCode::ACCEPTED),
        })
    }

    /// Refuses a request for what its head says, or gives the one server that it is for.
    fn admit(&self, request: &Parts) -> Result<Option<Arc<str>>, Refusal> {
        self.access.check(request).map_err(|(status, reason)| Refusal::new(status, reason))?;
        let only = self.server_at(request.uri.path())?;
        if self.shared.pool.closed.initialized() {
            return Err(Refusal::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "the gateway has been shut down",
            ));
        }
        if request.method == Method::POST && !headers::is_json(&request.headers) {
            return Err(Refusal::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "the body must be application/json",
            ));
        }
        Ok(only)
    }

    fn answer_without_body(&self, request: &Parts, only: &Option<Arc<str>>) -> Handled {
        let Parts { method, headers, .. } = request;
        match (method, headers::text(headers, &SESSION_ID)) {
            (&Method::GET, Some(_)) => Ok(response::session_stream(self.session(headers, only)?)),
            (&Method::DELETE, Some(id)) => {
                self.session(headers, only)?;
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
            return Ok(self.shared.pool.options.only.clone());
        }
        let name = path.strip_prefix("/servers/").and_then(|rest| rest.strip_suffix("/mcp"));
        let name = name.and_then(|name| percent_decode_str(name).decode_utf8().ok());
        match name.filter(|name| self.shared.pool.has_server(name)) {
            Some(name) => Ok(Some(name.into())),
            None => Err(Refusal::new(
                StatusCode::NOT_FOUND,
                "the gateway is at /mcp, and a server of its config at /servers/NAME/mcp",
            )),
        }
    }

    /// A session lasts only if its handshake succeeds.
    async fn initialize(&self, frame: Frame<Message>, only: Option<Arc<str>>) -> Handled {
        let session = HostSession::new(self.shared.clone(), only, Some(MAX_OPEN_REQUESTS));
        let busy = |error| Refusal::of(StatusCode::SERVICE_UNAVAILABLE, error);
        let full = || busy(failed(format!("the gateway already has {MAX_SESSIONS} sessions")));
        let id = self.sessions.insert(session.clone()).await.ok_or_else(full)?;
        let replies = match session.receive(frame, &Arc::default()) {
            Some(replies) => replies.await,
            None => None,
        };
        let error = match replies {
            Some(Frame::One(Reply { outcome: Err(error), .. })) => error,
            Some(replies) => {
                let mut response = response::json(StatusCode::OK, replies, HeaderMap::new());
                response
                    .headers_mut()
                    .extend(HeaderValue::try_from(id).map(|id| (SESSION_ID.clone(), id)));
                return Ok(response);
            }
            None => failed("the gateway has been shut down"),
        };
        self.sessions.remove(&id);
        Err(match error.code() {
            RpcError::INTERNAL_ERROR => busy(error),
            _ => Refusal::of(StatusCode::BAD_REQUEST, error),
        })
    }

    fn session(
        &self,
        headers: &HeaderMap,
        only: &Option<Arc<str>>,
    ) -> Result<Arc<HostSession>, Refusal> {
        headers::check_revision(headers)
            .map_err(|error| Refusal::of(StatusCode::BAD_REQUEST, error))?;
        let id = headers::text(headers, &SESSION_ID).ok_or_else(|| {
            Refusal::new(
                StatusCode::BAD_REQUEST,
                "the request has no Mcp-Session-Id; send `initialize` first",
            )
        })?;
        self.sessions.get(id, only.as_deref()).ok_or_else(|| {
            Refusal::new(
                StatusCode::NOT_FOUND,
                "the session is unknown or has ended; send `initialize` again",
            )
        })
    }
}

async fn read_body<B>(body: B) -> Result<Bytes, Refusal>
where
    B: Body<Error: Into<Box<dyn Error + Send + Sync>>>,
{
    let oversized = || Refusal::of(StatusCode::PAYLOAD_TOO_LARGE, too_large());
    if body.size_hint().lower() > MAX_MESSAGE_BYTES as u64 {
        return Err(oversized());
    }
    match timeout(BODY_TIMEOUT, Limited::new(body, MAX_MESSAGE_BYTES).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(oversized()),
        Ok(Err(error)) => {
            Err(Refusal::new(StatusCode::BAD_REQUEST, &format!("the body cannot be read: {error}")))
        }
        Err(_) => {
            Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body did not come within a minute"))
        }
    }
}

impl Refusal {
    fn new(status: StatusCode, reason: &str) -> Self {
        Self::of(status, malformed(reason))
    }

    #[cold]
    fn of(status: StatusCode, error: RpcError) -> Self {
        Self(status, Reply::without_id(error))
    }

    fn for_id(self, id: &Id) -> Self {
        Self(self.0, Reply { id: id.clone(), ..self.1 })
    }

    fn into_response(self) -> Response<GatewayBody> {
        let header = match self.0 {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
            StatusCode::METHOD_NOT_ALLOWED => Some((ALLOW, "POST, GET, DELETE")),
            StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "2")),
            _ => None,
        };
        let mut response = response::json(self.0, Frame::One(self.1), HeaderMap::new());
        response
            .headers_mut()
            .extend(header.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

impl fmt::Debug for GatewayService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GatewayService").field("access", &self.0.access).finish_non_exhaustive()
    }
}
