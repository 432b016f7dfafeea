//! An attempt, and the waits between attempts.

use std::{pin::pin, sync::Arc, time::Duration};

use tokio::{task::JoinHandle, time::timeout};
use tracing::Instrument;

use super::{Endpoint, SHUTDOWN, Session};
use crate::{
    client::session::{ConnectAttempt, Connection},
    policy::{Failure, FailureKind, Phase},
    states::{
        Connected, Connecting, Degraded, Parked, Setback,
        checkpoint::{Seen, Version},
    },
    util::{
        clock::{now, sleep_until},
        unwind::CatchPanic,
    },
};

/// A slow server keeps its place among the limited launches for no longer than this.
const LONGEST_LAUNCH_SLOT: Duration = Duration::from_secs(1);
const REPLACED: &str = "a new attempt has begun";

/// An attempt that has been launched, as its `Connecting` holds it. Dropping it ends the attempt.
struct UnderWay {
    endpoint: Endpoint,
    version: Version,
    /// A task, so that its deadline and a shutdown hold while the host is not polling.
    task: JoinHandle<Result<Session, Failure>>,
    outcome: Option<Result<Session, Failure>>,
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        self.endpoint.ended(self.version, None);
        self.task.abort();
    }
}

impl Connecting {
    /// Makes the [attempt](Self::attempt), and [concludes](Self::conclude) it.
    ///
    /// Cancel safety: dropping the future drops the state, which ends what it has started and
    /// counts as a failed attempt. In a `select!`, use the two steps.
    ///
    /// # Errors
    ///
    /// The state that the failure leads to.
    pub async fn connect(mut self, endpoint: &Endpoint) -> Result<Connected<Session>, Setback> {
        self.attempt(endpoint).await;
        self.conclude()
    }

    /// Launches or dials the server, negotiates, and lists its tools, within `connect_timeout`.
    ///
    /// It first waits until the attempt is due by the endpoint's own count, and until the endpoint's
    /// last session has closed. Call [`conclude`](Self::conclude) when it resolves.
    ///
    /// Cancel safe: the attempt belongs to the state, and goes on until this is awaited again.
    pub async fn attempt(&mut self, endpoint: &Endpoint) {
        while !self.launched_attempt().is_some_and(|it| it.endpoint.is_same_as(endpoint)) {
            // One for another endpoint locks that one's checkpoint when it is dropped.
            *self.under_way = None;
            *self.under_way = endpoint.launch(self).map(|it| Box::new(it) as _);
            if self.under_way.is_none() {
                tokio::select! {
                    biased;
                    () = sleep_until(self.starts_at()) => {}
                    () = endpoint.stopped() => {}
                }
            }
        }
        if let Some(attempt) = self.launched_attempt().filter(|it| it.outcome.is_none()) {
            let gone = |_| Err(Failure::new(FailureKind::Shutdown, "the runtime has shut down"));
            attempt.outcome = Some((&mut attempt.task).await.unwrap_or_else(gone));
        }
    }

    /// Makes the transition that the [attempt](Self::attempt) has led to.
    ///
    /// # Errors
    ///
    /// The state that the failure leads to. An attempt that has not ended is given up.
    #[expect(clippy::result_large_err, reason = "both sides are states, of one size")]
    pub fn conclude(mut self) -> Result<Connected<Session>, Setback> {
        let unfinished = || Failure::new(FailureKind::Closed, "the attempt was given up");
        let Some(mut attempt) = self.under_way.take().and_then(|it| it.downcast::<UnderWay>().ok())
        else {
            return Err(self.failed(unfinished(), now(), &mut rand::rng()));
        };
        let UnderWay { endpoint, version, outcome, .. } = &mut *attempt;
        match outcome.take().unwrap_or_else(|| Err(unfinished())) {
            Ok(session) => {
                let health = session.handle.connection.gate.health.clone();
                let mut connected = self.established(session, now());
                connected.health = Some(health);
                let saved =
                    endpoint.parts.checkpoint.lock().save(*version, Seen::Connected(&connected));
                connected.session_mut().version = saved;
                Ok(connected)
            }
            Err(failure) => {
                let setback = self.failed(failure, now(), &mut *endpoint.server().jitter.lock());
                endpoint.set_back(*version, &setback);
                Err(setback)
            }
        }
    }

