//! The session's handle on the task that owns a stream.

use std::{future::poll_fn, sync::Arc, task::Poll};

use tokio::{
    sync::Mutex,
    task::{AbortHandle, JoinHandle},
};
use tracing::Instrument;

use super::Queue;
use crate::{
    policy::Failure,
    settings::Identity,
    transports::{BoxFuture, Channel, Outgoing, TransportKind},
};

type Explain = Box<dyn Fn(Failure) -> Failure + Send + Sync>;

pub(crate) struct LineChannel {
    kind: TransportKind,
    identity: Option<Identity>,
    pub pid: Option<u32>,
    queue: Arc<Queue>,
    task: Mutex<Option<JoinHandle<()>>>,
    abort: AbortHandle,
    explain: Explain,
}

impl LineChannel {
    /// Starts `task`, which must empty `queue`, and end soon after that is closed.
    pub fn spawn(
        kind: TransportKind,
        identity: Option<Identity>,
        queue: Arc<Queue>,
        explain: impl Fn(Failure) -> Failure + Send + Sync + 'static,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> Self {
        let task = tokio::spawn(task.in_current_span());
        let (abort, explain) = (task.abort_handle(), Box::new(explain));
        Self { kind, identity, pid: None, queue, abort, explain, task: Mutex::new(Some(task)) }
    }
}

impl Channel for LineChannel {
    fn kind(&self) -> TransportKind {
        self.kind
    }

    fn identity(&self) -> Option<Identity> {
        self.identity
    }

    fn pid(&self) -> Option<u32> {
        self.pid
    }

    fn send(&self, message: Outgoing) -> BoxFuture<'_, Result<(), Failure>> {
        match self.queue.try_push(message.into()) {
            // Unlike an `async` block, this has no size, and is boxed without an allocation.
            Ok(()) => Box::pin(poll_fn(|_| Poll::Ready(Ok(())))),
            Err(line) => Box::pin(self.queue.push(line)),
        }
    }

    fn explain(&self, failure: Failure) -> Failure {
        (self.explain)(failure)
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.queue.close();
            let mut task = self.task.lock().await;
            if let Some(running) = &mut *task {
                let _ = running.await;
            }
            *task = None;
        })
    }
}

impl Drop for LineChannel {
    fn drop(&mut self) {
        self.abort.abort();
    }
}
