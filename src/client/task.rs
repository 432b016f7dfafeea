//! A tool call that the host holds a handle to, and that another process can take over.

use std::{fmt, pin::pin, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    endpoint::{
        Following, Route, Session, SessionHandle, TaskStatus,
        perform::{self, Begun, Call},
    },
    error::{Delivery, Error, ErrorKind},
    session::{AnySession, CallOptions, OnDrop, OpenTask, Request, Tasks},
    tether::Tether,
};
use crate::{
    policy::task::{TaskForm, TaskState},
    protocol::{Method, ToolResult},
    settings::Identity,
    states::Connected,
};

/// A tool call that has been started. See [`Tether::start_tool`].
///
/// While it exists, its server is not recycled, and a `Tether` is not stopped for want of a handle.
/// One that was started on a `Connected` is followed in that session alone. Dropping it
/// cancels the task, unless it has ended or was [detached](Self::detach).
#[must_use = "dropping a task cancels it"]
pub struct Task {
    progress: Progress,
    call: Call,
    options: CallOptions,
    handle: Option<TaskHandle>,
    /// Last, so that a cancellation is on its way before the server is told to stop.
    follower: Follower,
}

enum Progress {
    Open(Box<Following>),
    Ended(Result<ToolResult, Error>),
}

/// Names a task to [`Tether::resume_task`], in this process or a later one.
///
/// It serialises with a version. Keep it private: a server may give the result to anyone who has it.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TaskHandle {
    version: Version,
    /// The server's identity, or its name if its transport has none.
    server: String,
    /// Its `Identity::address`, which outlives a bearer token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    address: Option<String>,
    is_extension: bool,
    tool: String,
    id: Arc<str>,
}

/// Reads nothing but 1.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
struct Version;

impl From<Version> for u32 {
    fn from(_: Version) -> Self {
        1
    }
}

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        (version == 1)
            .then_some(Self)
            .ok_or_else(|| format!("the task's handle is of the unknown version {version}"))
    }
}

/// What a task is followed through. Holding a `Tether` keeps its server from being stopped.
pub(crate) enum Follower {
    Tether(Tether),
    Session(SessionHandle),
}

impl From<&Tether> for Follower {
    fn from(tether: &Tether) -> Self {
        Self::Tether(tether.clone())
    }
}

impl From<&SessionHandle> for Follower {
    fn from(session: &SessionHandle) -> Self {
        Self::Session(session.clone())
    }
}

impl From<&Connected<Session>> for Follower {
    fn from(connected: &Connected<Session>) -> Self {
        Self::Session(connected.handle())
    }
}

impl Follower {
    fn route(&self) -> &dyn Route {
        match self {
            Self::Tether(tether) => tether.route(),
            Self::Session(session) => session,
        }
    }

    /// The server's identity, if it has one, and its name.
    fn owner(&self) -> (Option<Identity>, &str) {
        let server = self.route().server();
        (server.latest_identity(), server.name())
    }
}

impl TaskHandle {
    /// Whether the task is one of the server that has this identity, or else this name.
    pub(crate) fn belongs_to(&self, identity: Option<Identity>, name: &str) -> bool {
        identity.map_or(self.server == name, |identity| {
            self.server == identity.to_string() || self.address == Some(identity.address(name))
        })
    }
}

impl Task {
    pub(crate) async fn start(follower: Follower, request: &mut Request) -> Result<Self, Error> {
        request.tasks = Tasks::Prefer;
        let (route, mut call) = (follower.route(), Call::of(follower.route(), request));
        let mut dispatch = call.dispatch(route, &request.options);
        let begun = call.drive(route, pin!(dispatch.begin_tool_call(request))).await;
        let (progress, handle) = match begun {
            Ok(Begun::Task(open)) => {
                let (identity, name) = follower.owner();
                let handle = TaskHandle {
                    version: Version,
                    server: identity.map_or_else(|| name.to_owned(), |it| it.to_string()),
                    address: identity.map(|it| it.address(name)),
                    is_extension: open.task.form == TaskForm::Extension,
                    tool: request.tool().unwrap_or_default().to_owned(),
                    id: open.task.id.clone(),
                };
                (Progress::Open(open), Some(handle))
            }
            Ok(Begun::Finished(result)) => {
                (Progress::Ended(Ok(call.end_tool_call(Ok(result))?)), None)
            }
            Err(error) => return call.end(Err(error)),
        };
        Ok(Self { progress, call, options: std::mem::take(&mut request.options), handle, follower })
    }

