//! Follows a task to its outcome, through any number of sessions, as [`Polling`] decides.

use std::{
    collections::{BTreeMap, HashSet},
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::{json, value::RawValue};

use super::{Dispatch, Route, stopping};
use crate::{
    client::{
        error::{Error, ErrorKind},
        handlers::CallScope,
        session::{
            CallOptions, Connection, OnDrop, OpenTask, Operation, Reply, Request, TaskEvent,
        },
    },
    policy::{
        Failure, FailureKind,
        admission::Caller,
        task::{Miss, Polling, Step, TaskForm, TaskState},
    },
    protocol::{Method, Progress, RequestBuilder, RpcError, TaskFields, input_requests, json},
    util::clock::{Deadline, now, sleep_until},
};

/// A task that asks more often is looping.
const MAX_INPUT_REQUESTS: usize = 1024;
const SHOWN_CHARACTERS: usize = 300;
/// How often a task that says nothing is reported as still there, for hosts that time out on silence.
const HEARTBEAT: Duration = Duration::from_secs(10);
/// Progress must rise, and this little does not overtake the server's own.
const HEARTBEAT_STEP: f64 = 0.001;

/// What a server last said about a task.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaskStatus {
    pub(crate) state: TaskState,
    pub(crate) message: Option<String>,
}

impl TaskStatus {
    /// How far it has come.
    pub fn state(&self) -> TaskState {
        self.state
    }

    /// What the server says it is doing. Control characters are not escaped.
    pub fn message(&self) -> Option<&str> {
        self.message.as_deref()
    }
}

/// An open task, with all that must survive a dropped wait.
pub(crate) struct Following {
    pub task: OpenTask,
    polling: Polling,
    /// A status that has not been acted on, and whether a poll gave it.
    unread: Option<(Box<RawValue>, bool)>,
    poll_at: Instant,
    message: Option<String>,
    pub progress: f64,
    reported_at: Option<Instant>,
    asked: HashSet<String>,
    unsent_answers: BTreeMap<String, Box<RawValue>>,
    /// The keys of answers that the server has refused, and its words.
    refused: Option<(Vec<String>, String)>,
}

impl Following {
    pub fn new(task: OpenTask, first_status: Option<Box<RawValue>>, timeout: Duration) -> Self {
        Self {
            polling: Polling::new(task.form, timeout),
            task,
            unread: first_status.map(|status| (status, false)),
            poll_at: now(),
            message: None,
            progress: 0.0,
            reported_at: None,
            asked: HashSet::new(),
            unsent_answers: BTreeMap::new(),
            refused: None,
        }
    }
}

/// One request about a task. It has a timeout of its own, within the call's.
struct TaskRequest {
    request: Request,
    form: TaskForm,
    timeout: Duration,
    may_switch: bool,
}

impl Operation for TaskRequest {
    type Output = Box<RawValue>;

    async fn run(&mut self, session: &Arc<Connection>, deadline: &mut Deadline) -> Reply {
        if session.task_form() != self.form {
            let message = "the task belongs to another revision than the server speaks now";
            return Err(match session.prefer_stateless(self.may_switch) {
                true if self.may_switch => {
                    Error::connection(Failure::new(FailureKind::Closed, message))
                }
                _ => Error::new(ErrorKind::Task, message),
            });
        }
        let mut own_deadline = session.call_deadline(self.timeout);
        let reply = deadline.within(pin!(self.request.run(session, &mut own_deadline))).await;
        reply.unwrap_or_else(|| Err(Error::timed_out(deadline))).map(|result| result.into_raw())
    }
}

