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
        delivery::{FailedSending, Retries},
    },
    util::clock::Deadline,
};

/// One call of the host, with its deadline.
pub(crate) struct Dispatch<'a, R> {
    pub(super) route: &'a R,
    pub(super) deadline: Deadline,
    pub(super) caller: Caller,
    span: Span,
}

impl<'a, R: Route> Dispatch<'a, R> {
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
        let (mut retries, mut returns, mut has_switched) =
            (Retries::default(), self.caller == Caller::Task, false);
        loop {
            let admitted = admit(self.route, self.caller, returns, &mut self.deadline).await;
            let admitted = admitted.map_err(|error| error.may_have_run(retries.may_have_run()))?;
            span::record_session(&self.span, &admitted.session);
            let error = match operation.run(&admitted.session, &mut self.deadline).await {
                Ok(output) => return Ok(output),
                Err(error) => error,
            };
            returns = true;
            // The tool has not run. A server that knows the extension will not die of `server/discover`.
            if needs_tasks_extension(&error)
                && operation.takes_tasks()
                && !std::mem::replace(&mut has_switched, true)
                && admitted.session.prefer_stateless(R::RETRIES)
                && R::RETRIES
            {
                continue;
            }
            let failure =
                error.failure().filter(|_| R::RETRIES && error.kind() == ErrorKind::Connection);
            let wait = failure.and_then(|failure| {
                retries.after(FailedSending {
                    failure,
                    may_have_run: error.delivery() != Delivery::NotRun,
                    session_ended: admitted.session.has_ended(),
                    is_repeatable: operation.is_repeatable(),
                    time_left: self.deadline.left(),
                })
            });
            match wait {
                Some(Duration::ZERO) => {}
                // The call keeps its slot while it is throttled, so that sleepers are bounded too.
                Some(wait) => Box::pin(self.sleep(wait)).await,
                None => {
                    return Err(self.explain_shutdown(error).may_have_run(retries.may_have_run()));
                }
            }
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
