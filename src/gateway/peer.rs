//! One host, on any transport. It carries out what its [`Session`] decides.

use std::{
    pin::pin,
    sync::{Arc, OnceLock, Weak},
};

use serde_json::json;
use tokio::sync::{Notify, SetOnce};

use super::{
    budget::{Share, Use},
    catalog::Links,
    dispatch::Request,
    listener::Listener,
    message::{self, Frame, Id, Message, error_response, failed},
    origin::Answer,
    outbox::{Kind, Outbox, SESSION_STREAM, StreamId},
    profile::Profile,
    routing::passes_notification,
    session::{Action, Session},
    translate::failure,
    upstreams::{Group, Target, Upstreams},
    waiter::{Replies, Waiter},
};
use crate::{
    client::{
        error::{Error, ErrorKind},
        session::{ServerInfo, relay::Withdraw},
    },
    protocol::{RawMessage, RpcError},
    util::{lock::Lock, spawn::spawn_eagerly, unwind::Finally},
};

/// Twice as many as one server runs and queues by default.
const MAX_OPEN_REQUESTS: usize = 4096;

pub(super) struct Peer {
    pub upstreams: Arc<Upstreams>,
    /// The one server that it sees as itself. With `None` it sees all, under joined names.
    pub only: Option<Arc<str>>,
    /// False for a stateless request on HTTP, which has no session.
    pub is_lasting: bool,
    pub session: Lock<Session<Arc<Waiter>, Answer>>,
    pub outbox: Arc<Outbox>,
    pub links: Arc<Lock<Links>>,
    /// From `initialize` on.
    pub listener: OnceLock<Arc<Listener>>,
    pub gone: SetOnce<()>,
    /// Its isolated servers, from its first request on.
    own: OnceLock<Result<Option<Arc<Group>>, RpcError>>,
    finished: Notify,
}

/// Names a host without keeping it.
#[derive(Clone)]
pub(super) struct PeerId(pub Weak<Peer>);