    pub(crate) async fn resume(
        follower: Follower,
        handle: TaskHandle,
        options: CallOptions,
    ) -> Result<Self, Error> {
        let route = follower.route();
        let waiting = Call::new(route, Method::GET_TASK.name, None, &options);
        let session = perform::operation(route, waiting, AnySession).await;
        session.map_err(|error| error.may_have_run(true))?;
        let server = &route.endpoint().parts.server;
        let (identity, name) = follower.owner();
        if !handle.belongs_to(identity, name) {
            let message = "the task belongs to a server with another command, address or account";
            return Err(Error::new(ErrorKind::Task, message).may_have_run(true));
        }
        let call = Call::new(route, Method::CALL_TOOL.name, Some(&handle.tool), &options);
        let form = if handle.is_extension { TaskForm::Extension } else { TaskForm::Core };
        let task = OpenTask::resume(server, handle.id.clone(), form, call.guard.scope().cloned());
        let following = Following::new(task, None, options.timeout_or(server.settings().timeout));
        let progress = Progress::Open(Box::new(following));
        Ok(Self { progress, call, options, handle: Some(handle), follower })
    }

    /// What to store at once, so that the task can be resumed after a crash. `None` if the server
    /// answered without making a task.
    pub fn handle(&self) -> Option<&TaskHandle> {
        self.handle.as_ref()
    }

    /// Asks the server how far it has come. Cancel safe.
    ///
    /// # Errors
    ///
    /// If the server cannot be asked within the timeout, or has forgotten the task.
    pub async fn status(&mut self) -> Result<TaskStatus, Error> {
        let state = match &mut self.progress {
            Progress::Open(open) => {
                let route = self.follower.route();
                let mut dispatch = self.call.dispatch(route, &self.options);
                return self.call.drive(route, pin!(dispatch.task_status(open))).await;
            }
            Progress::Ended(Ok(_)) => TaskState::Completed,
            Progress::Ended(Err(_)) => TaskState::Failed,
        };
        Ok(TaskStatus { state, message: None })
    }

    /// Follows the task to its result, and hands its input requests to the host's handlers. Cancel safe.
    ///
    /// # Errors
    ///
    /// As [`Tether::call_tool`]. Each wait has the whole timeout, and one that times out leaves the
    /// task running.
    pub async fn wait(&mut self) -> Result<ToolResult, Error> {
        let open = match &mut self.progress {
            Progress::Open(open) => open,
            Progress::Ended(outcome) => return outcome.clone(),
        };
        let (route, call) = (self.follower.route(), &self.call);
        let mut dispatch = call.dispatch(route, &self.options);
        let outcome =
            call.drive(route, pin!(dispatch.follow(open, &self.options, call.guard.scope()))).await;
        let outcome = self.call.end_tool_call(outcome.map(Into::into));
        if outcome.as_ref().err().is_none_or(|error| error.delivery() == Delivery::Answered) {
            self.progress = Progress::Ended(outcome.clone());
        }
        outcome
    }

    /// Asks the server to stop the task, which it may decline. Cancel safe.
    ///
    /// # Errors
    ///
    /// If the server cannot be told within the timeout, or cannot cancel tasks.
    pub async fn cancel(mut self) -> Result<(), Error> {
        let Progress::Open(open) = &mut self.progress else { return Ok(()) };
        let route = self.follower.route();
        let mut dispatch = self.call.dispatch(route, &self.options);
        self.call.drive(route, pin!(dispatch.cancel_task(open))).await
    }

    /// Leaves the task running, and no longer keeps its server from being recycled.
    pub fn detach(mut self) -> Option<TaskHandle> {
        if let Progress::Open(open) = &mut self.progress
            && open.task.on_drop == OnDrop::Cancel
        {
            open.task.on_drop = OnDrop::LeaveRunning;
        }
        self.call.guard.finish();
        self.handle
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task")
            .field("server", &self.follower.route().server().name())
            .field("handle", &self.handle)
            .finish_non_exhaustive()
    }
}

/// Leaves out the id, which may be all that protects the result.
impl fmt::Debug for TaskHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskHandle").field("tool", &self.tool).finish_non_exhaustive()
    }
}
