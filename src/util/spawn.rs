//! Starting a task whose first step must not be overtaken.

use std::{
    pin::pin,
    task::{Context, Waker},
};

use tokio::{
    runtime::Handle,
    task::{AbortHandle, coop::unconstrained},
};

/// Runs `work` here and now until it first waits, and the rest as a task. `None` if nothing is left.
///
/// So work that is started in some order takes its place in a queue in that order.
pub(crate) fn spawn_eagerly(
    runtime: &Handle,
    work: impl Future<Output = ()> + Send + 'static,
) -> Option<AbortHandle> {
    let (_runtime, mut work) = (runtime.enter(), Box::pin(work));
    // The task polls it again at once, and that gives it a real waker.
    let poll = pin!(unconstrained(&mut work)).poll(&mut Context::from_waker(Waker::noop()));
    poll.is_pending().then(|| runtime.spawn(work).abort_handle())
}
