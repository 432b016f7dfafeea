//! Answers for a transparent server that is lazy or idle, so that a host can connect and list
//! without starting it. The process that starts later is given the host's opening, its log level
//! and its `subscriptions/listen`, as after a restart.

use std::sync::Arc;

use super::{
    catalog::listing,
    dispatch::{Dispatched, Request},
    listener::Listener,
    members::Members,
    message::{empty, unknown_method},
    outbox::Kind,
    profile::read_log_level,
    routing::{Route, View, list_of, route},
    translate::declaring_list_changes,
    upstream::Upstream,
};
use crate::{
    client::session::relay::{Relayed, listens_for_resources},
    states::State,
};

impl Request {
    /// Answers the host's opening as in the last run. `None` if the server must answer it.
    pub fn open_at_rest(&self, upstream: &Upstream) -> Option<Dispatched> {
        let (host, revision) = (&self.waiter.profile, self.waiter.profile.revision);
        // A stateless host is as its first request has described it, and that has found the last run.
        let is_as_before = revision.is_stateless() || upstream.last_run.initializes(host);
        let info = upstream.info().filter(|_| upstream.state() == State::Recycled)?;
        if revision.is_stateless() && !info.revision().is_stateless() {
            return Some(Err(unknown_method("this server needs `initialize`")));
        }
        is_as_before.then(|| {
            upstream
                .relay
                .open_with(Relayed::accepted(self.message.clone(), revision, None).into());
            Ok(Some(declaring_list_changes(info.json().get())))
        })
    }

    /// `None` if the request needs the server, or the server is not resting.
    pub async fn answer_at_rest(&self, upstream: &Upstream) -> Option<Dispatched> {
        let (method, is_stateless) =
            (&*self.waiter.method, self.waiter.profile.revision.is_stateless());
        let (route, list) = (route(method, is_stateless, View::One), list_of(method));
        if matches!(route, Route::Pass) && list.is_none() {
            return None;
        }
        let tether = upstream.tether()?;
        // A host's pings would keep the server from ever being idle.
        if matches!(route, Route::Pong) && tether.settings().policy.idle_timeout.is_some() {
            return Some(Ok(Some(empty())));
        }
        let info = upstream.info().filter(|_| tether.status().state() == State::Recycled)?;
        let not_offered = || Err(unknown_method(format!("the server does not offer {method}")));
        let outcome = match (route, list) {
            (_, Some(_)) if self.message.param(&["cursor"]).is_some() => return None,
            (_, Some(list)) => match upstream.whole(list) {
                Some(items) => Ok(listing(list, &items)),
                None if info.offers(list.capability) => return None,
                None => not_offered(),
            },
            (Route::Greet, _) if is_stateless => Ok(declaring_list_changes(info.json().get())),
            (Route::SetLogLevel, _) if !info.offers("logging") => not_offered(),
            (Route::SetLogLevel, _) => {
                tether.remember_log_level(read_log_level(self.message.param(&["level"])?).ok()?);
                Ok(empty())
            }
            (Route::Listen, _) => return Box::pin(self.listen_at_rest(upstream)).await,
            _ => return None,
        };
        Some(outcome.map(Some))
    }

    /// A list cannot change while the server rests, but a resource can.
    async fn listen_at_rest(&self, upstream: &Upstream) -> Option<Dispatched> {
        if listens_for_resources(&self.message) {
            return None;
        }
        let (waiter, mut params) = (self.waiter.clone(), Members::of(self.message.params()));
        params.retain(|key| key == "notifications");
        let stream = Listener::new(&waiter.peer, Some((waiter.clone(), Vec::new())));
        stream.send(Kind::Notification, "notifications/subscriptions/acknowledged", params);
        let (message, revision) = (self.message.clone(), waiter.profile.revision);
        let request = Arc::new(Relayed::accepted(
            message,
            revision,
            Some(Box::new(move |it| waiter.pass(it))),
        ));
        self.waiter.is_relayed_as(&request);
        let ended = upstream.relay.listen_later(&request).await;
        Some(ended.map(|()| None).map_err(|error| upstream.refusal(&self.waiter.peer, &error)))
    }
}
