//! The handlers that take a server's question to the right host, or refuse it.

use std::sync::{Arc, Weak};

use serde_json::json;
use tokio::sync::SetOnce;
use tracing::{debug, warn};

use super::{
    message::failed,
    origin::{Origin, check_capability},
    peer::{HostReply, Peer},
    profile::{Profile, experimental_with_marks},
    weak_list::push_weak,
};
use crate::{
    client::{handlers::ServerRequest, host::Host},
    util::lock::Lock,
};

const UNCERTAIN: &str = "the server is shared, and it is not certain which host's call this request \
    belongs to; run the gateway with --isolate, or set `isolate: true` for this server";

/// The one host of isolated servers. Whatever they ask is for it.
pub(super) struct Owner {
    pub peer: Arc<Peer>,
    /// A question waits, or has waited, for the host to go on from `initialize`.
    pub has_asked: SetOnce<()>,
    calls: Lock<Vec<Weak<Origin>>>,
}

impl Owner {
    pub fn new(peer: Arc<Peer>) -> Self {
        Self { peer, has_asked: SetOnce::new(), calls: Lock::default() }
    }

    pub fn add_call(&self, origin: &Arc<Origin>) {
        push_weak(&mut self.calls.lock(), origin);
    }

    /// A host that has no stream of its own open can be reached through any of its calls.
    pub fn open_call(&self) -> Option<Arc<Origin>> {
        let is_listening = self.peer.handshake().is_some() && self.peer.outbox.has_reader();
        let calls = self.calls.lock();
        let mut open = calls.iter().rev().filter_map(Weak::upgrade);
        (!is_listening).then(|| open.find(|call| call.waiter().is_some())).flatten()
    }

    async fn ask(&self, request: &ServerRequest) -> HostReply {
        let (method, params) = (request.method(), request.raw_params());
        if let Some(call) = self.open_call() {
            return call.ask(method, params).await;
        }
        let outside = || failed("a stateless host can be asked only within one of its calls");
        check_capability(&*self.peer.handshake().ok_or_else(outside)?, method, params)?;
        _ = self.has_asked.set(());
        self.peer.ready.wait().await;
        self.peer.ask(None, method, params).await
    }
}

/// `base` with handlers for what `owner` has declared in its handshake, or else for all that a host might.
pub(super) fn relaying_host(
    base: Host,
    owner: Option<(&Arc<Owner>, &Profile)>,
    marks: &[String],
) -> Host {
    let (owner, profile) = owner.map(|(owner, profile)| (owner.clone(), profile)).unzip();
    let relay = move |request| relay(owner.clone(), request);
    let handshake = profile.filter(|profile| !profile.revision.is_stateless());
    let declares = |capability| handshake.is_none_or(|profile| profile.declares(capability));
    let mut host = match handshake {
        Some(profile) => profile
            .capabilities
            .iter()
            .fold(base, |host, (name, value)| host.capability(name, value.clone())),
        None => base.capability("sampling", json!({ "tools": {} })),
    };
    if declares("sampling") {
        host = host.on_sampling(relay.clone());
    }
    if declares("elicitation.form") {
        host = host.on_elicitation(relay.clone());
    }
    if declares("elicitation.url") {
        host = host.on_url_elicitation(relay.clone());
    }
    if declares("roots") {
        host = host.on_roots(relay.clone());
    }
    host.on_other_request(relay).capability("experimental", experimental_with_marks(profile, marks))
}

async fn relay(owner: Option<Arc<Owner>>, request: ServerRequest) -> HostReply {
    let (server, method) = (request.server(), request.method());
    match (request.context::<Arc<Origin>>(), owner) {
        (Some(origin), _) => return origin.ask(method, request.raw_params()).await,
        (None, Some(owner)) => return owner.ask(&request).await,
        // Many servers ask for the roots as they start, and do without.
        (None, None) if method == "roots/list" => {
            debug!(server, "{method} was refused: {UNCERTAIN}")
        }
        (None, None) => warn!(server, method, "a request was refused: {UNCERTAIN}"),
    }
    Err(failed(UNCERTAIN))
}
