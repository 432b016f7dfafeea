//! Each kind of call from start to end: its span, its approval, its sending, and its task.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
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
        },
    },
    protocol::{LazyRaw, List, Tool, ToolResult},
};

/// What the parts of one call share. A task's handle keeps it from one wait to the next.
pub(crate) struct Call {
    pub guard: ScopeGuard,
    span: Span,
}

/// A tool call after the server's first reply.
pub(crate) enum Begun {
    Finished(LazyRaw),
    Task(Box<Following>),
}

impl Call {
    pub fn new(
        route: &impl Route,
        method: &str,
        subject: Option<&str>,
        options: &CallOptions,
    ) -> Self {
        let server = route.endpoint().server();
        let on_notice = options.relay().and_then(|relay| relay.on_notice.as_ref());
        Self {
            guard: ScopeGuard::new(server.handlers.has_any(), options.context.as_ref(), on_notice),
            span: span::open(server, method, subject),
        }
    }

    pub fn of(route: &impl Route, request: &mut Request) -> Self {
        let call =
            Self::new(route, request.builder.method(), request.builder.subject(), &request.options);
        request.scope = call.guard.scope().cloned();
        call
    }

    /// Starts the timeout.
    pub fn dispatch<'a, R: Route>(&self, route: &'a R, options: &CallOptions) -> Dispatch<'a, R> {
        Dispatch::new(route, options, self.guard.scope(), self.span.clone())
    }

    /// Polls `work` in the call's span, and in the server's runtime if the host's executor is not tokio.
    pub fn drive<F: Future>(
        &self,
        route: &impl Route,
        mut work: Pin<&mut F>,
    ) -> impl Future<Output = F::Output> {
        let runtime = &route.endpoint().server().runtime;
        poll_fn(move |cx| {
            let _runtime = Handle::try_current().is_err().then(|| runtime.enter());
            self.span.in_scope(|| work.as_mut().poll(cx))
        })
    }

    pub fn end<T>(&mut self, outcome: Result<T, Error>) -> Result<T, Error> {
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

impl<R: Route> Dispatch<'_, R> {
    pub(crate) async fn begin_tool_call(&mut self, request: &mut Request) -> Result<Begun, Error> {
        if self.needs_approval(request.builder.method()) {
            Box::pin(self.approve(request)).await?;
        }
        Ok(match self.run(&mut StartTool(request)).await? {
            Started::Finished(result) => Begun::Finished(result),
            Started::Task(task, status) => {
                Begun::Task(Box::new(Following::new(*task, Some(status), self.deadline.timeout())))
            }
        })
    }
}

pub(crate) async fn call_tool(
    route: &impl Route,
    mut request: Request,
) -> Result<ToolResult, Error> {
    let mut call = Call::of(route, &mut request);
    let mut dispatch = call.dispatch(route, &request.options);
    let outcome = call
        .drive(
            route,
            pin!(async {
                match dispatch.begin_tool_call(&mut request).await? {
                    Begun::Finished(result) => Ok(result),
                    Begun::Task(mut task) => Box::pin(dispatch.follow(
                        &mut task,
                        &request.options,
                        request.scope.as_ref(),
                    ))
                    .await
                    .map(LazyRaw::from),
                }
            }),
        )
        .await;
    call.end_tool_call(outcome)
}

pub(crate) async fn request(
    route: &impl Route,
    mut request: Request,
) -> Result<Box<RawValue>, Error> {
    let mut call = Call::of(route, &mut request);
    let mut dispatch = call.dispatch(route, &request.options);
    let outcome = call
        .drive(
            route,
            pin!(async {
                if dispatch.needs_approval(request.builder.method()) {
                    Box::pin(dispatch.approve(&mut request)).await?;
                }
                dispatch.run(&mut request).await
            }),
        )
        .await;
    call.end(outcome).map(LazyRaw::into_raw)
}

pub(crate) async fn notify(route: &impl Route, notification: Notification) -> Result<(), Error> {
    let call = Call::new(route, &notification.method, None, &CallOptions::new());
    // Some servers run a request that has no id.
    if call.dispatch(route, &CallOptions::new()).needs_approval(&notification.method) {
        return Err(Error::new(
            ErrorKind::Denied,
            "a tool call cannot be approved as a notification",
        ));
    }
    operation(route, call, notification).await
}

pub(crate) async fn set(route: &impl Route, setting: Setting) -> Result<(), Error> {
    let call = Call::new(route, setting.request().method(), setting.uri(), &CallOptions::new());
    operation(route, call, setting).await
}

pub(crate) async fn operation<O: Operation>(
    route: &impl Route,
    mut call: Call,
    mut operation: O,
) -> Result<O::Output, Error> {
    let mut dispatch = call.dispatch(route, &CallOptions::new());
    let outcome = call.drive(route, pin!(dispatch.run(&mut operation))).await;
    call.end(outcome)
}

pub(crate) async fn list<T>(
    route: &impl Route,
    list: List,
    wrap: fn(Box<RawValue>) -> T,
) -> Result<Vec<T>, Error> {
    Ok(read_list(route, list).await?.pages.items.into_iter().map(wrap).collect())
}

pub(crate) async fn list_tools(route: &impl Route) -> Result<Arc<[Tool]>, Error> {
    let Listed { session, tool_changes, pages } = read_list(route, List::TOOLS).await?;
    session.publish_tools(pages, tool_changes);
    Ok(session.tools())
}

async fn read_list(route: &impl Route, list: List) -> Result<Listed, Error> {
    let mut call = Call::new(route, list.method.name, None, &CallOptions::new());
    let (mut dispatch, mut listing) =
        (call.dispatch(route, &CallOptions::new()), Listing::new(list));
    let outcome = call
        .drive(
            route,
            pin!(async {
                loop {
                    if let Some(whole) = dispatch.run(&mut listing).await? {
                        return Ok(whole);
                    }
                }
            }),
        )
        .await;
    call.end(outcome)
}
