//! A transport and the server behind it, both as unreliable as the plan says.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use mcp_tether::{Failure, FailureKind, Inbox, Outgoing, Server, Transport};
use tokio::time::{Instant, sleep};

use crate::{
    request::Request,
    tasks::{BAD_FATES, Fate},
    world::{Fact, World, bug},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// The write waits, as on a full pipe.
    SlowWrite,
    DropBeforeWrite,
    Expiry,
    AuthFailure,
    Throttle,
    /// The request runs, and its exchange fails with the session intact.
    BadGateway,
    DropAfterRun,
    DropAfterReply,
    DropLater,
    Hang,
    /// The session answers nothing, ever again.
    Freeze,
    SlowReply,
    DuplicateReply,
    ErrorReply,
    /// Progress, for long enough to meet a call's ceiling, before the reply.
    Progress,
    /// Junk, a stray reply, a change notice and a request with our own id, before the reply.
    Chatter,
    /// A stateless server wants a second round before it acts.
    InputRequired,
    /// The transport panics, before or after its claim.
    Panic,
}

pub const FAULTS: [Fault; 18] = {
    use Fault::*;
    [
        SlowWrite,
        DropBeforeWrite,
        Expiry,
        AuthFailure,
        Throttle,
        BadGateway,
        DropAfterRun,
        DropAfterReply,
        DropLater,
        Hang,
        Freeze,
        SlowReply,
        DuplicateReply,
        ErrorReply,
        Progress,
        Chatter,
        InputRequired,
        Panic,
    ]
};

#[derive(Clone, Copy)]
enum Dial {
    Slow,
    Hang,
    Panic,
    Fail(FailureKind),
}

const DIALS: [Dial; 7] = [
    Dial::Panic,
    Dial::Slow,
    Dial::Hang,
    Dial::Fail(FailureKind::Unreachable),
    Dial::Fail(FailureKind::Exited),
    Dial::Fail(FailureKind::LoginNeeded),
    Dial::Fail(FailureKind::CommandUnusable),
];

const PROGRESS_REPORTS: usize = 14;

pub fn server(world: &Arc<World>) -> Server {
    let (shared, sessions) = (Arc::clone(world), Arc::new(AtomicUsize::new(0)));
    let plan = &world.plan;
    let server = match plan.is_http {
        true => crate::http::server(shared),
        false => {
            Server::custom(move |inbox| dial(Arc::clone(&shared), Arc::clone(&sessions), inbox))
        }
    };
    server
        .policy(plan.policy)
        .protocol(plan.mode)
        .timeout(plan.timeout)
        .connect_timeout(plan.connect_timeout)
        .keepalive_timeout(plan.keepalive_timeout)
        .max_concurrent_calls(plan.max_concurrent_calls)
        .jitter_seed(plan.jitter_seed)
}

async fn dial(world: Arc<World>, count: Arc<AtomicUsize>, inbox: Inbox) -> Result<Wire, Failure> {
    world.note(Fact::Dialled);
    match world.mishap(world.plan.fault_rate, &DIALS) {
        Some(Dial::Slow) => world.dawdle().await,
        Some(Dial::Hang) => pending().await,
        Some(Dial::Panic) => bug(),
        Some(Dial::Fail(kind)) => return Err(failure(kind)),
        None => {}
    }
    let number = count.fetch_add(1, Relaxed);
    world.note(Fact::Opened { session: number });
    let [lost, frozen, closed] = Default::default();
    Ok(Wire(Arc::new(Session { world, inbox, number, lost, frozen, closed })))
}

fn failure(kind: FailureKind) -> Failure {
    Failure::new(kind, "a simulated fault")
}

/// The client's end. The server's own tasks outlive it, so that stale reports do arrive.
struct Wire(Arc<Session>);

struct Session {
    world: Arc<World>,
    inbox: Inbox,
    number: usize,
    lost: AtomicBool,
    frozen: AtomicBool,
    closed: AtomicBool,
}

impl Transport for Wire {
    async fn send(&self, message: Outgoing) -> Result<(), Failure> {
        let session = &self.0;
        let request = Request(serde_json::from_slice(message.as_bytes()).unwrap());
        let plan = &session.world.plan;
        let rate = request.call().map_or(plan.fault_rate, |_| plan.call_fault_rate);
        let fault = session.world.mishap(rate, &FAULTS);
        if let Some(fault) = fault {
            session.world.note(Fact::Fault { session: session.number, fault });
        }
        match fault {
            Some(Fault::SlowWrite) => session.world.dawdle().await,
            Some(Fault::Panic) if session.world.toss() => bug(),
            Some(Fault::DropBeforeWrite) => session.lose(FailureKind::Closed),
            _ => {}
        }
        if session.lost.load(Relaxed) {
            return Err(failure(FailureKind::Closed));
        }
        if !message.claim() {
            return Ok(());
        }
        match fault {
            Some(Fault::Expiry) => session.refuse(&message, FailureKind::SessionExpired).await,
            Some(Fault::AuthFailure) => session.refuse(&message, FailureKind::Status(401)).await,
            Some(Fault::Throttle) => {
                message.release();
                Err(failure(FailureKind::Status(429)).with_retry_after(session.world.span()))
            }
            _ => session.accept(request, fault),
        }
    }

    async fn close(&self) {
        match self
            .0
            .world
            .mishap(self.0.world.plan.fault_rate, &[Dial::Slow, Dial::Hang, Dial::Panic])
        {
            Some(Dial::Panic) => bug(),
            Some(Dial::Slow) => self.0.world.dawdle().await,
            Some(_) => pending().await,
            None => {}
        }
        // As a child process does when it is told to stop.
        if self.0.world.toss() {
            self.0.inbox.lost(failure(FailureKind::Exited));
        }
        self.0.mark_closed();
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.0.mark_closed();
    }
}

