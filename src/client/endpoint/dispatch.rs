//! The one path of every call: admission, sending, and sending again where that is safe.

use std::{pin::pin, time::Duration};

use tokio::time::timeout;
use tracing::Span;

use super::{Route, admission::admit, span, stopping};
use crate::{
    client::{
        error::{Delivery, Error, ErrorKind},
        session::{Operation, ServerContext, needs_tasks_extension},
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
    pub(super) span: Span,
}

impl<'a, R: Route + ?Sized> Dispatch<'a, R> {
    pub(super) fn server(&self) -> &'a ServerContext {
        self.route.server()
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
        let longest_wait =
            if self.server().relay.is_some() { MAX_RELAY_WAIT } else { Duration::MAX };
        FailedSending {
            cause,
            may_have_run: error.delivery() != Delivery::NotRun,
            session_ended,
            is_repeatable: false,
            spans_sessions: self.route.spans_sessions(),
            time_left: self.deadline.left().min(longest_wait),
        }
    }

    pub(super) async fn sleep(&mut self, wait: Duration) {
        self.deadline.within(pin!(timeout(wait, stopping(self.route)))).await;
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
