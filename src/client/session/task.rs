//! The tasks that calls are following, which outlive a session, and a session's part in them:
//! starting one, hearing of it, and cancelling it.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use serde_json::{json, value::RawValue};
use tokio::{
    sync::{mpsc, watch},
    task::AbortHandle,
    time::timeout,
};
use tracing::debug;

use super::{Connection, Operation, Request, ServerContext, pending::Role};
use crate::{
    client::{error::Error, handlers::CallScope},
    policy::{RecycleReason, task::TaskForm},
    protocol::{
        LazyRaw, Method, RequestBuilder, Revision, RpcError, TASKS_EXTENSION, TaskFields, json,
    },
    util::{clock::Deadline, lock::Lock},
};

/// A task that a call follows. While it exists the server is not recycled, and dropping it cancels the task.
pub(crate) struct OpenTask {
    server: Arc<ServerContext>,
    pub id: Arc<str>,
    pub form: TaskForm,
    pub events: mpsc::Receiver<TaskEvent>,
    sender: mpsc::Sender<TaskEvent>,
    /// `subscriptions/listen` or `tasks/result`, and the session that it is open in.
    side_request: Option<(Weak<Connection>, AbortHandle)>,
    pub on_drop: OnDrop,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnDrop {
    Cancel,
    LeaveRunning,
    /// It has ended.
    Nothing,
}

impl OpenTask {
    pub fn resume(
        server: &Arc<ServerContext>,
        id: Arc<str>,
        form: TaskForm,
        scope: Option<Arc<CallScope>>,
    ) -> Self {
        Self::new(server, Entry { id, form, origin: None, scope })
    }

    fn new(server: &Arc<ServerContext>, entry: Entry) -> Self {
        let (id, form) = (entry.id.clone(), entry.form);
        let (sender, events) = server.tasks.add(entry);
        Self {
            server: server.clone(),
            id,
            form,
            events,
            sender,
            side_request: None,
            on_drop: OnDrop::Cancel,
        }
    }

    /// Opens the request on which the server speaks of this task unasked: the extension's stream
    /// of notifications, or the `tasks/result` that carries the server's requests in the other form.
    ///
    /// A server that declines to notify is asked once in each session.
    pub fn open_side_request(&mut self) {
        let Some(session) = self.server.live_session().filter(|it| it.task_form() == self.form)
        else {
            return;
        };
        if let Some((its, request)) = &self.side_request
            && its.as_ptr() == Arc::as_ptr(&session)
            && (self.form == TaskForm::Extension || !request.is_finished())
        {
            return;
        }
        let (mut builder, role) = match self.form {
            TaskForm::Core => {
                (RequestBuilder::new(Method::TASK_RESULT).about(&self.id), Role::Internal)
            }
            TaskForm::Extension => (
                RequestBuilder::new(Method::LISTEN)
                    .with("notifications", &json!({ "taskIds": [self.id] })),
                Role::Listen,
            ),
        };
        let events = self.sender.clone();
        let request = session.spawn(|session| async move {
            match session.ask(session.sending(&mut builder, role)).await {
                Ok(result) if role == Role::Internal => {
                    _ = events.send(TaskEvent::Result(result)).await
                }
                Ok(_) => {}
                Err(error) => debug!("{} ended, and polling goes on: {error}", builder.method()),
            }
        });
        self.side_request = request.map(|request| (Arc::downgrade(&session), request));
    }
}

impl Drop for OpenTask {
    fn drop(&mut self) {
        self.side_request.take().inspect(|(_, request)| request.abort());
        if self.on_drop == OnDrop::Cancel {
            self.server.tasks.queue_cancel(self.form, self.id.clone());
        }
        if let Some(session) =
            self.server.live_session().filter(|_| self.on_drop != OnDrop::Nothing)
        {
            session.pending.abandon_task();
            session.send_task_cancels();
        }
        self.events.close();
        self.server.tasks.prune();
        self.server.changed.notify_waiters();
    }
}

/// What came of a `tools/call`.
pub(crate) enum Started {
    Finished(LazyRaw),
    /// With the task's first status.
    Task(Box<OpenTask>, Box<RawValue>),
}

/// A `tools/call` that may become a task.
pub(crate) struct StartTool<'a>(pub &'a mut Request);

