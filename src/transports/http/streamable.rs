//! The Streamable HTTP transport: each message is a `POST`, and its reply is the response.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use tokio::{
    sync::{Semaphore, watch},
    time::timeout,
};

use super::{
    legacy::{Choice, Legacy},
    link::{Background, Link, SESSION_ID, SILENCE_LIMIT, SendOptions},
    listener,
    refusal::{InSession, Refusal},
    reply::{self, MAX_DRAINS, ReplyReader},
    web_page,
};
use crate::{
    policy::{Failure, FailureKind},
    protocol::Revision,
    settings::Identity,
    transports::{
        Attempt, BoxFuture, Channel, MessageKind, Opening, Outgoing, TransportKind,
        net::{Request, Response},
    },
    util::lock::Lock,
};

/// Some servers drop their own requests while the `GET` stream is not open. Others send no head
/// until they have an event, so the wait is short.
const LISTENER_WAIT: Duration = Duration::from_secs(1);
/// A server forgets a session by itself in the end, so we do not wait long to tell it.
const DELETE_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Streamable {
    link: Arc<Link>,
    session_id: OnceLock<HeaderValue>,
    /// The headers of a `POST` in the revision that was used last.
    prebuilt: Lock<Option<(Revision, Arc<HeaderMap>)>>,
    guess: Lock<TransportGuess>,
    /// The channel changes at each response to a `GET`, and closes with the task.
    listener: Lock<Option<(Background, watch::Receiver<()>)>>,
    drains: Arc<Semaphore>,
}

/// What the opening `POST`s have shown about the server.
#[derive(Clone, Copy, PartialEq, Eq)]
enum TransportGuess {
    Unknown,
    /// It refused one as a legacy server would. A JSON-RPC body shows that it is no mere web site.
    MaybeLegacy {
        speaks_json_rpc: bool,
    },
    Streamable,
}

impl Streamable {
    pub fn new(link: Link) -> Self {
        Self {
            link: Arc::new(link),
            session_id: OnceLock::new(),
            prebuilt: Lock::default(),
            guess: Lock::new(TransportGuess::Unknown),
            listener: Lock::default(),
            drains: Arc::new(Semaphore::new(MAX_DRAINS)),
        }
    }

    async fn open_with(&self, message: &Outgoing) -> Result<(), Failure> {
        tokio::select! {
            biased;
            outcome = self.post(message) => outcome,
            failure = web_page::explain_silence(&self.link) => Err(failure),
        }
    }

    async fn post(&self, message: &Outgoing) -> Result<(), Failure> {
        let link = &*self.link;
        let mut headers = self.headers(message.revision);
        let response = match message.kind {
            MessageKind::Listen => {
                Box::pin(self.exchange_without_deadline(message, &headers)).await
            }
            _ => self.exchange(message, &headers).await,
        }?;
        if !response.status.is_success() {
            return Box::pin(self.refused(message, &headers, response)).await;
        }
        match message.kind {
            MessageKind::OneWay => {
                response.body.discard();
                return Ok(());
            }
            MessageKind::Opening => {
                self.on_opened(message.revision, &response)?;
                headers = self.headers(message.revision);
            }
            MessageKind::Call | MessageKind::Request | MessageKind::Listen => {}
        }
        // Against the specification, some servers reply on the `GET` stream. Such a reply
        // ends this wait by dropping it.
        if response.status == StatusCode::ACCEPTED && reply::is_absent(&response) {
            Box::pin(self.listener_ended()).await;
        }
        ReplyReader { link, message, headers: &headers, drains: &self.drains }.read(response).await
    }

