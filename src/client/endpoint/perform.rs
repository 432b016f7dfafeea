//! Each kind of call from start to end: its span, its approval, its sending, and its task.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
    time::Instant,
};

use serde_json::value::RawValue;
use tokio::runtime::Handle;
use tracing::Span;

use super::{Dispatch, Following, Route, span};
use crate::{
    client::{
        error::{Delivery, Error, ErrorKind},
        handlers::ScopeGuard,
        session::{
            CallOptions, Listed, Listing, Notification, Operation, Request, Setting, StartTool,
            Started,
            relay::{Passing, Relay, Relayed},
        },
        snapshot::{CallCounts, Outcome},
    },
    policy::admission::Caller,
    protocol::{LazyRaw, List, Method, Tool, ToolResult},
    util::{clock::now, lock::Lock},
};

/// What the parts of one call share. A task's handle keeps it from one wait to the next.
pub(crate) struct Call {
    pub guard: ScopeGuard,
    span: Span,
    /// For a tool call: where to count it, and its outcome so far.
    counted: Option<(Arc<Lock<CallCounts>>, Outcome)>,
}

impl Drop for Call {
    fn drop(&mut self) {
        self.counted.take().inspect(|(counts, outcome)| counts.lock().add(*outcome));
    }
}

/// A tool call after the server's first reply.
pub(crate) enum Begun {
    Finished(LazyRaw),
    Task(Box<Following>),
}

impl Call {
    pub fn new(
        route: &(impl Route + ?Sized),
        method: &str,
        subject: Option<&str>,
        options: &CallOptions,
    ) -> Self {
        let server = route.server();
        let on_notice = options.relay().and_then(|relay| relay.on_notice.as_ref());
        Self {
            guard: ScopeGuard::new(
                server.handlers.has_any() || server.relay.is_some(),
                options.context.as_ref(),
                on_notice,
            ),
            span: span::open(server, method, subject),
            counted: (method == Method::CALL_TOOL.name)
                .then(|| (server.calls.clone(), Outcome::Dropped)),
        }
    }

    pub fn of(route: &(impl Route + ?Sized), request: &mut Request) -> Self {
        let call =
            Self::new(route, request.builder.method(), request.builder.subject(), &request.options);
        request.scope = call.guard.scope().cloned();
        call
    }

    /// Starts the timeout.
    pub fn dispatch<'a, R: Route + ?Sized>(
        &self,
        route: &'a R,
        options: &CallOptions,
    ) -> Dispatch<'a, R> {
        let (server, own_clock) = (route.server(), self.guard.scope().map(|scope| &scope.clock));
        let timeout = options.timeout_or(server.settings().timeout);
        let deadline = server.context.clock.call_deadline(timeout).with_own_clock(own_clock);
        Dispatch { route, deadline, caller: Caller::Call, span: self.span.clone() }
    }

    /// Polls `work` in the call's span, and in the server's runtime if the host's executor is not tokio.
    pub fn drive<F: Future>(
        &self,
        route: &(impl Route + ?Sized),
        mut work: Pin<&mut F>,
    ) -> impl Future<Output = F::Output> {
        let runtime = &route.server().runtime;
        poll_fn(move |cx| {
            let _runtime = Handle::try_current().is_err().then(|| runtime.enter());
            self.span.in_scope(|| work.as_mut().poll(cx))
        })
    }

    pub fn end<T>(&mut self, outcome: Result<T, Error>) -> Result<T, Error> {
        if let Some((_, counted)) = &mut self.counted {
            *counted =
                outcome.as_ref().err().map_or(Outcome::Result, |it| Outcome::Failed(it.delivery()));
        }
        if let Err(error) = &outcome {
            span::record_error(&self.span, error);
        }
        if outcome.as_ref().err().is_none_or(|error| error.delivery() == Delivery::Answered) {
            self.guard.finish();
        }
        outcome
    }

    pub fn end_tool_call(&mut self, outcome: Result<LazyRaw, Error>) -> Result<ToolResult, Error> {
        let empty = || Error::malformed("the server's reply has neither a result nor an error");
        let result = self.end(outcome.and_then(|it| {
            if it.read(|json| json == "null") { Err(empty()) } else { Ok(ToolResult::new(it)) }
        }))?;
        if !self.span.is_disabled() && result.is_error() {
            self.span.record("error.type", "tool_error");
        }
        Ok(result)
    }
}

impl<R: Route + ?Sized> Dispatch<'_, R> {
    /// The filter comes first, so that a hidden tool neither wakes the server nor asks a person.
    async fn permit(&mut self, request: &mut Request) -> Result<(), Error> {
        self.server().check_filter(request)?;
        if !request.is_past_approval && self.needs_approval(request.builder.method()) {
            Box::pin(self.approve(request)).await?;
        }
        request.is_past_approval = true;
        Ok(())
    }

    pub(crate) async fn begin_tool_call(&mut self, request: &mut Request) -> Result<Begun, Error> {
        self.permit(request).await?;
        Ok(match self.run(&mut StartTool(request)).await? {
            Started::Finished(result) => Begun::Finished(result),
            Started::Task(task, status) => {
                let mut following = Following::new(*task, Some(status), self.deadline.timeout());
                following.progress = request.progress;
                Begun::Task(Box::new(following))
            }
        })
    }
}