impl Operation for StartTool<'_> {
    type Output = Started;

    fn is_repeatable(&self) -> bool {
        self.0.may_be_repeated()
    }

    fn takes_tasks(&self) -> bool {
        true
    }

    /// The task is opened while the call is still in the session, so that no recycling comes between.
    async fn run(
        &mut self,
        session: &Arc<Connection>,
        deadline: &mut Deadline,
    ) -> Result<Started, Error> {
        let result = self.0.run(session, deadline).await?;
        let Some(status) = self.0.may_be_task.then(|| session.task_in(result.raw())).flatten()
        else {
            return Ok(Started::Finished(result));
        };
        let unusable =
            || Error::malformed("the server started a task, and gave no usable taskId for it");
        let entry = Entry {
            id: TaskFields::read(status).id.ok_or_else(unusable)?.into(),
            form: session.task_form(),
            origin: Some((session.number, self.0.last_id)),
            scope: self.0.scope.clone(),
        };
        Ok(Started::Task(Box::new(OpenTask::new(&session.server, entry)), status.to_owned()))
    }
}

impl Connection {
    pub fn task_form(&self) -> TaskForm {
        if self.is_stateless() { TaskForm::Extension } else { TaskForm::Core }
    }

    /// The task's status, if `result` is a handle.
    pub(super) fn task_in<'a>(&self, result: &'a RawValue) -> Option<&'a RawValue> {
        let [kind, task, content] = json::members(result, ["resultType", "task", "content"]);
        match self.task_form() {
            TaskForm::Extension => kind.filter(|kind| kind.get() == r#""task""#).map(|_| result),
            TaskForm::Core => {
                task.filter(|task| content.is_none() || json::member(task, "taskId").is_some())
            }
        }
    }

    /// The reply to a call that was given up may be a handle, which nobody will follow.
    pub(super) fn cancel_if_task(&self, result: &RawValue) {
        if let Some(id) = self.task_in(result).and_then(|status| TaskFields::read(status).id) {
            self.pending.abandon_task();
            self.server.tasks.queue_cancel(self.task_form(), id.into());
            self.send_task_cancels();
        }
    }

    pub fn can_cancel_tasks(&self) -> bool {
        self.is_stateless()
            || self.negotiated.get().is_some_and(|it| it.info.declares(&["tasks", "cancel"]))
    }

    /// Sends each cancellation that is waiting, once, at best effort.
    pub fn send_task_cancels(&self) {
        let ids = self.server.tasks.take_cancels(self.task_form());
        for id in ids.into_iter().filter(|_| self.can_cancel_tasks()) {
            let under_way = self.server.tasks.cancelling.subscribe();
            self.spawn(|session| async move {
                let (server, mut builder) =
                    (&session.server, RequestBuilder::new(Method::CANCEL_TASK).about(&id));
                let reply = session.ask(session.sending(&mut builder, Role::Internal));
                server.context.clock.within(server.settings().keepalive_timeout, reply).await;
                drop(under_way);
                server.changed.notify_waiters();
            });
        }
    }

    /// Makes the next session open with `server/discover`. With `ends_this`, that session comes as
    /// soon as this one is unused. False if it cannot help.
    pub fn prefer_stateless(&self, ends_this: bool) -> bool {
        let mut carryover = self.server.carryover.lock();
        if self.is_stateless()
            || carryover.lacks_stateless
            || !self.server.settings().protocol.newest().is_stateless()
        {
            return false;
        }
        carryover.opening = Some(Revision::NEWEST_STATELESS);
        drop(carryover);
        if ends_this {
            self.gate.end_for(RecycleReason::Revision);
        }
        true
    }
}

