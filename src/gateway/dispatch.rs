//! Takes a host's request along its [`Route`].

use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::{json, value::RawValue};
use tokio::time::{timeout, timeout_at};

use super::{
    catalog::Catalog,
    forward::forward,
    listener::{Listener, MAX_SUBSCRIPTIONS},
    lists::START_WAIT,
    members::Members,
    message::{Outcome, empty, failed, invalid, malformed, unknown_method},
    outbox::Kind,
    profile::{read_log_level, unsupported_revision},
    routing::{LIST_CAPABILITIES, Route, View, route},
    suspended::{self, Subject},
    translate::{declaring_list_changes, joined, opening_result},
    upstream::Upstream,
    upstreams::Target,
    waiter::Waiter,
};
use crate::{
    client::session::relay::{Relayed, Reply},
    protocol::{LazyRaw, List, Method, RawMessage, RpcError, json, meta_key},
    states::State,
};

/// `None` if the server's own reply has been passed on.
pub(super) type Dispatched = Result<Option<LazyRaw>, RpcError>;

pub(super) struct Request {
    pub waiter: Arc<Waiter>,
    pub message: Arc<RawMessage>,
    /// Of a stateless request on HTTP, which repeats some arguments in headers.
    pub headers: Option<http::HeaderMap>,
    /// Of a stateless request that is translated, and so may be suspended.
    pub subject: Option<Subject>,
}

impl Request {
    pub async fn dispatch(mut self) -> Dispatched {
        let waiter = self.waiter.clone();
        let (peer, profile) = (&waiter.peer, &waiter.profile);
        peer.upstreams.check_for_loop(profile)?;
        if *waiter.method == *Method::DISCOVER.name {
            self.check_probe()?;
        }
        let gone = || failed("the server is no longer in the config");
        let find_only =
            || peer.only.as_ref().map(|it| peer.find(it, profile)?.ok_or_else(gone)).transpose();
        let work = async {
            let only = if peer.is_lasting { find_only()? } else { None };
            if let Some(target) = only.as_ref().filter(|it| it.upstream.relay.is_transparent())
                && let Some(dispatched) = self.pass(target).await
            {
                return dispatched;
            }
            profile.check_revision()?;
            self.subject = profile.revision.is_stateless().then(|| Subject::of(&self));
            // Without a session, looking up the server first would start an isolated one.
            if let Some(subject) = self.subject.take_if(|_| suspended::is_ours(&self.message)) {
                return Box::pin(peer.upstreams.suspended.resume(subject, waiter.clone())).await;
            }
            let only = if peer.is_lasting { only } else { find_only()? };
            self.follow_route(only.as_ref()).await
        };
        if *waiter.method != *Method::LISTEN.name {
            return work.await;
        }
        tokio::select! {
            biased;
            dispatched = work => dispatched,
            _ = peer.upstreams.closing.wait() => {
                let id = LazyRaw::copy_of(&waiter.id).into_raw();
                Ok(Some(json::raw(&json!({ "_meta": { meta_key::SUBSCRIPTION: id } })).into()))
            }
        }
    }

    /// Passes a request through a transparent relay. `None` if that turns out to need translation.
    async fn pass(&mut self, target: &Target) -> Option<Dispatched> {
        let (waiter, upstream) = (self.waiter.clone(), &target.upstream);
        let (method, is_stateless) = (&*waiter.method, waiter.profile.revision.is_stateless());
        let opening = if is_stateless { Method::DISCOVER } else { Method::INITIALIZE };
        if method == opening.name && upstream.relay.takes_opening(is_stateless) {
            return Box::pin(self.open(upstream)).await;
        } else if is_stateless && upstream.relay.takes_opening(true) {
            let (ours, revision) = (waiter.profile.discovery(), waiter.profile.revision);
            upstream.relay.open_with(Relayed::new(ours.into(), revision, None).into());
        }
        // A host pings to learn whether its connection is alive, and the one to the gateway is.
        let is_ping = method == Method::PING.name && !is_stateless;
        if is_ping && !matches!(upstream.state(), State::Connected | State::Connecting) {
            return Some(Ok(Some(empty())));
        }
        let _listener = (method == Method::LISTEN.name).then(|| self.listen_for_lists().0);
        _listener.iter().for_each(|listener| upstream.listeners.add(listener));
        if let Some(dispatched) = self.answer_at_rest(upstream).await {
            return Some(dispatched);
        }
        match forward(target, self, View::Transparent).await? {
            Err(_) if is_ping => Some(Ok(Some(empty()))),
            dispatched => Some(dispatched),
        }
    }

