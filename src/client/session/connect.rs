//! An attempt, from the open channel to the list of tools.

use std::{pin::pin, sync::Arc, time::Duration};

use tracing::debug;

use super::{
    Connection, ServerContext, ServerInfo, Setting,
    exchange::failure_of,
    negotiate::{NegotiationError, both},
    pending::Role,
};
use crate::{
    policy::{Failure, FailureKind, download::TimedOut},
    protocol::{Method, Revision},
    transports::{Attempt, Channel, Connector, Opening},
    util::clock::{Clock, now},
};

/// One attempt.
pub(crate) struct ConnectAttempt<'a> {
    pub server: &'a Arc<ServerContext>,
    pub has_connected: bool,
    pub attended: bool,
    /// Receives each session that is started, for the caller to close. On success the last is live.
    pub started: &'a mut Vec<Arc<Connection>>,
}

impl ConnectAttempt<'_> {
    pub async fn through(mut self, connector: &dyn Connector) -> Result<Arc<Connection>, Failure> {
        let server = self.server;
        let remembered = server.carryover.lock().opening.take();
        let (limit, began) = (self.limit(), now());
        let mut deadline = server.context.clock.deadline(limit);
        let (attempt, session) = self.begin(deadline.own_clock());
        let clock = attempt.clock.clone();
        let opening = connector.open(attempt);
        let outcome = deadline
            .within(pin!(self.connect_or_fall_back(&session, opening, remembered, clock)))
            .await;
        if let (Some(relay), Some(Ok(_))) = (&server.relay, &outcome) {
            relay.started_in(now() - began);
        }
        outcome.unwrap_or_else(|| {
            let session = self.started.last().unwrap_or(&session);
            let has_answered = session.negotiated.get().is_some();
            let timed_out = TimedOut { may_download: connector.may_download(), has_answered };
            server.carryover.lock().download_time.timed_out(timed_out);
            Err(session.attempt_timed_out(limit, self.limit()))
        })
    }

    fn limit(&self) -> Duration {
        let download_time = self.server.carryover.lock().download_time;
        let settings = self.server.settings();
        let usual = download_time.limit(settings.connect_timeout, self.has_connected);
        let relay = self.server.relay.as_ref().filter(|_| !settings.chosen.connect_timeout);
        relay.map_or(usual, |relay| relay.start_limit(usual))
    }

    fn begin(&mut self, clock: Clock) -> (Attempt, Arc<Connection>) {
        let Self { has_connected, attended, .. } = *self;
        let session = Connection::new(self.server.clone());
        self.started.push(session.clone());
        *self.server.begun.lock() = Arc::downgrade(&session);
        (Attempt { inbox: session.inbox(), clock, has_connected, attended }, session)
    }

    async fn connect_or_fall_back(
        &mut self,
        session: &Arc<Connection>,
        opening: Opening,
        remembered: Option<Revision>,
        clock: Clock,
    ) -> Result<Arc<Connection>, Failure> {
        let Err(refused) = session.connect(opening, remembered, self.attended).await else {
            return Ok(session.clone());
        };
        let Some(channel) = session.channel.get().filter(|_| refused.may_fall_back) else {
            return Err(refused.failure);
        };
        let (attempt, second) = self.begin(clock);
        let Some(opening) = channel.fallback(attempt) else { return Err(refused.failure) };
        second.note_refusal(&refused.failure);
        match second.connect(opening, Some(Revision::NEWEST_HANDSHAKE), self.attended).await {
            Ok(()) => Ok(second),
            Err(again) => Err(both(&refused.failure, "and as legacy SSE,", &again.failure)),
        }
    }
}

impl Connection {
    async fn connect(
        &self,
        opening: Opening,
        first: Option<Revision>,
        attended: bool,
    ) -> Result<(), NegotiationError> {
        let opened = opening.await;
        #[cfg(feature = "http")]
        if let Err(failure) = &opened {
            crate::transports::net::give_up_idle_after(failure);
        }
        let channel = opened?;
        _ = self.channel.set(channel.clone());
        let worked = self.negotiate(&*channel, first, attended).await?;
        match self.server.relay.as_deref().filter(|relay| relay.is_transparent()) {
            Some(relay) => {
                let restored = Box::pin(self.catch_up(relay)).await;
                restored.map_err(|error| failure_of("notifications/initialized", &error))?;
            }
            None => self.discover(&*channel, attended).await?,
        }
        if let Some(relay) = &self.server.relay {
            Box::pin(self.wait_for_roots(relay)).await;
            self.downstream().inspect(|downstream| downstream.connected());
        }
        let mut carryover = self.server.carryover.lock();
        (carryover.opening, carryover.identity) = (Some(worked), channel.identity());
        carryover.lacks_stateless |=
            first.is_some_and(Revision::is_stateless) && !worked.is_stateless();
        Ok(())
    }

    async fn discover(&self, channel: &dyn Channel, attended: bool) -> Result<(), Failure> {
        let has_handlers = self.server.handlers.has_any();
        channel.negotiated(!self.is_stateless(), has_handlers).await;
        if self.is_stateless() {
            _ = self.update_listener(None).await;
        } else {
            self.restore_settings().await;
        }
        self.relist(attended).await.map_err(|error| failure_of(Method::LIST_TOOLS.name, &error))
    }

    /// A server that has since lost a resource, or ignores these requests, is still worth having.
    pub(super) async fn restore_settings(&self) {
        let settings: Vec<_> = {
            let carryover = self.server.carryover.lock();
            let uris = carryover.subscriptions.iter().cloned().map(Setting::Subscribe);
            carryover.log_level.map(Setting::LogLevel).into_iter().chain(uris).collect()
        };
        let restore = async {
            for setting in settings {
                let mut builder = setting.request();
                if let Err(error) = self.ask(self.sending(&mut builder, Role::Internal)).await {
                    debug!("{} could not be restored: {error}", builder.method());
                }
            }
        };
        self.server.context.clock.within(self.server.settings().connect_timeout / 2, restore).await;
    }

    fn attempt_timed_out(&self, limit: Duration, next_limit: Duration) -> Failure {
        let refusal = self.refusal.lock().take().filter(|_| self.negotiated.get().is_none());
        let awaited = match (self.channel.get(), self.negotiated.get()) {
            (None, _) if refusal.is_some() => "open a legacy SSE stream",
            (None, _) => "start or accept a connection",
            (_, None) => "answer the handshake",
            _ => "list its tools",
        };
        let advice = if next_limit > limit {
            format!("it may still be downloading, so the next attempt gets {next_limit:?}")
        } else {
            "raise `connect_timeout` if it is just slow".to_owned()
        };
        let message = format!("timed out: the server did not {awaited} within {limit:?}; {advice}");
        let timeout = self.explained(Failure::new(FailureKind::Timeout, message));
        refusal.map_or(timeout.clone(), |refusal| both(&refusal, "then", &timeout))
    }

    /// Keeps the first way's refusal, in case the deadline cuts the next way short.
    pub(super) fn note_refusal(&self, failure: &Failure) {
        self.refusal.lock().get_or_insert_with(|| failure.clone());
    }

    /// Adds what the transport knows about a silent server, such as the end of its stderr.
    pub(super) fn explained(&self, failure: Failure) -> Failure {
        match self.channel.get() {
            Some(channel) => channel.explain(failure),
            None => failure,
        }
    }

    /// What the server said about itself, once the attempt has succeeded.
    pub fn info(&self) -> Option<ServerInfo> {
        let info = self.negotiated.get()?.info.clone();
        Some(ServerInfo { has_private_tools: self.has_private_tools(), ..info })
    }
}