impl Session {
    fn mark_closed(&self) {
        if !self.closed.swap(true, Relaxed) {
            self.world.note(Fact::Closed { session: self.number });
        }
    }

    fn lose(&self, kind: FailureKind) {
        self.lost.store(true, Relaxed);
        self.world.note(Fact::Lost { session: self.number });
        self.inbox.lost(failure(kind));
    }

    async fn refuse(&self, message: &Outgoing, kind: FailureKind) -> Result<(), Failure> {
        self.world.dawdle().await;
        message.release();
        // A transport may leave it to the error to tell that the session is over.
        if self.world.toss() {
            self.lose(kind);
        }
        Err(failure(kind))
    }

    fn accept(self: &Arc<Self>, request: Request, fault: Option<Fault>) -> Result<(), Failure> {
        if let (Some(call), Some(id)) = (request.call(), request.id()) {
            let may_ask = self.world.plan.stateless && request.is_first_round();
            if may_ask && fault == Some(Fault::InputRequired) {
                self.world.note(Fact::AskedForInput { call });
                let result = r#"{"resultType":"input_required","requestState":"half way"}"#;
                self.say(&format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#), None);
                return Ok(());
            }
            self.world.note(Fact::Ran { call, session: self.number });
        }
        if let Some(call) = request.task().filter(|_| request.method() == "tasks/get") {
            self.world.note(Fact::Polled { call });
        }
        match fault {
            Some(Fault::BadGateway) => return Err(failure(FailureKind::Status(502))),
            Some(Fault::Panic) => bug(),
            Some(Fault::Hang) => {}
            Some(Fault::Freeze) => self.frozen.store(true, Relaxed),
            Some(fault) => drop(tokio::spawn(Arc::clone(self).misbehave(request, fault))),
            None => {
                let session = Arc::clone(self);
                tokio::spawn(async move { session.reply(&request, false) });
            }
        }
        Ok(())
    }

    async fn misbehave(self: Arc<Self>, request: Request, fault: Fault) {
        match fault {
            Fault::DropAfterRun => {
                self.world.dawdle().await;
                return self.lose(FailureKind::Exited);
            }
            Fault::SlowReply => self.world.dawdle().await,
            Fault::Progress => self.report_progress(&request).await,
            Fault::Chatter => self.chatter(&request),
            _ => {}
        }
        self.reply(&request, fault == Fault::ErrorReply);
        if matches!(fault, Fault::DuplicateReply | Fault::DropLater) {
            self.world.dawdle().await;
        }
        match fault {
            Fault::DuplicateReply => self.reply(&request, false),
            Fault::DropAfterReply | Fault::DropLater => self.lose(FailureKind::Exited),
            _ => {}
        }
    }

    async fn report_progress(&self, request: &Request) {
        let (Some(call), Some(token)) = (request.call(), request.progress_token()) else { return };
        let gap = self.world.span().min(self.world.plan.timeout - Duration::from_millis(100));
        for step in 0..PROGRESS_REPORTS {
            sleep(gap).await;
            let params = format!(r#"{{"progressToken":{token},"progress":{step}}}"#);
            let notice = format!(r#"{{"method":"notifications/progress","params":{params}}}"#);
            self.say(&notice, Some(Fact::Progressed { call }));
        }
    }

    fn chatter(&self, request: &Request) {
        self.say("not json", None);
        self.say(r#"{"jsonrpc":"2.0","id":987654321,"result":{}}"#, None);
        self.say(r#"{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}"#, None);
        if let Some(id) = request.id() {
            self.say(&format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"ping"}}"#), None);
        }
    }

    fn reply(&self, request: &Request, error: bool) {
        let Some(id) = request.id() else { return };
        let (world, replied) = (&self.world, |call, error| Fact::Replied { call, error });
        let (outcome, fact) = match (request.call(), request.task()) {
            (call, task) if error => {
                let fact = call.or(task).map(|call| replied(call, true));
                (r#""error":{"code":-32603,"message":"it broke"}"#.to_owned(), fact)
            }
            _ if request.is_listen() => return,
            (Some(call), _) if world.plan.has_tasks && request.method() == "tools/call" => {
                let bad = world.mishap(world.plan.call_fault_rate / 2.0, &BAD_FATES);
                let fate = bad.unwrap_or(Fate::Completes);
                let takes = world.mishap(1.0, &[()]).map_or(Duration::ZERO, |()| world.span());
                (
                    world.tasks.start(call, Instant::now() + takes, fate, world.plan.stateless),
                    Some(Fact::BecameTask { call, fate }),
                )
            }
            (_, Some(call)) => {
                let (outcome, error) = world.tasks.answer(request.method(), call);
                (outcome, error.map(|error| replied(call, error)))
            }
            (call, None) => {
                (request.answer(world.plan.stateless), call.map(|it| replied(it, false)))
            }
        };
        self.say(&format!(r#"{{"jsonrpc":"2.0","id":{id},{outcome}}}"#), fact);
    }

    fn say(&self, message: &str, fact: Option<Fact>) {
        let is_frozen = self.frozen.load(Relaxed) || self.world.has_frozen(self.number);
        if !is_frozen && !self.lost.load(Relaxed) {
            fact.into_iter().for_each(|fact| self.world.note(fact));
            self.inbox.deliver(message.as_bytes());
        }
    }
}
