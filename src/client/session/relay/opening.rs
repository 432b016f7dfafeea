//! Opening a session with the host's own request, and giving a new session what the last one had.

use std::{
    error::Error as _,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use tokio::time::{sleep, timeout};

use super::{Relay, Relayed};
use crate::{
    client::{
        error::{Error, ErrorKind},
        session::{
            Connection,
            negotiate::{NegotiationError, Opened, OpeningReply},
            pending::Role,
        },
    },
    policy::{Failure, FailureKind},
    protocol::{Method, RawMessage, RequestBuilder, Revision, RpcError, json},
    util::clock::now,
};

/// Some servers exit on `server/discover`. A single exit may have had another cause.
const EXITS_THAT_REFUSE: u8 = 2;
/// For an opening of our own, which a server of the other era may simply ignore.
const OTHER_ERA_WAIT: Duration = Duration::from_secs(10);
/// A request for the roots that comes later than this is no part of the server's start.
const START_LASTS: Duration = Duration::from_secs(5);
/// For the server to ask for the roots, beyond twice the time that it took at its last start.
const ROOTS_ASKED_WITHIN: Duration = Duration::from_secs(1);
/// For the host to give them.
const ROOTS_GIVEN_WITHIN: Duration = Duration::from_secs(10);
/// A server checks its roots on disk before it uses them, and does not say when it has.
const ROOTS_APPLIED_WITHIN: Duration = Duration::from_millis(200);

impl Relay {
    /// Whether an opening in this era is to open the session, and is not just another request.
    pub fn takes_opening(&self, is_stateless: bool) -> bool {
        self.is_transparent()
            && self.opening.borrow().as_ref().is_none_or(|earlier| {
                let falls_back = earlier.revision.is_stateless() && !is_stateless;
                falls_back || (earlier.ended.initialized() && !earlier.is_accepted.load(SeqCst))
            })
    }

    /// Has this and every later attempt send `opening`. Says whether a session has begun with an
    /// earlier one, or gives `None` if there was none.
    pub fn open_with(&self, opening: Arc<Relayed>) -> Option<bool> {
        let earlier = self.opening.send_replace(Some(opening))?;
        earlier.end(Some(Error::new(ErrorKind::Stopped, "the host has gone on to `initialize`")));
        Some(earlier.is_accepted.load(SeqCst))
    }

    /// Whether it is the host that ends the handshake, and it has not.
    pub fn awaits_initialized(&self) -> bool {
        self.is_transparent() && self.history.lock().initialized.is_none()
    }

    /// The session stays open, for the host to fall back to `initialize`.
    fn refuse_probe(&self, probe: &Arc<Relayed>, failure: Failure) {
        self.opening.send_if_modified(|it| it.take_if(|it| Arc::ptr_eq(it, probe)).is_some());
        probe.end(Some(refusal_in(&failure).unwrap_or_else(|| Error::connection(failure))));
    }
}

impl Connection {
    /// Sends each opening that the host sends, until the server accepts one.
    pub(in crate::client::session) async fn open_for_host(
        &self,
        relay: &Relay,
        attended: bool,
    ) -> Result<Opened, NegotiationError> {
        let mut openings = relay.opening.subscribe();
        loop {
            let opening = openings.borrow_and_update().clone();
            let attempt = async { self.try_opening(relay, opening.as_ref()?, attended).await };
            tokio::select! {
                biased;
                _ = openings.changed() => {}
                Some(opened) = attempt => return opened,
                failure = self.ended.wait() => return Err(failure.clone().into()),
            }
        }
    }

    /// `None` if it was the host's probe, and is refused.
    async fn try_opening(
        &self,
        relay: &Relay,
        opening: &Arc<Relayed>,
        attended: bool,
    ) -> Option<Result<Opened, NegotiationError>> {
        let offer = opening.revision;
        let is_probe = offer.is_stateless() && !opening.is_accepted.load(SeqCst);
        let is_hosts_probe = is_probe && opening.is_awaited();
        let sent = self.offer(offer, Some(opening), attended);
        let reply = match is_probe && !is_hosts_probe {
            true if opening.exits.load(SeqCst) >= EXITS_THAT_REFUSE => None,
            true => timeout(OTHER_ERA_WAIT, sent).await.ok(),
            false => Some(sent.await),
        };
        let refusal = match reply {
            Some(OpeningReply::Accepted(revision, json)) => {
                opening.is_accepted.store(true, SeqCst);
                let named = json::field(&json, "protocolVersion").and_then(Revision::named);
                let named = named.filter(|it| !offer.is_stateless() && !it.is_stateless());
                return Some(Ok((offer, named.unwrap_or(revision), json)));
            }
            Some(OpeningReply::Failed(failure)) => {
                if is_probe
                    && matches!(failure.kind(), FailureKind::Exited | FailureKind::Closed)
                    && opening.exits.fetch_add(1, SeqCst) + 1 >= EXITS_THAT_REFUSE
                    && is_hosts_probe
                {
                    relay.refuse_probe(opening, failure.clone());
                }
                let may_fall_back = is_status(&failure);
                return Some(Err(NegotiationError { failure, may_fall_back }));
            }
            Some(OpeningReply::Supports(_, failure) | OpeningReply::Refused { failure, .. }) => {
                Some(failure)
            }
            None => None,
        };
        match refusal {
            Some(failure) if is_hosts_probe => relay.refuse_probe(opening, failure),
            _ => return Some(self.open_in_other_era(relay, opening, refusal, attended).await),
        }
        None
    }

    /// The host could not talk to this server by itself. If we cannot either, it gets the server's refusal.
    async fn open_in_other_era(
        &self,
        relay: &Relay,
        opening: &Relayed,
        refusal: Option<Failure>,
        attended: bool,
    ) -> Result<Opened, NegotiationError> {
        let was_stateless = opening.revision.is_stateless();
        let other =
            if was_stateless { Revision::NEWEST_HANDSHAKE } else { Revision::NEWEST_STATELESS };
        let negotiation = self.open(Some(other), attended);
        let opened = match refusal.clone().filter(|_| !was_stateless) {
            Some(failure) => {
                timeout(OTHER_ERA_WAIT, negotiation).await.unwrap_or(Err(failure.into()))
            }
            None => negotiation.await,
        };
        match &opened {
            Ok((_, revision, _)) if was_stateless && revision.is_stateless() => {
                opening.is_accepted.store(true, SeqCst);
            }
            Ok(_) => relay.is_transparent.store(false, SeqCst),
            Err(error) if error.may_fall_back && refusal.as_ref().is_some_and(is_status) => {}
            Err(_) => _ = refusal.as_ref().and_then(refusal_in).map(|it| opening.end(Some(it))),
        }
        opened
    }

    /// Sends a transparent session what its host has sent to the ones before.
    pub(in crate::client::session) async fn catch_up(&self, relay: &Relay) -> Result<(), Error> {
        let (initialized, listens) = {
            let history = relay.history.lock();
            (history.initialized.clone(), history.listens.clone())
        };
        if let Some(initialized) = initialized {
            self.send_initialized(initialized).await?;
            self.restore_settings().await;
        }
        listens.iter().filter_map(|it| it.upgrade()).for_each(|it| self.keep_listening_for(it));
        Ok(())
    }

    pub(super) async fn send_initialized(&self, message: RawMessage) -> Result<(), Error> {
        self.send_one_way(self.one_way(message.into_text().into())).await?;
        self.channel.wait().await.negotiated(!self.is_stateless(), true).await;
        Ok(())
    }

    pub(super) fn note_request_for_roots(&self) {
        if let Some(relay) = self.relay().filter(|_| self.relaying.asked_roots.set(()).is_ok()) {
            let after = self.negotiated.get().map_or(Duration::ZERO, |it| now() - it.at);
            relay.history.lock().asked_roots_after = Some(after).filter(|it| *it < START_LASTS);
            relay.downstream().inspect(|downstream| downstream.asked_for_roots());
        }
    }

    /// A call that overtook the roots would be refused, or would run with others.
    pub(in crate::client::session) async fn wait_for_roots(&self, relay: &Relay) {
        let Some(last_time) = relay.history.lock().asked_roots_after else { return };
        if relay.awaits_initialized() {
            return;
        }
        let limit = self.server.settings().connect_timeout / 4;
        let asked = self.relaying.asked_roots.wait();
        if timeout(limit.min(ROOTS_ASKED_WITHIN + last_time * 2), asked).await.is_err() {
            relay.history.lock().asked_roots_after = None;
            return;
        }
        let applied = async {
            self.relaying.got_roots.wait().await;
            let mut ping = RequestBuilder::new(Method::PING);
            _ = self.ask(self.sending(&mut ping, Role::Internal)).await;
            sleep(ROOTS_APPLIED_WITHIN).await;
        };
        _ = timeout(limit.min(ROOTS_GIVEN_WITHIN), applied).await;
    }
}

fn is_status(failure: &Failure) -> bool {
    matches!(failure.kind(), FailureKind::Status(_))
}

/// The server's own error, if it has refused with one.
fn refusal_in(failure: &Failure) -> Option<Error> {
    Some(Error::answered(failure.source()?.downcast_ref::<RpcError>()?.clone()))
}
