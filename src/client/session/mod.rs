//! One connection to a server, and the MCP that is spoken on it.
//!
//! An attempt goes through `connect`, which opens the channel, lets `negotiate` find a revision,
//! and lists the `tools`. What outlives a connection, such as subscriptions, is in the `context`.
//!
//! A host's `request` is run as an `operation`. It passes the gate in `probe`, which also checks
//! that the server is alive. `call` sends it as an `exchange`, and it waits in `pending`. The
//! transport hands every message to `receive`, which wakes the request that a reply is for, passes
//! notifications on, and gives the server's own requests to `server_requests`. `listen` keeps a
//! stateless server's stream of notifications open, and `task` has a session's part in long-running
//! calls. Behind a gateway, `relay` passes messages as they were written.

mod call;
mod connect;
mod context;
mod exchange;
mod info;
mod listen;
mod negotiate;
mod operation;
mod pending;
mod probe;
mod receive;
#[cfg_attr(not(feature = "gateway"), allow(dead_code))]
pub(crate) mod relay;
mod request;
mod server_requests;
mod task;
mod tools;
mod unreadable;

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock, Weak, atomic::AtomicBool},
};

use tokio::{
    sync::{Semaphore, SetOnce},
    task::AbortHandle,
    time::sleep,
};
use tracing::Instrument;

pub(crate) use connect::ConnectAttempt;
pub(crate) use context::{EventSink, ServerContext};
pub use info::ServerInfo;
pub(crate) use operation::{
    AnySession, Listed, Listing, Notification, Operation, ResolveTool, Setting,
};
pub(crate) use pending::Reply;
pub use request::CallOptions;
pub(crate) use request::{Request, Tasks};
pub(crate) use task::{OnDrop, OpenTask, StartTool, Started, TaskEvent, needs_tasks_extension};

use crate::{
    policy::Failure,
    protocol::Salvager,
    transports::{Channel, Inbox},
    util::{buffer_pool, lock::Lock, spawn::spawn_eagerly, unwind::CatchPanic},
};

pub(crate) struct Connection {
    me: Weak<Self>,
    /// Tells it from the server's other sessions.
    number: u64,
    server: Arc<ServerContext>,
    /// Set once the transport has opened, which needs this session's inbox first.
    channel: SetOnce<Arc<dyn Channel>>,
    /// Set once negotiation has succeeded.
    negotiated: OnceLock<negotiate::Negotiated>,
    refusal: Lock<Option<Failure>>,
    /// Why the latest probe failed, which is the reason to give if the session is lost.
    failed_probe: Lock<Option<Failure>>,
    pub gate: probe::Gate,
    pending: pending::PendingRequests,
    tool_list: Lock<tools::ToolList>,
    listener: listen::Listener,
    /// The server's requests that are being answered, by their id as it was written.
    serving: Lock<HashMap<Box<str>, AbortHandle>>,
    sending_answers: Semaphore,
    relaying: relay::Relaying,
    salvager: Lock<Salvager>,
    /// A clean reply has followed one that was not, so nothing else from this server is salvaged.
    logs_its_replies: AtomicBool,
    ended: SetOnce<Failure>,
}

impl Connection {
    pub fn new(server: Arc<ServerContext>) -> Arc<Self> {
        let number = {
            let mut carryover = server.carryover.lock();
            carryover.sessions += 1;
            carryover.sessions
        };
        Arc::new_cyclic(|me| Self {
            number,
            me: me.clone(),
            channel: SetOnce::new(),
            negotiated: OnceLock::new(),
            refusal: Lock::default(),
            failed_probe: Lock::default(),
            gate: probe::Gate::new(server.settings().keepalive_timeout, server.changed.clone()),
            pending: Default::default(),
            tool_list: Default::default(),
            listener: Default::default(),
            serving: Default::default(),
            sending_answers: Semaphore::new(server_requests::MAX_SENDING_ANSWERS),
            relaying: Default::default(),
            salvager: Lock::default(),
            logs_its_replies: AtomicBool::new(false),
            ended: SetOnce::new(),
            server,
        })
    }

    /// Holds the session weakly, since the session holds the channel that holds the inbox.
    fn inbox(&self) -> Inbox {
        Inbox(Arc::new(self.me.clone()))
    }

    /// Takes no more requests, and ends the background work. Open requests are left to finish.
    pub fn retire(&self, failure: Failure) {
        // In this order, a call that fails here sees why, and cannot come back to this session.
        self.gate.close();
        self.gate.health.lose(failure.clone());
        _ = self.ended.set(failure.clone());
        self.pending.close(&failure);
        self.server.changed.notify_waiters();
    }

    /// Retires the session, and fails its open requests too.
    pub fn abort(&self, failure: Failure) {
        self.retire(failure.clone());
        self.pending.fail_all(&failure);
    }

    pub fn has_ended(&self) -> bool {
        self.ended.initialized()
    }

    /// Why the session has ended, if it has.
    pub fn loss(&self) -> Option<Failure> {
        self.ended.get().cloned()
    }

    /// Ends the connection in good order. The session must have ended.
    pub async fn close(&self) {
        if let Some(channel) = self.channel.get() {
            channel.close().await;
        }
    }

    /// A large call is often followed by another.
    pub fn keep_buffers_for(&self, message_bytes: usize) {
        if message_bytes >= buffer_pool::LARGE_BYTES
            && let Some(guard) = buffer_pool::enable()
        {
            self.spawn(|_| async {
                sleep(buffer_pool::KEPT_FOR).await;
                drop(guard);
            });
        }
    }

    /// Runs `work` off the read path, until it is done or the session ends.
    fn spawn<F>(&self, work: impl FnOnce(Arc<Self>) -> F) -> Option<AbortHandle>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let task = self.live().map(|session| session.clone().until_ended(work(session)))?;
        Some(self.server.runtime.spawn(task).abort_handle())
    }

    /// As [`spawn`](Self::spawn), but a message that `work` begins with is put in line at once.
    fn spawn_eagerly<F>(&self, work: impl FnOnce(Arc<Self>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let task = self.live().map(|session| session.clone().until_ended(work(session)));
        task.and_then(|task| spawn_eagerly(&self.server.runtime, task));
    }

    fn live(&self) -> Option<Arc<Self>> {
        self.me.upgrade().filter(|session| !session.has_ended())
    }

    fn until_ended(self: Arc<Self>, work: impl Future<Output = ()>) -> impl Future<Output = ()> {
        let (span, session) = (self.server.span.clone(), self);
        let task = async move {
            tokio::select! {
                biased;
                _ = session.ended.wait() => {}
                outcome = CatchPanic(work) => if let Err(panic) = outcome {
                    session.abort(session.server.context.panicked("serving the session", &panic));
                },
            }
        };
        task.instrument(span)
    }
}