pub(crate) async fn call_tool(
    route: &(impl Route + ?Sized),
    request: &mut Request,
) -> Result<ToolResult, Error> {
    let mut call = Call::of(route, request);
    let mut dispatch = call.dispatch(route, &request.options);
    let work = pin!(async {
        match dispatch.begin_tool_call(request).await? {
            Begun::Finished(result) => Ok(result),
            Begun::Task(mut task) => {
                let follow = dispatch.follow(&mut task, &request.options, request.scope.as_ref());
                Box::pin(follow).await.map(LazyRaw::from)
            }
        }
    });
    let outcome = call.drive(route, work).await;
    call.end_tool_call(outcome)
}

pub(crate) async fn request(
    route: &(impl Route + ?Sized),
    mut request: Request,
) -> Result<Box<RawValue>, Error> {
    let mut call = Call::of(route, &mut request);
    let mut dispatch = call.dispatch(route, &request.options);
    let is_list_of_tools = request.builder.is(Method::LIST_TOOLS);
    let work = pin!(async {
        dispatch.permit(&mut request).await?;
        dispatch.run(&mut request).await
    });
    let outcome = call.drive(route, work).await;
    let result = call.end(outcome)?.into_raw();
    Ok(if is_list_of_tools { route.server().filter.lock().apply_to_page(result) } else { result })
}

/// Sends a relayed request in its turn, and not before the server can be woken.
#[cfg_attr(not(feature = "gateway"), allow(dead_code))]
pub(crate) async fn pass(
    route: &(impl Route + ?Sized),
    relay: &Relay,
    request: &Arc<Relayed>,
    options: &CallOptions,
    wakeable_at: Option<Instant>,
) -> Result<bool, Error> {
    let (method, subject) = (request.message.method(), request.message.subject());
    // A hidden tool wakes no server.
    let is_hidden = |tool: &str| !route.server().filter.lock().allows(tool);
    if method == Method::CALL_TOOL.name && subject.as_deref().is_some_and(is_hidden) {
        return Ok(false);
    }
    let mut call = Call::new(route, method, subject.as_deref(), options);
    let (mut dispatch, scope) = (call.dispatch(route, options), call.guard.scope().cloned());
    let sending = async {
        // A restart holds calls back until the host's tasks have ended, so these must pass them.
        if method.starts_with("tasks/") && wakeable_at.is_none() {
            dispatch.caller = Caller::Task;
            return dispatch
                .run(&mut Passing { request, scope, turn: relay.turn.try_lock().ok() })
                .await;
        }
        let turn = dispatch.deadline.within(pin!(relay.turn.lock())).await;
        let turn =
            Some(turn.ok_or_else(|| super::admission::timeout_error(route, &dispatch.deadline))?);
        if let Some(at) = wakeable_at {
            Box::pin(dispatch.sleep(at.saturating_duration_since(now()))).await;
        }
        dispatch.run(&mut Passing { request, scope, turn }).await
    };
    let outcome = call.drive(route, pin!(sending)).await;
    call.counted.take_if(|_| matches!(outcome, Ok(false)));
    call.end(outcome)
}

pub(crate) async fn notify(
    route: &(impl Route + ?Sized),
    notification: Notification,
) -> Result<(), Error> {
    let call = Call::new(route, &notification.method, None, &CallOptions::new());
    // Some servers run a request that has no id.
    if route.server().checks_tool_calls() && notification.method == Method::CALL_TOOL.name {
        let message = "a tool call cannot be approved or filtered as a notification";
        return Err(Error::new(ErrorKind::Denied, message));
    }
    operation(route, call, notification).await
}

pub(crate) async fn set(route: &(impl Route + ?Sized), setting: Setting) -> Result<(), Error> {
    let call = Call::new(route, setting.request().method(), setting.uri(), &CallOptions::new());
    operation(route, call, setting).await
}

pub(crate) async fn operation<O: Operation>(
    route: &(impl Route + ?Sized),
    mut call: Call,
    mut operation: O,
) -> Result<O::Output, Error> {
    let mut dispatch = call.dispatch(route, &CallOptions::new());
    let outcome = call.drive(route, pin!(dispatch.run(&mut operation))).await;
    call.end(outcome)
}

pub(crate) async fn list<T>(
    route: &(impl Route + ?Sized),
    list: List,
    wrap: fn(Box<RawValue>) -> T,
) -> Result<Vec<T>, Error> {
    Ok(read_list(route, list).await?.pages.items.into_iter().map(wrap).collect())
}

pub(crate) async fn list_tools(route: &(impl Route + ?Sized)) -> Result<Arc<[Tool]>, Error> {
    let Listed { session, tool_changes, pages } = read_list(route, List::TOOLS).await?;
    session.publish_tools(pages, tool_changes);
    Ok(session.visible_tools())
}

async fn read_list(route: &(impl Route + ?Sized), list: List) -> Result<Listed, Error> {
    let mut call = Call::new(route, list.method.name, None, &CallOptions::new());
    let mut dispatch = call.dispatch(route, &CallOptions::new());
    let work = pin!(async {
        let mut listing = Listing::new(list);
        loop {
            if let Some(whole) = dispatch.run(&mut listing).await? {
                return Ok(whole);
            }
        }
    });
    let outcome = call.drive(route, work).await;
    call.end(outcome)
}
