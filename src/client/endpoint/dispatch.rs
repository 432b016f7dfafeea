//! The one path of every call: admission, sending, and sending again where that is safe.

use std::{pin::pin, sync::Arc, time::Duration};

use tokio::time::timeout;
use tracing::Span;

use super::{Route, admission::admit, span};
use crate::{
    client::{
        error::{Delivery, Error, ErrorKind},
        handlers::CallScope,
        session::{CallOptions, Operation, ServerContext, needs_tasks_extension},
    },
    policy::{
        admission::Caller,
        delivery::{Cause, FailedSending, Retries},
    },
    protocol::RpcError,
    util::clock::Deadline,
};

/// For a `Retry-After`. A gateway's call has no timeout, and its host cannot see why it waits.
const MAX_RELAY_WAIT: Duration = Duration::from_secs(10);

/// One call of the host, with its deadline.
pub(crate) struct Dispatch<'a, R: ?Sized> {
    pub(super) route: &'a R,
    pub(super) deadline: Deadline,
    pub(super) caller: Caller,
    span: Span,
}

impl<'a, R: Route + ?Sized> Dispatch<'a, R> {
    pub(super) fn new(
        route: &'a R,
        options: &CallOptions,
        scope: Option<&Arc<CallScope>>,
        span: Span,
    ) -> Self {
        let server = route.endpoint().server();
        let deadline =
            server.context.clock.call_deadline(options.timeout_or(server.settings().timeout));
        let deadline = deadline.with_own_clock(scope.map(|scope| &scope.clock));
        Self { route, deadline, caller: Caller::Call, span }
    }

    pub(super) fn server(&self) -> &'a ServerContext {
        self.route.endpoint().server()
    }

    pub(super) async fn run<O: Operation>(
        &mut self,
        operation: &mut O,
    ) -> Result<O::Output, Error> {
        let (mut retries, mut returns) = (Retries::default(), self.caller == Caller::Task);
        loop {
            let admitted = admit(self.route, self.caller, returns, &mut self.deadline).await;
            let admitted = admitted.map_err(|error| error.may_have_run(retries.may_have_run()))?;
            span::record_session(&self.span, &admitted.session);
            let error = match operation.run(&admitted.session, &mut self.deadline).await {
                Ok(output) => return Ok(output),
                Err(error) => error,
            };
            returns = true;
            // A server that knows the extension will not die of `server/discover`.
            let needs_revision = needs_tasks_extension(&error)
                && operation.takes_tasks()
                && admitted.session.prefer_stateless(self.route.spans_sessions());
            let sending = self.failed(&error, admitted.session.has_ended());
            match retries.after(FailedSending {
                cause: if needs_revision { Cause::NeedsRevision } else { sending.cause },
                is_repeatable: operation.is_repeatable(),
                ..sending
            }) {
                Some(Duration::ZERO) => {}
                // The call keeps its slot while it is throttled, so that sleepers are bounded too.
                Some(wait) => Box::pin(self.sleep(wait)).await,
                None => {
                    return Err(self.explain_shutdown(error).may_have_run(retries.may_have_run()));
                }
            }
        }
    }

    /// Describes a failed sending to the rules that decide what follows.
    pub(super) fn failed<'e>(
        &mut self,
        error: &'e Error,
        session_ended: bool,
    ) -> FailedSending<'e> {
        let cause = match (error.kind(), error.failure(), error.rpc().map(RpcError::code)) {
            (ErrorKind::Connection, Some(failure), _) => Cause::Connection(failure),
            (ErrorKind::Parked, Some(failure), _) => Cause::Parked(failure),
            (ErrorKind::Timeout, ..) => Cause::TimedOut,
            (.., Some(RpcError::INVALID_PARAMS)) => Cause::InvalidParams,
            (.., Some(_)) => Cause::Refused,
            _ => Cause::Other,
        };
        FailedSending {
            cause,
            may_have_run: error.delivery() != Delivery::NotRun,
            session_ended,
            is_repeatable: false,
            spans_sessions: self.route.spans_sessions(),
            time_left: self.deadline.left().min(if self.server().relay.is_some() {
                MAX_RELAY_WAIT
            } else {
                Duration::MAX
            }),
        }
    }

    pub(super) async fn sleep(&mut self, wait: Duration) {
        let route = self.route;
        let stopping = route.endpoint().server().until(|| route.is_stopping().then_some(()));
        self.deadline.within(pin!(timeout(wait, stopping))).await;
    }

    /// A call that shutdown has cut short says so, whatever the transport made of it.
    fn explain_shutdown(&self, error: Error) -> Error {
        if error.kind() == ErrorKind::Connection && self.route.is_stopping() {
            Error::stopped().may_have_run(error.delivery() == Delivery::Unknown)
        } else {
            error
        }
    }
}
