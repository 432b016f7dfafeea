//! A tool call that the host holds a handle to, and that another process can take over.

use std::{fmt, pin::pin, sync::Arc};

use serde::{Deserialize, Serialize};

use super::Tether;
use crate::{
    client::{
        endpoint::{
            Following, TaskStatus,
            perform::{self, Begun, Call},
        },
        error::{Delivery, Error, ErrorKind},
        session::{AnySession, CallOptions, OnDrop, OpenTask, Request, Tasks},
    },
    policy::task::{TaskForm, TaskState},
    protocol::{Method, ToolResult},
};

/// A tool call that has been started. See [`Tether::start_tool`].
///
/// While it exists, its server is neither recycled nor stopped for want of a handle. Dropping it
/// cancels the task, unless it has ended or was [detached](Self::detach).
#[must_use = "dropping a task cancels it"]
pub struct Task {
    progress: Progress,
    call: Call,
    options: CallOptions,
    handle: Option<TaskHandle>,
    /// Last, so that a cancellation is on its way before the server is told to stop.
    tether: Tether,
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

impl Tether {
    /// Starts a tool call, as a task wherever the tool allows one.
    ///
    /// It returns when the server has made a task of it, or else when it has answered. Dropping the
    /// future cancels the call at the server, which may still have run it.
    ///
    /// # Errors
    ///
    /// If neither a task nor a result came.
    pub async fn start_tool(
        &self,
        name: &str,
        arguments: impl Serialize,
        options: CallOptions,
    ) -> Result<Task, Error> {
        let mut request = Request::with_arguments(Method::CALL_TOOL, name, arguments, options)?;
        request.tasks = Tasks::Prefer;
        let (route, mut call) = (self.route(), Call::of(self.route(), &mut request));
        let mut dispatch = call.dispatch(route, &request.options);
        let begun = call.drive(route, pin!(dispatch.begin_tool_call(&mut request))).await;
        let (progress, handle) = match begun {
            Ok(Begun::Task(open)) => {
                let OpenTask { id, form, .. } = &open.task;
                let (server, is_extension) = (self.task_owner(), *form == TaskForm::Extension);
                let handle = TaskHandle {
                    version: Version,
                    server,
                    is_extension,
                    tool: name.to_owned(),
                    id: id.clone(),
                };
                (Progress::Open(open), Some(handle))
            }
            Ok(Begun::Finished(result)) => {
                (Progress::Ended(Ok(call.end_tool_call(Ok(result))?)), None)
            }
            Err(error) => return call.end(Err(error)),
        };
        Ok(Task { progress, call, options: request.options, handle, tether: self.clone() })
    }

    /// Takes up a task that was started earlier. The tool is not called again. Cancel safe.
    ///
    /// # Errors
    ///
    /// If there is no session, or the task belongs to a server of another [identity](crate::Identity).
    pub async fn resume_task(
        &self,
        handle: TaskHandle,
        options: CallOptions,
    ) -> Result<Task, Error> {
        let route = self.route();
        let waiting = Call::new(route, Method::GET_TASK.name, None, &options);
        perform::operation(route, waiting, AnySession)
            .await
            .map_err(|error| error.may_have_run(true))?;
        if handle.server != self.task_owner() {
            let message =
                "the task belongs to a server with another command, address or credentials";
            return Err(Error::new(ErrorKind::Task, message).may_have_run(true));
        }
        let call = Call::new(route, Method::CALL_TOOL.name, Some(&handle.tool), &options);
        let (server, form) = (
            &route.endpoint.parts.server,
            if handle.is_extension { TaskForm::Extension } else { TaskForm::Core },
        );
        let task = OpenTask::resume(server, handle.id.clone(), form, call.guard.scope().cloned());
        let following = Following::new(task, None, options.timeout_or(server.settings().timeout));
        Ok(Task {
            progress: Progress::Open(Box::new(following)),
            call,
            options,
            handle: Some(handle),
            tether: self.clone(),
        })
    }

    fn task_owner(&self) -> String {
        let identity = self.route().endpoint.server().latest_identity();
        identity.map_or_else(|| self.name().to_owned(), |identity| identity.to_string())
    }
}

impl Task {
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
                let route = self.tether.route();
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
        let (route, call) = (self.tether.route(), &self.call);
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
        let route = self.tether.route();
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
            .field("server", &self.tether.name())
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