/// Whether the server has refused to run a tool for want of the extension.
pub(crate) fn needs_tasks_extension(error: &Error) -> bool {
    let refusal = error.rpc().filter(|refusal| refusal.code() == RpcError::MISSING_CAPABILITY);
    let path = ["requiredCapabilities", "extensions", TASKS_EXTENSION];
    refusal.and_then(RpcError::raw_data).and_then(|data| json::member_at(data, &path)).is_some()
}

/// Polls make up for a notification that finds no room.
const QUEUED_EVENTS: usize = 16;
/// Cancellations that wait for a session. Beyond them, a task is left to its own time to live.
const MAX_UNSENT_CANCELS: usize = 4096;
/// How long a shutdown waits for the cancellations that are on their way.
const LAST_CANCELS: Duration = Duration::from_millis(500);

/// What a server says about a task without being polled.
pub(crate) enum TaskEvent {
    Status(Box<RawValue>),
    Progress(Box<RawValue>),
    /// The reply to a `tasks/result` that was kept open.
    Result(Box<RawValue>),
}

pub(super) struct Entry {
    pub id: Arc<str>,
    pub form: TaskForm,
    /// The session's number and the request's id, which stays the task's progress token.
    pub origin: Option<(u64, u64)>,
    pub scope: Option<Arc<CallScope>>,
}

#[derive(Default)]
pub(crate) struct OpenTasks {
    followed: Lock<Vec<(Entry, mpsc::Sender<TaskEvent>)>>,
    unsent_cancels: Lock<Vec<(TaskForm, Arc<str>)>>,
    /// Each cancellation on its way holds a receiver.
    pub(super) cancelling: watch::Sender<()>,
}

impl OpenTasks {
    /// The task is open until the receiver is closed, and [`prune`](Self::prune) is called.
    pub(super) fn add(&self, entry: Entry) -> (mpsc::Sender<TaskEvent>, mpsc::Receiver<TaskEvent>) {
        let (sender, receiver) = mpsc::channel(QUEUED_EVENTS);
        self.followed.lock().push((entry, sender.clone()));
        (sender, receiver)
    }

    pub(super) fn prune(&self) {
        self.followed.lock().retain(|(_, events)| !events.is_closed());
    }

    /// Those of one form, or all. One that is being cancelled still counts.
    pub fn count(&self, form: Option<TaskForm>) -> usize {
        let followed = self.followed.lock();
        followed.iter().filter(|(task, _)| form.is_none_or(|form| task.form == form)).count()
            + self.cancelling.receiver_count()
    }

    pub(super) fn scope_of(&self, id: &str) -> Option<Arc<CallScope>> {
        self.followed.lock().iter().find(|(task, _)| *task.id == *id)?.0.scope.clone()
    }

    pub(super) fn send(&self, is_for: impl Fn(&Entry) -> bool, event: impl Fn() -> TaskEvent) {
        for (_, events) in self.followed.lock().iter().filter(|(task, _)| is_for(task)) {
            _ = events.try_send(event());
        }
    }

    pub(super) fn queue_cancel(&self, form: TaskForm, id: Arc<str>) {
        let mut unsent = self.unsent_cancels.lock();
        if unsent.len() < MAX_UNSENT_CANCELS {
            unsent.push((form, id));
        }
    }

    pub(super) fn take_cancels(&self, form: TaskForm) -> Vec<Arc<str>> {
        self.unsent_cancels
            .lock()
            .extract_if(.., |(its, _)| *its == form)
            .map(|(_, id)| id)
            .collect()
    }

    /// Lets the cancellation of a call that has just timed out leave before the session is closed.
    pub async fn cancels_sent(&self) {
        _ = timeout(LAST_CANCELS, self.cancelling.closed()).await;
    }
}
