//! The one task of a running server: it pumps the three streams, and then stops the process.

use std::future::pending;

use tokio::{
    process::{ChildStdin, ChildStdout},
    time::timeout,
};

use super::{container::Containers, exit_reason, process_tree::ProcessTree, stderr::Stderr};
use crate::{
    policy::{Failure, FailureKind},
    transports::{
        Inbox,
        lines::{LINGER, Reader, Writer, poll_chunk},
    },
};

pub(super) struct RunningProcess {
    pub tree: ProcessTree,
    pub containers: Containers,
    pub stdin: Writer<ChildStdin>,
    pub stdout: Reader<ChildStdout>,
    pub stderr: Stderr,
    pub inbox: Inbox,
}

impl RunningProcess {
    // `diagnose` and `stop` are boxed, so that an idle server's task holds no memory for them.
    pub async fn supervise(mut self: Box<Self>) {
        // After a panic in a host's hook too, the tree must end before the next one starts.
        self.inbox.clone().lost_on_panic(self.serve()).await;
        Box::pin(self.stop()).await;
    }

    async fn serve(&mut self) {
        if let Some(symptom) = self.pump_streams().await {
            let failure = Box::pin(self.diagnose(symptom)).await;
            self.inbox.lost(failure);
        }
    }

    /// Returns the first sign of a loss, or `None` if the channel was closed.
    async fn pump_streams(&mut self) -> Option<Failure> {
        tokio::select! {
            // Check for an exit first: a grandchild may hold stdin open, and would swallow a call.
            biased;
            _ = self.tree.exited() => Some(Failure::new(FailureKind::Exited, "the server exited")),
            written = self.stdin.run() => written.err(),
            failure = self.stdout.run() => Some(failure),
            never = then_pending(self.stderr.drain()) => never,
        }
    }

    /// Waits a moment for the last replies, the exit status and the rest of stderr.
    async fn diagnose(&mut self, symptom: Failure) -> Failure {
        if symptom.kind() == FailureKind::MessageTooLarge {
            return symptom;
        }
        let mut status = None;
        let exit = async { status = self.tree.exited().await.ok() };
        let _ =
            timeout(LINGER, async { tokio::join!(self.stdout.run(), exit, self.stderr.drain()) })
                .await;
        let failure = status.map_or(symptom, exit_reason::from_status);
        self.stderr.last_output.lock().explain(failure)
    }

    /// Keeps reading meanwhile: a server that is saving its work must not block on a full pipe.
    async fn stop(self: Box<Self>) {
        let Self { tree, containers, stdin, stdout, mut stderr, inbox } = *self;
        let stdout = stdout.into_inner();
        drop((stdin, inbox));
        tokio::select! {
            biased;
            () = tree.stop() => {}
            never = then_pending(discard(stdout)) => never,
            never = then_pending(stderr.drain()) => never,
        }
        tokio::join!(stderr.finish(), containers.end());
    }
}

async fn discard(mut stdout: ChildStdout) {
    while let Ok(Some(())) = std::future::poll_fn(|cx| poll_chunk(&mut stdout, cx, |_| ())).await {
        tokio::task::yield_now().await;
    }
}

/// Runs `work` and never resolves, for a stream whose end must not end a `select!`.
async fn then_pending<T>(work: impl Future<Output = ()>) -> T {
    work.await;
    pending().await
}
