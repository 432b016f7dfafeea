//! The calls of a tether whose server has a [`Relay`]. Each waits for its turn, and for a session.

use std::{sync::Arc, time::Instant};

use serde_json::value::RawValue;
use tokio::time::timeout_at;

use super::{Tether, shared::Availability};
use crate::{
    client::{
        endpoint::{
            Route as _,
            perform::{self, Call},
            stopping,
        },
        error::Error,
        session::{
            AnySession, CallOptions, Operation, ResolveTool,
            relay::{EndOnDrop, QuietListing, Relay, Relayed},
        },
    },
    policy::admission::Access,
    protocol::{List, LogLevel, Method, RawMessage},
    settings::Settings,
    states::State,
    util::redaction::Secrets,
};

impl Tether {
    /// Opens the session with the host's own request. Resolves when that is answered or refused, or
    /// the server has been opened in the other era.
    pub(crate) async fn open(&self, relay: &Relay, opening: &Arc<Relayed>) -> Result<(), Error> {
        let _end = EndOnDrop(opening);
        let was_opened = relay.open_with(opening.clone());
        let connected = async {
            let _turn = relay.turn.lock().await;
            if was_opened == Some(true) {
                _ = self.ready().await;
            }
            if was_opened == Some(true) || self.status().state() != State::Connecting {
                self.reconnect();
            }
            self.ready().await
        };
        tokio::select! {
            biased;
            ended = opening.ended() => ended,
            connected = connected => connected,
        }
    }

    /// Sends a request as it was written, and resolves when it has ended. Gives false, once there is
    /// a session, if the request must be made through the library's own calls.
    pub(crate) async fn pass(
        &self,
        relay: &Relay,
        request: &Arc<Relayed>,
        options: &CallOptions,
    ) -> Result<bool, Error> {
        let is_passed =
            perform::pass(self.route(), relay, request, options, self.wakeable_at()).await?;
        if is_passed && request.message.method() == Method::LISTEN.name {
            let _end = EndOnDrop(request);
            request.ended().await?;
        }
        Ok(is_passed)
    }

    /// A notification waits for a server that is starting, and wakes none.
    pub(crate) async fn pass_notification(&self, relay: &Relay, message: RawMessage) {
        let (shared, turn) = (self.route(), relay.turn.lock().await);
        let session = shared.server().until(|| {
            let state = shared.state.lock();
            match state.status.state() {
                State::Connected if state.commands.reconnect => None,
                State::Connected => state.session().filter(|it| !it.has_ended()).cloned().map(Some),
                State::Connecting | State::Degraded => None,
                _ => Some(None),
            }
        });
        relay.notify(session.await, message, turn).await;
    }

    pub(crate) async fn list_quietly(&self, list: List) -> Result<Vec<Box<RawValue>>, Error> {
        self.after_cooldown(list.method, QuietListing(list)).await
    }

    /// Has the session read its tools, which a transparent one leaves to the host.
    pub(crate) async fn look_up_tool(&self, name: &str) -> Result<(), Error> {
        self.after_cooldown(Method::LIST_TOOLS, ResolveTool(name)).await.map(drop)
    }

    /// As [`ready`](Self::ready), but it wakes a parked server.
    pub(crate) async fn woken(&self) -> Result<(), Error> {
        self.after_cooldown(Method::PING, AnySession).await.map(drop)
    }

    async fn after_cooldown<O: Operation>(
        &self,
        method: Method,
        it: O,
    ) -> Result<O::Output, Error> {
        if let Some(at) = self.wakeable_at() {
            _ = timeout_at(at.into(), stopping(self.route())).await;
        }
        let call = Call::new(self.route(), method.name, None, &CallOptions::new());
        perform::operation(self.route(), call, it).await
    }

    /// Resolves once the server has failed and is not connected again.
    pub(crate) async fn set_back(&self) {
        let shared = self.route();
        shared.server().until(|| shared.state.lock().last_failure.as_ref().map(drop)).await;
    }

    pub(crate) fn settings(&self) -> Arc<Settings> {
        self.route().server().settings()
    }

    pub(crate) fn secrets(&self) -> Secrets {
        self.route().server().context.secrets.clone()
    }

    pub(crate) fn is_subscribed(&self, uri: &str) -> bool {
        self.route().server().is_subscribed(uri)
    }

    /// Gives later sessions this log level, and wakes no server for it.
    pub(crate) fn remember_log_level(&self, level: LogLevel) {
        self.route().server().remember_log_level(level);
    }

    pub(crate) fn forget_subscription(&self, uri: &str) {
        self.route().server().remember_subscription(uri, false);
    }

    /// The timeout of a call, if the user has set one.
    pub(crate) fn chosen_timeout(&self) -> Option<std::time::Duration> {
        let settings = self.settings();
        settings.chosen.timeout.then_some(settings.timeout)
    }

    /// The end of a cooldown that is worth waiting for: waiting mends no permanent failure of a
    /// server that has never worked.
    fn wakeable_at(&self) -> Option<Instant> {
        use crate::policy::{Class, Phase, classify};
        let state = self.route().state.lock();
        let is_transient = |it| classify(it, Phase::FirstContact) == Class::Transient;
        let may_work = state.info.is_some() || state.status.failure().is_some_and(is_transient);
        match state.availability {
            Availability::NoSession(Access::Parked { wakeable_at, .. }) => {
                may_work.then_some(wakeable_at)
            }
            _ => None,
        }
    }
}