impl PartialEq for PeerId {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

impl Peer {
    /// A host that has no session brings the `share` of the hosts that have its name.
    pub fn new(
        upstreams: &Arc<Upstreams>,
        only: Option<Arc<str>>,
        share: Option<Arc<Share>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            upstreams: upstreams.clone(),
            only,
            is_lasting: share.is_none(),
            session: Lock::new(Session::new()),
            links: if share.is_some() { upstreams.links.clone() } else { Arc::default() },
            outbox: Outbox::new(share.unwrap_or_else(|| upstreams.share.sibling())),
            listener: OnceLock::new(),
            gone: SetOnce::new(),
            own: OnceLock::new(),
            finished: Notify::new(),
        })
    }

    pub fn id(self: &Arc<Self>) -> PeerId {
        PeerId(Arc::downgrade(self))
    }

    /// Takes in a frame. Each message is on its way when this returns, so they keep their order.
    pub fn receive(
        self: &Arc<Self>,
        frame: Frame,
        stream: StreamId,
        headers: Option<http::HeaderMap>,
    ) {
        let batch = matches!(frame, Frame::Batch(_)).then(Lock::default);
        let replies = Arc::new(Replies { outbox: self.outbox.clone(), stream, batch });
        match frame {
            Frame::One(message) => self.take(message, &replies, headers),
            Frame::Batch(all) => all.into_iter().for_each(|it| self.take(it, &replies, None)),
        }
    }

    fn take(
        self: &Arc<Self>,
        message: Message,
        replies: &Arc<Replies>,
        headers: Option<http::HeaderMap>,
    ) {
        let (action, released, open) = {
            let mut session = self.session.lock();
            let open = |id, it: &_, profile| Waiter::new(self, (id, it, profile), replies);
            (session.receive(message, open), session.release(), session.open_count())
        };
        for (id, request) in released {
            self.outbox.send(SESSION_STREAM, Kind::Request(id), request);
        }
        match action {
            Action::Nothing => {}
            Action::Reply(id, outcome) => replies.send_short(id.as_deref(), &outcome),
            Action::Dispatch(waiter, message) => {
                let request = Request { waiter, message: message.into(), headers, subject: None };
                self.begin(request, open);
            }
            Action::Cancel(waiter, notification) => waiter.cancel(Some(notification)),
            Action::Respond(answer, response) => answer(response),
            Action::Notify(notification) => self.notify(notification),
        }
    }

    fn begin(&self, request: Request, open: usize) {
        let waiter = request.waiter.clone();
        let charge = self.outbox.share.charge(Use::Request, request.message.text().len());
        let refusal = match &charge {
            _ if self.upstreams.closing.initialized() => Some("the gateway is shutting down"),
            Some(_) if open <= MAX_OPEN_REQUESTS => None,
            _ => Some("this host has too many open requests, or too much that it has not read"),
        };
        if let Some(refusal) = refusal {
            let error = Error::new(ErrorKind::Overloaded, refusal);
            return waiter.reply(failure(&waiter.method, None, &error));
        }
        let (unanswered, counted) = (waiter.clone(), self.upstreams.requests.subscribe());
        // For a task that is dropped or panics, as when the runtime ends.
        let answer_anyway = Finally(move || {
            if unanswered.is_open() {
                let error = Error::stopped().may_have_run(true);
                unanswered.reply(failure(&unanswered.method, None, &error));
            }
        });
        let work = async move {
            let (_held, waiter) = ((answer_anyway, charge, counted), request.waiter.clone());
            match request.dispatch().await.transpose() {
                Some(outcome) => waiter.reply(outcome),
                // The server has answered or cancelled it.
                None => waiter.cancel(None),
            }
        };
        if let Some(task) = spawn_eagerly(&self.upstreams.common.runtime, work) {
            waiter.runs_in(task);
        }
    }

    fn notify(self: &Arc<Self>, message: RawMessage) {
        let groups = self.own().into_iter().chain([&self.upstreams.shared]);
        for Target { upstream, .. } in groups.flat_map(|it| it.targets(self.only.as_deref())) {
            let view = upstream.view(self.only.is_some());
            if passes_notification(message.method(), view, upstream.is_own())
                && let Some(charge) = self.outbox.share.charge(Use::Request, message.text().len())
            {
                let (message, host) = (message.clone(), self.id());
                spawn_eagerly(&self.upstreams.common.runtime, async move {
                    upstream.notify(&host, message).await;
                    drop(charge);
                });
            }
        }
    }

    pub fn tell(&self, stream: StreamId, notification: RawMessage) {
        self.outbox.send(stream, Kind::Notification, notification.into_text());
    }

    /// Sends a server's request. Unless it `is_transparent`, it waits for the end of the handshake.
    pub fn ask(
        self: &Arc<Self>,
        stream: StreamId,
        request: RawMessage,
        answer: Answer,
        is_transparent: bool,
    ) -> Result<Withdraw, RpcError> {
        let asked = self.session.lock().ask(request, answer, !is_transparent);
        let (id, text) = asked.ok_or_else(left)?;
        if text.is_some_and(|text| !self.outbox.send(stream, Kind::Request(id), text)) {
            self.session.lock().withdraw(id);
            return Err(failed("the host is not reading"));
        }
        let peer = Arc::downgrade(self);
        Ok(Arc::new(move |notification| {
            peer.upgrade().into_iter().for_each(|it| it.withdraw(id, stream, notification.clone()));
        }))
    }

    fn withdraw(&self, id: u64, stream: StreamId, notification: Option<RawMessage>) {
        let Some((_, true)) = self.session.lock().withdraw(id) else { return };
        let text = match notification {
            _ if !self.outbox.has_reader(Some(stream)) && self.outbox.withdraw(id) => return,
            Some(mut notification) => {
                notification.set_param(&["requestId"], &id.to_string());
                notification.into_text()
            }
            None => {
                let params = json!({ "requestId": id, "reason": "the answer is no longer needed" });
                message::call(None, "notifications/cancelled", Some(params))
            }
        };
        self.outbox.send(stream, Kind::Notification, text);
    }

    pub fn finish(&self, id: &Id) {
        self.session.lock().finish(id);
        self.finished.notify_waiters();
    }

    /// Resolves when no request is open.
    pub async fn idle(&self) {
        loop {
            let finished = pin!(self.finished.notified());
            if self.session.lock().open_count() == 0 {
                return;
            }
            finished.await;
        }
    }

    pub fn cancel_requests(&self) {
        let open = self.session.lock().open_requests();
        open.iter().for_each(|waiter| waiter.cancel(None));
    }

    /// Cancels the host's requests, ends its streams, and stops its own servers.
    pub fn close(&self) {
        _ = self.gone.set(());
        let (open, asked) = self.session.lock().close();
        open.iter().for_each(|waiter| waiter.cancel(None));
        asked.into_iter().for_each(|answer| answer(error_response(&left())));
        self.outbox.close(SESSION_STREAM);
        self.own().inspect(|own| own.stop());
    }

    /// Its isolated servers, if they have been started.
    pub fn own(&self) -> Option<&Arc<Group>> {
        self.own.get()?.as_ref().ok()?.as_ref()
    }

    /// The groups that hold its servers. This starts its own.
    pub fn groups(
        self: &Arc<Self>,
        profile: &Arc<Profile>,
    ) -> Result<impl Iterator<Item = &Arc<Group>>, RpcError> {
        let own = self.own.get_or_init(|| {
            let is_needed = self.is_lasting || self.upstreams.isolates(self.only.as_deref());
            is_needed.then(|| self.upstreams.start_own(self, profile)).transpose()
        });
        Ok(own.as_ref().map_err(Clone::clone)?.iter().chain([&self.upstreams.shared]))
    }

    /// Every server that it sees, in the order of their names.
    pub fn targets(self: &Arc<Self>, profile: &Arc<Profile>) -> Result<Vec<Target>, RpcError> {
        let groups = self.groups(profile)?;
        let mut targets = Vec::from_iter(groups.flat_map(|it| it.targets(self.only.as_deref())));
        targets.sort_by(|one, other| one.upstream.name.cmp(&other.upstream.name));
        Ok(targets)
    }

    /// A request without a session starts servers of its own only if this is one of them.
    pub fn find(
        self: &Arc<Self>,
        server: &str,
        profile: &Arc<Profile>,
    ) -> Result<Option<Target>, RpcError> {
        match self.upstreams.shared.find(server) {
            Some(target) if !self.is_lasting => Ok(Some(target)),
            _ => Ok(self.groups(profile)?.find_map(|group| group.find(server))),
        }
    }

    /// What its one server has said of itself.
    pub fn server_info(&self) -> Option<Arc<ServerInfo>> {
        let (only, mut groups) =
            (self.only.as_deref()?, self.own().into_iter().chain([&self.upstreams.shared]));
        groups.find_map(|group| group.find(only))?.upstream.info()
    }
}

fn left() -> RpcError {
    failed("the host has left")
}
