//! The HTTP+SSE transport of revision 2024-11-05: messages are posted to an endpoint that the
//! server names, and all that it sends comes on one long stream.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use tokio::sync::SetOnce;

use super::{
    link::{self, Background, Link, SendOptions},
    refusal::{InSession, Refusal},
    web_page::{self, Content},
};
use crate::{
    policy::{Failure, FailureKind},
    protocol::Revision,
    settings::Identity,
    transports::{
        BoxFuture, Channel, MessageKind, Outgoing, TransportKind,
        net::{ErrorKind, Event, EventStream, Request, Response, Url},
    },
    util::lock::Lock,
};

/// Why this transport is tried.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Choice {
    /// The settings ask for it, or it has worked before.
    Settled,
    /// The opening `POST` was refused, perhaps with a JSON-RPC error.
    Fallback { speaks_json_rpc: bool },
}

pub(super) struct Legacy {
    link: Arc<Link>,
    choice: Choice,
    endpoint: Url,
    reader: Lock<Option<Background>>,
    /// Why the stream has ended.
    end: Arc<SetOnce<Failure>>,
}

impl Legacy {
    pub async fn open(link: Link, choice: Choice) -> Result<Arc<dyn Channel>, Failure> {
        let Response { url, body, .. } = open_stream(&link, choice).await?;
        let mut events = EventStream::shared(body, link.message_limit());
        let endpoint = await_endpoint(&link, &url, &mut events).await?;
        let (link, end) = (Arc::new(link), Arc::<SetOnce<Failure>>::default());
        let reading = {
            let (link, end) = (link.clone(), end.clone());
            async move {
                let failure = link.deliver_all(&mut events, &mut false).await;
                drop(events);
                link.attempt.inbox.lost(failure.clone());
                let _ = end.set(failure);
            }
        };
        let reader = Lock::new(Some(Background::spawn(&link, reading)));
        Ok(Arc::new(Self { link, choice, endpoint, reader, end }))
    }

    async fn post(&self, message: &Outgoing) -> Result<(), Failure> {
        let link = &*self.link;
        let headers = link.post_headers(message.revision);
        let request = Request::post(&self.endpoint, message.body.clone())
            .headers(&headers)
            .repeatable(message.repeatable);
        let response = link
            .send(request, SendOptions { is_opening: false, ..SendOptions::of(message) })
            .await?;
        if !response.status.is_success() {
            let session = InSession { url: &self.endpoint, headers: &headers };
            let session = (message.kind != MessageKind::Opening).then_some(session);
            let refusal = Refusal::read(link, response).await;
            return Box::pin(refusal.settle(link, session, message)).await;
        }
        if message.kind != MessageKind::OneWay && Content::of(&response) == Content::Json {
            // Some servers reply in the response, as well as on the stream or instead.
            match response.body.bytes(link.message_limit()).await {
                Ok(body) => _ = link.attempt.inbox.deliver(&body),
                Err(error) if error.kind() == ErrorKind::TooLarge => {
                    return Err(link.unreadable(&response.url, error));
                }
                Err(_) => {}
            }
        } else {
            response.body.discard();
        }
        if message.kind == MessageKind::OneWay || message.ticket.is_answered() {
            return Ok(());
        }
        // A retired session leaves each request to its own `send`, so this one stays for the reply.
        Err(self.end.wait().await.clone())
    }
}

impl Channel for Legacy {
    fn kind(&self) -> TransportKind {
        TransportKind::Sse
    }

    fn identity(&self) -> Option<Identity> {
        Some(self.link.identity)
    }

    fn send(&self, message: Outgoing) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async move {
            let Err(failure) = self.post(&message).await else { return Ok(()) };
            let headers = self.link.post_headers(message.revision);
            let session = InSession { url: &self.endpoint, headers: &headers };
            Err(Box::pin(self.link.failed(failure, &message, session)).await)
        })
    }

    fn negotiated(&self, _handshake: bool, _has_handlers: bool) -> BoxFuture<'_, ()> {
        if self.choice != Choice::Settled && !self.link.shared.speaks_legacy.swap(true, Relaxed) {
            tracing::warn!(
                "the server speaks the legacy HTTP+SSE; set `transport: sse` to skip the detour"
            );
        }
        Box::pin(async {})
    }

    fn close_idle_connections(&self) {
        self.link.close_idle_connections();
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        // The stream of a retired session stays for its open requests, until the channel is dropped.
        if self.link.retired_by().is_none() {
            self.reader.lock().take();
            let _ = self.end.set(Failure::new(FailureKind::Closed, "the session was closed"));
        }
        Box::pin(async {})
    }
}

async fn open_stream(link: &Link, choice: Choice) -> Result<Response, Failure> {
    let revision = link.shared.context.settings.protocol.first().min(Revision::NEWEST_HANDSHAKE);
    let headers = link::for_stream(link.post_headers(revision));
    let may_be_a_page = choice != Choice::Fallback { speaks_json_rpc: true };
    let options = SendOptions {
        attended: link.attempt.attended,
        is_opening: may_be_a_page,
        ..SendOptions::default()
    };
    let response = link.send(Request::get(&link.url).headers(&headers), options).await?;
    if !response.status.is_success() {
        return Err(Refusal::read(link, response).await.failure(link));
    }
    if let Some(page) = web_page::page_failure(link, &response).filter(|_| may_be_a_page) {
        return Err(page);
    }
    if Content::of(&response) != Content::Events
        && !link.shared.context.settings.http.skip_preflight
    {
        let media_type = response.media_type().unwrap_or("no content type");
        let message =
            format!("{} answers GET with {media_type}, not an event stream", response.url);
        return Err(link.shared.failure(FailureKind::Malformed, &message));
    }
    Ok(response)
}

async fn await_endpoint(link: &Link, url: &Url, events: &mut EventStream) -> Result<Url, Failure> {
    let failure =
        |kind, what: &str| link.shared.failure(kind, &format!("the stream from {url} {what}"));
    let reference = loop {
        match events.next().await.transpose().map_err(|error| link.unreadable(url, error))? {
            Some(Event::Endpoint(reference)) => break reference,
            // There is no session yet that it could belong to.
            Some(Event::Message(_) | Event::Oversized(_)) => {}
            None => return Err(failure(FailureKind::Closed, "ended before it named an endpoint")),
        }
    };
    let endpoint = url.join(&reference).map_err(|why| {
        failure(FailureKind::Malformed, &format!("names an unusable endpoint: {why}"))
    })?;
    if !endpoint.same_origin(url) {
        let what = format!(
            "names an endpoint on another origin, {}; use that origin in `url` if you trust it",
            endpoint.origin()
        );
        return Err(failure(FailureKind::ForeignEndpoint, &what));
    }
    Ok(endpoint)
}