    /// Whether [`attempt`](Self::attempt) has resolved.
    pub(super) fn has_outcome(&self) -> bool {
        let attempt = self.under_way.as_ref().and_then(|it| it.downcast_ref::<UnderWay>());
        attempt.is_some_and(|it| it.outcome.is_some())
    }

    fn launched_attempt(&mut self) -> Option<&mut UnderWay> {
        self.under_way.as_mut()?.downcast_mut()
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
    /// Ends the attempt or the session before, and starts the attempt of `state` if it is due.
    fn launch(&self, state: &mut Connecting) -> Option<UnderWay> {
        let server = self.server();
        let version = {
            let mut checkpoint = self.parts.checkpoint.lock();
            let version = checkpoint.launch(state, now(), &mut *server.jitter.lock());
            // Under the lock, so that it cannot close the session of a later attempt.
            self.close_latest(REPLACED);
            version
        };
        server.changed.notify_waiters();
        let (has_connected, attended) = (state.phase() != Phase::FirstContact, state.is_attended());
        let attempt = self.clone().run_attempt(version?, has_connected, attended);
        let task = server.runtime.spawn(attempt.instrument(server.span.clone()));
        Some(UnderWay { endpoint: self.clone(), version: version?, task, outcome: None })
    }

    async fn run_attempt(
        self,
        version: Version,
        has_connected: bool,
        attended: bool,
    ) -> Result<Session, Failure> {
        let unwanted = || match &*self.parts.checkpoint.lock() {
            it if it.is_stopped() => Some(Failure::new(FailureKind::Shutdown, SHUTDOWN)),
            it if it.is_attempting(version) => None,
            _ => Some(Failure::new(FailureKind::Closed, REPLACED)),
        };
        let attempt = async {
            let _alone = self.parts.attempting.lock().await;
            // On another thread, a shutdown can have taken the lock and returned since we last checked.
            unwanted().map_or(Ok(()), Err)?;
            self.close_latest(REPLACED);
            self.parts.closing.closed().await;
            let outcome = CatchPanic(self.open_session(has_connected, attended)).await;
            outcome.unwrap_or_else(|it| Err(self.server().context.panicked("connecting", &it)))
        };
        let outcome = tokio::select! {
            biased;
            failure = self.server().until(unwanted) => Err(failure),
            outcome = attempt => outcome,
        };
        outcome.inspect_err(|failure| self.ended(version, Some(failure.clone())))
    }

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
        Ok(Session::new(inner, self.clone()))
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
    /// Resolves when it is time to [`retry`](Self::retry). Cancel safe.
    pub async fn due(&self) {
        sleep_until(self.retry_at()).await;
    }

    /// Sleeps out the backoff, and [retries](Self::retry).
    ///
    /// Cancel safety: dropping the future drops the state. In a `select!`, use [`due`](Self::due).
    pub async fn wait(self) -> Connecting {
        self.due().await;
        self.retry(now())
    }
}

impl Parked {
    /// Resolves when it is time for the rare [`probe`](Self::probe) of a parked server. Cancel safe.
    pub async fn due(&self) {
        sleep_until(self.probe_at()).await;
    }

    /// Sleeps until the rare probe is due, and [probes](Self::probe).
    ///
    /// Cancel safety: dropping the future drops the state. In a `select!`, use [`due`](Self::due).
    pub async fn wait(self) -> Connecting {
        self.due().await;
        self.probe(now())
    }
}

impl Setback {
    /// Sleeps until the next attempt is due, in either state.
    ///
    /// Cancel safety: dropping the future drops the state. In a `select!`, use
    /// [`AnyState::due`](crate::AnyState::due).
    pub async fn wait(self) -> Connecting {
        match self {
            Self::Degraded(degraded) => degraded.wait().await,
            Self::Parked(parked) => parked.wait().await,
        }
    }
}