impl<R: Route + ?Sized> Dispatch<'_, R> {
    /// Cancel safe. Every error says that the call may have run, or is the task's own.
    pub(crate) async fn follow(
        &mut self,
        it: &mut Following,
        options: &CallOptions,
        scope: Option<&Arc<CallScope>>,
    ) -> Reply {
        self.caller = Caller::Task;
        loop {
            let step = match it.unread.clone() {
                Some((status, is_polled)) => {
                    self.act_on(it, &status, is_polled, options, scope).await
                }
                None => self.await_news(it, options).await,
            };
            if let Some(result) = step.map_err(|error| error.may_have_run(true))? {
                it.task.on_drop = OnDrop::Nothing;
                return Ok(result);
            }
        }
    }

    pub(crate) async fn task_status(&mut self, it: &mut Following) -> Result<TaskStatus, Error> {
        self.caller = Caller::Task;
        let status = self.poll(it).await.map_err(|error| error.may_have_run(true))?;
        let fields = TaskFields::read(&status);
        let read = TaskStatus { state: self.state_of(&fields)?, message: fields.message };
        it.unread = Some((status, true));
        Ok(read)
    }

    /// A task that has ended or is unknown needs no cancelling, so the server's saying so is no error.
    pub(crate) async fn cancel_task(&mut self, it: &mut Following) -> Result<(), Error> {
        self.caller = Caller::Task;
        let cancelled = self.ask(it, Method::CANCEL_TASK).await;
        // If the server has not heard it, dropping the task keeps it for the next session.
        let has_heard = cancelled.as_ref().err().is_none_or(|error| error.rpc().is_some());
        it.task.on_drop = if has_heard { OnDrop::LeaveRunning } else { OnDrop::Cancel };
        match cancelled {
            Err(error) if !is_unknown_task(&error) => Err(error.may_have_run(true)),
            _ => Ok(()),
        }
    }

    /// Waits for a notification, or for the time to poll.
    async fn await_news(
        &mut self,
        it: &mut Following,
        options: &CallOptions,
    ) -> Result<Option<Box<RawValue>>, Error> {
        if it.task.form == TaskForm::Extension {
            it.task.open_side_request();
        }
        let (route, poll_at, events) = (self.route, it.poll_at, &mut it.task.events);
        let news = async {
            tokio::select! {
                biased;
                () = stopping(route) => None,
                () = sleep_until(poll_at) => None,
                event = events.recv() => event,
            }
        };
        let news = self.deadline.within(pin!(news)).await;
        match news
            .filter(|_| !self.deadline.has_passed())
            .ok_or_else(|| Error::timed_out(&self.deadline))?
        {
            Some(TaskEvent::Result(result)) => return Ok(Some(result)),
            Some(TaskEvent::Status(status)) => it.unread = Some((status, false)),
            Some(TaskEvent::Progress(params)) => {
                self.deadline.restart();
                self.report(it, params, options)?;
            }
            None => it.unread = Some((self.poll(it).await?, true)),
        }
        Ok(None)
    }

    async fn act_on(
        &mut self,
        it: &mut Following,
        status: &RawValue,
        is_polled: bool,
        options: &CallOptions,
        scope: Option<&Arc<CallScope>>,
    ) -> Result<Option<Box<RawValue>>, Error> {
        let fields = TaskFields::read(status);
        let state = self.state_of(&fields)?;
        let is_news = fields.message.is_some() && fields.message != it.message;
        if is_news {
            it.message.clone_from(&fields.message);
            self.deadline.restart();
        }
        let is_silent = it.reported_at.is_none_or(|at| now() >= at + HEARTBEAT);
        if is_news || (state == TaskState::Working && is_silent) {
            let message = it.message.as_deref().unwrap_or("working");
            let progress = json!({ "progress": it.progress + HEARTBEAT_STEP, "message": message });
            self.report(it, json::raw(&progress), options)?;
        }
        let outcome = match state {
            _ if it.task.form == TaskForm::Core => None,
            TaskState::Failed => fields.error.or(fields.result),
            _ => fields.result,
        };
        let step = it.polling.seen(state, fields.interval, outcome.is_some(), is_polled);
        if !matches!(step, Step::Poll(_) | Step::Answer(_) | Step::AwaitRequests(_)) {
            it.task.on_drop = OnDrop::Nothing;
        }
        let wait = match step {
            Step::Poll(wait) => wait,
            Step::Answer(wait) => {
                self.answer(it, fields.input_requests, scope).await.map(|()| wait)?
            }
            Step::AwaitRequests(wait) => {
                it.task.open_side_request();
                wait
            }
            Step::FetchOutcome => return self.fetch_outcome(it, state).await.map(Some),
            Step::TakeOutcome => {
                return match fields.error.filter(|_| state == TaskState::Failed) {
                    Some(error) => Err(Error::from_reply(error, &self.server().context.secrets)),
                    None => Ok(outcome.map(ToOwned::to_owned)),
                };
            }
            Step::Cancelled => {
                let said = self.quoted(fields.message.as_deref());
                return Err(Error::new(
                    ErrorKind::Task,
                    format!("the server has cancelled the call's task{said}"),
                ));
            }
            Step::Malformed => {
                let said = self.quoted(fields.message.as_deref());
                return Err(Error::malformed(format!(
                    "the call's task has ended with neither a result nor an error{said}"
                )));
            }
        };
        (it.unread, it.poll_at) = (None, now() + wait);
        Ok(None)
    }

    /// Passes each input request to the host once. An answer is kept until the server has taken it.
    async fn answer(
        &mut self,
        it: &mut Following,
        requests: Option<&RawValue>,
        scope: Option<&Arc<CallScope>>,
    ) -> Result<(), Error> {
        for (key, request) in input_requests(requests).map_err(Error::malformed)? {
            if let Some((_, refusal)) = it.refused.as_ref().filter(|(keys, _)| keys.contains(&key))
            {
                let message =
                    format!("the server has refused the answer for the call's task: {refusal}");
                return Err(Error::new(ErrorKind::Task, message));
            } else if it.asked.contains(&key) {
                continue;
            } else if it.asked.len() == MAX_INPUT_REQUESTS {
                return Err(Error::malformed(format!(
                    "the task has asked for input {MAX_INPUT_REQUESTS} times"
                )));
            }
            let answer = self.server().handlers.answer_input(request, scope);
            let answer = self.deadline.within(pin!(answer)).await;
            it.unsent_answers
                .insert(key.clone(), answer.ok_or_else(|| Error::timed_out(&self.deadline))??);
            it.asked.insert(key);
        }
        if !it.unsent_answers.is_empty() {
            match self.ask(it, Method::UPDATE_TASK).await {
                Ok(_) => it.unsent_answers.clear(),
                // Either the task has ended meanwhile or an answer is wrong, which the next poll tells.
                Err(error) if is_unknown_task(&error) => {
                    let keys = std::mem::take(&mut it.unsent_answers).into_keys().collect();
                    it.refused = error.rpc().map(|refusal| (keys, refusal.to_string()));
                }
                Err(error) => return Err(self.lost_track(error)),
            }
        }
        Ok(())
    }

    /// The error reply of a failed task is its outcome. That of a completed one is not.
    async fn fetch_outcome(&mut self, it: &mut Following, state: TaskState) -> Reply {
        loop {
            // The request that was kept open may have taken the result, which a server need not keep.
            while let Ok(event) = it.task.events.try_recv() {
                if let TaskEvent::Result(result) = event {
                    return Ok(result);
                }
            }
            match self.ask_once(it, Method::TASK_RESULT).await {
                Err(error) if error.rpc().is_some() && state == TaskState::Failed => {
                    return Err(error);
                }
                Err(error) => {
                    self.recover(it, error).await.map_err(|error| self.lost_track(error))?
                }
                result => return result,
            }
        }
    }

    async fn poll(&mut self, it: &mut Following) -> Reply {
        let status = self.ask(it, Method::GET_TASK).await;
        if status.as_ref().is_err_and(is_unknown_task) {
            it.task.on_drop = OnDrop::Nothing;
        }
        status.map_err(|error| self.lost_track(error))
    }

    /// Every request about a task is safe to repeat: a server ignores an answer that it already has.
    async fn ask(&mut self, it: &mut Following, method: Method) -> Reply {
        loop {
            match self.ask_once(it, method).await {
                Err(error) => self.recover(it, error).await?,
                reply => return reply,
            }
        }
    }

    async fn ask_once(&mut self, it: &Following, method: Method) -> Reply {
        let mut builder = RequestBuilder::new(method).about(&it.task.id);
        if method == Method::UPDATE_TASK {
            builder = builder.with("inputResponses", &it.unsent_answers);
        }
        let timeout = it.polling.request_timeout(self.server().settings().keepalive_timeout);
        self.run(&mut TaskRequest {
            request: Request::new(builder),
            form: it.task.form,
            timeout,
            may_switch: self.route.spans_sessions(),
        })
        .await
    }

    /// Sleeps until the next try, or gives the error back.
    async fn recover(&mut self, it: &mut Following, error: Error) -> Result<(), Error> {
        let miss = Miss::of(self.failed(&error, self.server().live_session().is_none()));
        self.sleep(it.polling.missed(miss).ok_or(error)?).await;
        Ok(())
    }

    /// The refusal of a poll is not the call's answer.
    fn lost_track(&self, error: Error) -> Error {
        let Some(refusal) = error.rpc() else { return error };
        let what = if is_unknown_task(&error) { "has forgotten" } else { "will not report on" };
        Error::new(ErrorKind::Task, format!("the server {what} the call's task: {refusal}"))
    }

    fn report(
        &self,
        it: &mut Following,
        params: Box<RawValue>,
        options: &CallOptions,
    ) -> Result<(), Error> {
        let progress = Progress(params);
        (it.progress, it.reported_at) = (it.progress.max(progress.progress()), Some(now()));
        options.report(progress).map_err(|panic| {
            Error::connection(self.server().context.panicked("reporting progress", &panic))
        })
    }

    fn state_of(&self, fields: &TaskFields<'_>) -> Result<TaskState, Error> {
        Ok(match fields.status.and_then(json::parse::<String>).as_deref() {
            Some("working") => TaskState::Working,
            Some("input_required") => TaskState::InputRequired,
            Some("completed") => TaskState::Completed,
            Some("failed") => TaskState::Failed,
            Some("cancelled") => TaskState::Cancelled,
            _ => {
                let status = self.quoted(fields.status.map(RawValue::get));
                return Err(Error::malformed(format!(
                    "the call's task has no known status{status}"
                )));
            }
        })
    }

    fn quoted(&self, text: Option<&str>) -> String {
        let shown = |text| self.server().context.secrets.excerpt(text, SHOWN_CHARACTERS);
        text.map(|text| format!(": {}", shown(text))).unwrap_or_default()
    }
}

fn is_unknown_task(error: &Error) -> bool {
    error.has_code(RpcError::INVALID_PARAMS)
}