    async fn open(&mut self, upstream: &Upstream) -> Option<Dispatched> {
        let waiter = self.waiter.clone();
        let (peer, common) = (&waiter.peer, &waiter.peer.upstreams.common);
        // Only a file can name the gateway that serves it.
        if common.has_file {
            waiter.profile.add_marks(Arc::make_mut(&mut self.message), &common.marks);
        }
        if !waiter.profile.revision.is_stateless() {
            _ = self.listener();
        }
        if let Some(dispatched) = self.open_at_rest(upstream) {
            return Some(dispatched);
        }
        let opened = upstream.with_tether(|tether| {
            let (waiter, message) = (waiter.clone(), self.message.clone());
            let revision = waiter.profile.revision;
            let settings = tether.settings();
            // Some hosts ignore `list_changed` from a server that has not declared it.
            let restarts = common.options.expects_restarts
                || settings.lazy
                || settings.policy.idle_timeout.is_some();
            let on_reply = Box::new(move |reply: Reply<'_>| match reply.outcome {
                Ok(result) if restarts => waiter.reply(Ok(declaring_list_changes(result))),
                _ => waiter.pass(reply),
            });
            let opening = Relayed::new(message, revision, Some(on_reply));
            async move { tether.open(&upstream.relay, &opening.into()).await }
        });
        match opened.await {
            Err(error) => Some(Err(upstream.refusal(peer, &error))),
            Ok(()) => (!waiter.is_open()).then_some(Ok(None)),
        }
    }

    async fn follow_route(&mut self, only: Option<&Target>) -> Dispatched {
        let waiter = self.waiter.clone();
        let (peer, profile) = (&waiter.peer, &waiter.profile);
        let (catalog, is_stateless) =
            (Catalog { peer, profile, only }, profile.revision.is_stateless());
        let view = if only.is_some() { View::One } else { View::Joined };
        let target = match (route(&waiter.method, is_stateless, view), only) {
            (Route::Pass, Some(only)) => only.clone(),
            (Route::ByName(list), _) => {
                let mut name =
                    self.message.subject().ok_or_else(|| no_string("name"))?.into_owned();
                let target = catalog.server_of_name(&mut name, list).await?;
                Arc::make_mut(&mut self.message).set_subject(&name);
                target
            }
            (Route::ByUri, _) => Box::pin(catalog.server_of_uri(&self.string(&["uri"])?)).await?,
            (Route::ByReference, _) => Box::pin(self.server_of_reference(&catalog)).await?,
            // Boxed, so that a call does not carry the size of these.
            (route, _) => return Box::pin(self.answer(route, &catalog)).await.map(Some),
        };
        forward(&target, self, view).await.unwrap_or(Ok(None))
    }

    async fn server_of_reference(&mut self, catalog: &Catalog<'_>) -> Result<Target, RpcError> {
        if let Ok(uri) = self.string(&["ref", "uri"]) {
            return catalog.server_of_uri(&uri).await;
        }
        let mut name = self.string(&["ref", "name"])?;
        let target = catalog.server_of_name(&mut name, List::PROMPTS).await?;
        Arc::make_mut(&mut self.message).set_param(&["ref", "name"], json::raw(&name).get());
        Ok(target)
    }

    async fn answer(&self, route: Route, catalog: &Catalog<'_>) -> Outcome {
        let Catalog { peer, profile, .. } = catalog;
        match route {
            Route::Greet => return self.greet(catalog).await,
            Route::Gather(_) if self.message.param(&["cursor"]).is_some_and(|it| it != r#""""#) => {
                return Err(invalid("the cursor is not one that the gateway has given"));
            }
            Route::Gather(list) => return catalog.list(list).await,
            Route::Listen => return self.listen(catalog).await,
            Route::Refuse(reason) => return Err(unknown_method(reason)),
            Route::SetLogLevel => {
                let level = read_log_level(self.message.param(&["level"]).unwrap_or_default())?;
                peer.session.lock().log_level = level;
                join_all(peer.targets(profile)?.iter().map(|it| it.upstream.set_log_level(level)))
                    .await;
            }
            Route::Subscribe => {
                subscribe(&*self.listener()?, &self.string(&["uri"])?, catalog).await?
            }
            Route::Unsubscribe => self.listener()?.unsubscribe(&self.string(&["uri"])?).await,
            _ => {}
        }
        Ok(empty())
    }

    /// Refuses `server/discover` where a host is better served by `initialize`, before any server starts.
    fn check_probe(&self) -> Result<(), RpcError> {
        let (peer, profile) = (&self.waiter.peer, &self.waiter.profile);
        if !peer.upstreams.isolates(peer.only.as_deref()) {
            Ok(())
        } else if !peer.is_lasting {
            let message = "an isolated server needs a session: open one with `initialize`";
            Err(unsupported_revision(message, profile.revision.as_str(), |it| !it.is_stateless()))
        } else if peer.only.is_none() && profile.declares("roots") {
            Err(needs_handshake())
        } else {
            Ok(())
        }
    }

    async fn greet(&self, Catalog { peer, profile, only }: &Catalog<'_>) -> Outcome {
        let revision = profile.revision;
        if !revision.is_stateless() {
            self.listener()?;
        }
        let Some(Target { upstream, .. }) = only else {
            let targets = peer.targets(profile)?;
            join_all(targets.iter().map(|Target { upstream, .. }| async {
                let set_back = async {
                    upstream.tether()?.set_back().await;
                    Some(())
                };
                tokio::select! {
                    _ = timeout_at(upstream.started_at + START_WAIT, described(upstream)) => {}
                    _ = set_back => {}
                }
            }))
            .await;
            let infos =
                targets.iter().filter_map(|it| Some((&*it.upstream.name, it.upstream.info()?)));
            return Ok(opening_result(&joined(infos, profile), revision));
        };
        let info = tokio::select! {
            biased;
            info = described(upstream) => info,
            Err(error) = upstream.with_tether(|it| async move { it.woken().await }) => {
                return Err(upstream.refusal(peer, &error));
            }
        };
        let lacks_roots =
            revision.is_stateless() && profile.declares("roots") && upstream.has_handshake();
        match lacks_roots && upstream.is_own() {
            true => Err(needs_handshake()),
            false => Ok(opening_result(&info, revision)),
        }
    }

    /// That of the host's session.
    fn listener(&self) -> Result<Arc<Listener>, RpcError> {
        let peer = &self.waiter.peer;
        let groups = peer.groups(&self.waiter.profile)?;
        let listener = peer.listener.get_or_init(|| {
            let listener = Listener::new(peer, None);
            groups.for_each(|group| group.listeners.add(&listener));
            listener
        });
        Ok(listener.clone())
    }

    /// A listener for this `subscriptions/listen`, and the part of its filter that names lists.
    fn listen_for_lists(&self) -> (Arc<Listener>, Members) {
        let (mut lists, mut filter) = (Vec::new(), Members::default());
        for list in LIST_CAPABILITIES {
            let key = format!("{list}ListChanged");
            if self.message.param(&["notifications", &key]) == Some("true") {
                lists.push(list);
                filter.set(&key, &true);
            }
        }
        (Listener::new(&self.waiter.peer, Some((self.waiter.clone(), lists))), filter)
    }

    /// A resource that cannot be watched, or not in time, is left out of the acknowledgement.
    async fn listen(&self, catalog: &Catalog<'_>) -> Outcome {
        // It would never be acknowledged, and never end.
        if !catalog.peer.outbox.takes_events(self.waiter.stream) {
            return Err(malformed("to listen, send `Accept: text/event-stream`"));
        }
        let (listener, mut filter) = self.listen_for_lists();
        let mut uris = Vec::new();
        let asked = self.message.param(&["notifications", "resourceSubscriptions"]);
        json::for_each_string(
            asked.and_then(|it| serde_json::from_str(it).ok()).unwrap_or(RawValue::NULL),
            |uri| uris.extend((uris.len() < MAX_SUBSCRIPTIONS).then(|| uri.to_owned())),
        );
        let subscribed = uris.iter().map(|uri| async {
            timeout(START_WAIT, subscribe(&listener, uri, catalog)).await.ok()?.ok()?;
            Some(uri.clone())
        });
        let watched = Vec::from_iter(join_all(subscribed).await.into_iter().flatten());
        if !watched.is_empty() {
            filter.set("resourceSubscriptions", &watched);
        }
        let (groups, mut params) = (catalog.peer.groups(catalog.profile)?, Members::default());
        params.set("notifications", &filter);
        listener.send(Kind::Notification, "notifications/subscriptions/acknowledged", params);
        groups.for_each(|group| group.listeners.add(&listener));
        std::future::pending().await
    }

    fn string(&self, path: &[&str]) -> Result<String, RpcError> {
        self.message.string_param(path).map(Into::into).ok_or_else(|| no_string(&path.join(".")))
    }
}

async fn subscribe(listener: &Listener, uri: &str, catalog: &Catalog<'_>) -> Result<(), RpcError> {
    listener.check_room(uri)?;
    let _turn = listener.turns.take(uri).await;
    let Target { upstream, .. } = catalog.server_of_uri(uri).await?;
    listener.subscribe(&upstream, uri).await.map_err(|it| upstream.refusal(catalog.peer, &it))
}

/// The result of a server's `initialize` or `server/discover`, once it has given one.
async fn described(upstream: &Upstream) -> Box<RawValue> {
    let mut changes = upstream.info.subscribe();
    loop {
        if let Some(info) = upstream.info() {
            return info.json().to_owned();
        }
        _ = changes.changed().await;
    }
}

/// A handshake server asks for the roots as it starts, when a stateless host cannot be asked. The
/// code is one that makes a host fall back.
fn needs_handshake() -> RpcError {
    unknown_method("a server may need this host's roots as it starts: send `initialize`")
}

fn no_string(key: &str) -> RpcError {
    invalid(format!("the parameter `{key}` must be a string"))
}