    async fn exchange(&self, message: &Outgoing, headers: &HeaderMap) -> Result<Response, Failure> {
        let mut request = Request::post(&self.link.url, message.body.clone())
            .headers(headers)
            .repeatable(message.repeatable);
        for (name, value) in &message.headers {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, value) = header.ok_or_else(|| {
                Failure::new(FailureKind::Other, format!("the header `{name}` cannot be sent"))
            })?;
            request = request.header(name, value);
        }
        let has_priority =
            message.kind == MessageKind::OneWay && self.link.attempt.inbox.0.is_awaited();
        self.link.send(request, SendOptions { has_priority, ..SendOptions::of(message) }).await
    }

    async fn exchange_without_deadline(
        &self,
        message: &Outgoing,
        headers: &HeaderMap,
    ) -> Result<Response, Failure> {
        let outcome = timeout(SILENCE_LIMIT, self.exchange(message, headers)).await;
        outcome.unwrap_or_else(|_| Err(self.link.silence()))
    }

    async fn refused(
        &self,
        message: &Outgoing,
        headers: &HeaderMap,
        response: Response,
    ) -> Result<(), Failure> {
        let link = &*self.link;
        let refusal = Refusal::read(link, response).await;
        if message.kind != MessageKind::Opening {
            let session = InSession { url: &link.url, headers };
            let session = headers.contains_key(SESSION_ID).then_some(session);
            return refusal.settle(link, session, message).await;
        }
        let speaks_json_rpc = refusal.is_json_rpc();
        if matches!(refusal.status.as_u16(), 400 | 404 | 405 | 406 | 411) {
            let mut guess = self.guess.lock();
            if *guess == TransportGuess::Unknown {
                *guess = TransportGuess::MaybeLegacy { speaks_json_rpc };
            }
        }
        if web_page::is_worth_a_probe(refusal.status)
            && !speaks_json_rpc
            && let Some(page) = web_page::probe_for_page(link).await
        {
            return Err(page);
        }
        refusal.settle(link, None, message).await
    }

    /// Takes note of a success to an opening `POST`.
    fn on_opened(&self, revision: Revision, response: &Response) -> Result<(), Failure> {
        *self.guess.lock() = TransportGuess::Streamable;
        if let Some(page) = web_page::page_failure(&self.link, response) {
            return Err(page);
        }
        let id = response.headers.get(SESSION_ID).filter(|id| !id.is_empty());
        if let Some(id) = id.filter(|_| !revision.is_stateless()) {
            self.link.shared.context.secrets.learn(&String::from_utf8_lossy(id.as_bytes()));
            // A copy, or the id would keep the connection's whole read buffer alive.
            self.session_id
                .get_or_init(|| HeaderValue::from_bytes(id.as_bytes()).unwrap_or(id.clone()));
            *self.prebuilt.lock() = None;
        }
        Ok(())
    }

    fn headers(&self, revision: Revision) -> Arc<HeaderMap> {
        let mut prebuilt = self.prebuilt.lock();
        if let Some((_, headers)) = prebuilt.as_ref().filter(|(built, _)| *built == revision) {
            return headers.clone();
        }
        let mut headers = self.link.post_headers(revision);
        if let Some(id) = self.session_id.get().filter(|_| !revision.is_stateless()) {
            headers.insert(SESSION_ID, id.clone());
        }
        prebuilt.insert((revision, Arc::new(headers))).1.clone()
    }

    /// The headers of the handshake's session, in the revision that was agreed.
    fn session_headers(&self) -> Arc<HeaderMap> {
        let latest = self.prebuilt.lock().as_ref().map(|(revision, _)| *revision);
        let agreed = latest.filter(|revision| !revision.is_stateless());
        self.headers(agreed.unwrap_or(Revision::NEWEST_HANDSHAKE))
    }

    async fn listener_ended(&self) {
        let progress = self.listener.lock().as_ref().map(|(_, progress)| progress.clone());
        if let Some(mut progress) = progress {
            while progress.changed().await.is_ok() {}
        }
    }

    async fn delete_session(&self) {
        let link = &*self.link;
        // A retired session is beyond our reach, or has requests that must be left to finish.
        if self.session_id.get().is_none() || link.retired_by().is_some() {
            return;
        }
        let mut headers = HeaderMap::clone(&self.session_headers());
        headers.remove(http::header::CONTENT_TYPE);
        let request = Request::new(Method::DELETE, &link.url).headers(&headers);
        let Ok(request) = link.with_supplied_headers(request).await else { return };
        #[cfg(feature = "oauth")]
        let request = link.with_cached_token(request);
        if let Err(failure) = link.send_once(request, SendOptions::default()).await {
            tracing::debug!(%failure, "the session was not deleted");
        }
    }
}

impl Channel for Streamable {
    fn kind(&self) -> TransportKind {
        TransportKind::Http
    }

    fn identity(&self) -> Option<Identity> {
        Some(self.link.identity)
    }

    fn send(&self, message: Outgoing) -> BoxFuture<'_, Result<(), Failure>> {
        if message.kind == MessageKind::Opening {
            return Box::pin(async move { self.open_with(&message).await });
        }
        Box::pin(async move {
            let Err(failure) = self.post(&message).await else { return Ok(()) };
            let session =
                InSession { url: &self.link.url, headers: &self.headers(message.revision) };
            Err(Box::pin(self.link.failed(failure, &message, session)).await)
        })
    }

    fn negotiated(&self, handshake: bool, has_handlers: bool) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            if !handshake {
                return;
            }
            let (answered, mut progress) = watch::channel(());
            let listening = listener::listen(self.link.clone(), self.session_headers(), answered);
            *self.listener.lock() =
                Some((Background::spawn(&self.link, listening), progress.clone()));
            if has_handlers {
                let _ = timeout(LISTENER_WAIT, progress.changed()).await;
            }
        })
    }

    fn fallback(&self, attempt: Attempt) -> Option<Opening> {
        let TransportGuess::MaybeLegacy { speaks_json_rpc } = *self.guess.lock() else {
            return None;
        };
        let choice = Choice::Fallback { speaks_json_rpc };
        (!attempt.has_connected)
            .then(|| Box::pin(Legacy::open(self.link.reused(attempt), choice)) as _)
    }

    fn close_idle_connections(&self) {
        self.link.close_idle_connections();
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.listener.lock().take();
            let _ = timeout(DELETE_TIMEOUT, self.delete_session()).await;
        })
    }
}
