//! An attempt, and the waits between attempts.

use std::{pin::pin, sync::Arc, time::Duration};

use tokio::time::timeout;
use tracing::Instrument;

use super::{Endpoint, Session};
use crate::{
    client::session::{ConnectAttempt, Connection},
    policy::{Failure, Phase},
    states::{Connected, Connecting, Degraded, Parked, Setback},
    util::{
        clock::{now, sleep_until},
        unwind::CatchPanic,
    },
};

/// A slow server keeps its place among the limited launches for no longer than this.
const LONGEST_LAUNCH_SLOT: Duration = Duration::from_secs(1);

impl Connecting {
    /// Launches or dials the server, negotiates, and lists its tools, within `connect_timeout`.
    ///
    /// It first waits until the endpoint's last session has closed. Dropping the future ends what
    /// it has started.
    ///
    /// # Errors
    ///
    /// The state that the failure leads to.
    pub async fn connect(self, endpoint: &Endpoint) -> Result<Connected<Session>, Setback> {
        let outcome = self.attempt(endpoint).await;
        self.conclude(outcome, endpoint)
    }

    /// The I/O of [`connect`](Self::connect). The state stays free to take a request to reconnect.
    pub(crate) fn attempt<'a>(
        &self,
        endpoint: &'a Endpoint,
    ) -> impl Future<Output = Result<Session, Failure>> + use<'a> {
        let (starts_at, attended) = (self.starts_at(), self.is_attended());
        let has_connected = self.phase() != Phase::FirstContact;
        let attempt = async move {
            let _alone = endpoint.parts.attempting.lock().await;
            endpoint.close_latest("a new attempt has begun");
            endpoint.parts.closing.closed().await;
            sleep_until(starts_at).await;
            let outcome = CatchPanic(endpoint.open_session(has_connected, attended)).await;
            outcome.unwrap_or_else(|panic| {
                Err(endpoint.server().context.panicked("connecting", &panic))
            })
        };
        attempt.instrument(endpoint.server().span.clone())
    }

    #[expect(clippy::result_large_err, reason = "both sides are states, of one size")]
    pub(crate) fn conclude(
        self,
        outcome: Result<Session, Failure>,
        endpoint: &Endpoint,
    ) -> Result<Connected<Session>, Setback> {
        match outcome {
            Ok(session) => {
                let proof = session.inner.gate.proof.clone();
                Ok(self.established_with(session, proof, now()))
            }
            Err(failure) => Err(self.failed(failure, now(), &mut *endpoint.server().jitter.lock())),
        }
    }
}

/// The sessions that an attempt has started and not handed on. They are closed however it ends.
struct Started<'a>(&'a Endpoint, Vec<Arc<Connection>>);

impl Drop for Started<'_> {
    fn drop(&mut self) {
        self.1.iter().for_each(|session| self.0.close(session, "the attempt was given up"));
    }
}

impl Endpoint {
    async fn open_session(&self, has_connected: bool, attended: bool) -> Result<Session, Failure> {
        let mut started = Started(self, Vec::new());
        let attempt = ConnectAttempt {
            server: &self.parts.server,
            has_connected,
            attended,
            started: &mut started.1,
        };
        let inner = self.limit_launch(attempt.through(&*self.parts.connector)).await?;
        started.1.pop();
        *self.server().latest.lock() = Arc::downgrade(&inner);
        inner.send_task_cancels();
        Ok(Session { inner, endpoint: self.clone() })
    }

    async fn limit_launch<T>(&self, attempt: impl Future<Output = T>) -> T {
        let mut attempt = pin!(attempt);
        if let Some(launch_limiter) = &self.parts.launch_limiter {
            let _slot = launch_limiter().await;
            if let Ok(outcome) = timeout(LONGEST_LAUNCH_SLOT, &mut attempt).await {
                return outcome;
            }
        }
        attempt.await
    }
}

impl Degraded {
    /// Sleeps out the backoff, and [retries](Self::retry).
    pub async fn wait(self) -> Connecting {
        sleep_until(self.retry_at()).await;
        self.retry(now())
    }
}

impl Parked {
    /// Sleeps until the rare [probe](Self::probe) of a parked server is due.
    pub async fn wait(self) -> Connecting {
        sleep_until(self.probe_at()).await;
        self.probe(now())
    }
}

impl Setback {
    /// Sleeps until the next attempt is due, in either state.
    pub async fn wait(self) -> Connecting {
        match self {
            Self::Degraded(degraded) => degraded.wait().await,
            Self::Parked(parked) => parked.wait().await,
        }
    }
}
