//! Sends the probes that [`Liveness`](crate::policy::liveness::Liveness) asks for, and reports back.

use std::time::Duration;

use tokio::time::sleep;

use super::{Connection, exchange::failure_of, pending::Role};
use crate::{
    client::error::Delivery,
    policy::{
        Failure, FailureKind,
        delivery::is_throttle,
        liveness::{AfterProbe, CallEnd, Liveness, Probe, ProbeEnd},
    },
    protocol::{List, Method, RequestBuilder},
    states::{
        Connected,
        supervision::{Awaited, Review},
    },
    util::clock::now,
};

/// Keeps a list that fails at once from being sent in a busy loop.
const PAUSE_BETWEEN_LISTS: Duration = Duration::from_secs(1);

impl Connection {
    /// Does what is due in `state`, which holds this session.
    pub fn review<S>(&self, state: &Connected<S>) -> Review {
        let host = !self.serving.lock().is_empty() || self.server.context.clock.stands_still();
        let awaited =
            || Awaited { open_tasks: self.server.tasks.count(Some(self.task_form())), host };
        let review = self.gate.review(state, awaited);
        self.start_probe(review.probe);
        review
    }

    /// A suspicion starts a probe whether or not anyone supervises, since new calls wait for it.
    pub(super) fn call_ended(&self, end: CallEnd) {
        let (is_suspect, is_lost) = self.gate.call_ended(end);
        if is_lost {
            self.lose();
        } else if is_suspect {
            self.close_idle_connections();
            self.start_probe(self.gate.report(|liveness| liveness.start_probe(false)));
        }
    }

    pub(super) fn heard(&self) {
        self.gate.report(|liveness| liveness.heard(now()));
    }

    fn start_probe(&self, probe: Option<Probe>) {
        if let Some(probe) = probe {
            self.spawn(|session| async move { session.probe(probe).await });
        }
    }

    async fn probe(&self, mut probe: Probe) {
        loop {
            let (end, failure) = self.send_probe(probe).await;
            if end == ProbeEnd::Unanswered {
                self.close_idle_connections();
            }
            *self.failed_probe.lock() = failure;
            probe = match self.gate.report_end(|liveness| liveness.probe_ended(end, now())) {
                AfterProbe::Send(probe) => probe,
                AfterProbe::Pause => {
                    sleep(PAUSE_BETWEEN_LISTS).await;
                    self.gate.report(Liveness::resend)
                }
                AfterProbe::Lost => return self.lose(),
                AfterProbe::Done => return,
            };
        }
    }

    fn lose(&self) {
        let failure = self.failed_probe.lock().clone();
        failure.filter(|_| !self.has_ended()).into_iter().for_each(|it| self.abort(it));
    }

    async fn send_probe(&self, probe: Probe) -> (ProbeEnd, Option<Failure>) {
        let method = self.probe_method(probe);
        let limit = self.server.settings().keepalive_timeout;
        let mut builder = RequestBuilder::new(method);
        let reply = self.ask(self.sending(&mut builder, Role::Probe));
        let error = match self.server.context.clock.within(limit, reply).await {
            Some(Ok(_)) => return (ProbeEnd::Result, None),
            Some(Err(error)) => error,
            None => {
                let message =
                    format!("the server hangs: it answered no keepalive probe within {limit:?}");
                let failure = self.explained(Failure::new(FailureKind::Timeout, message));
                return (ProbeEnd::Unanswered, Some(failure));
            }
        };
        let failure = failure_of(method.name, &error);
        let end = match error.delivery() {
            Delivery::Answered => ProbeEnd::Refused,
            _ if is_throttle(&failure) => ProbeEnd::Throttled,
            _ => ProbeEnd::Unanswered,
        };
        (end, Some(failure))
    }

    fn probe_method(&self, probe: Probe) -> Method {
        let lists = [List::TOOLS, List::PROMPTS, List::RESOURCES];
        match probe {
            Probe::Ping if self.is_stateless() => Method::DISCOVER,
            Probe::Ping => Method::PING,
            Probe::List => {
                lists.into_iter().find(|list| self.offers(*list)).unwrap_or(List::TOOLS).method
            }
        }
    }

    fn close_idle_connections(&self) {
        self.channel.get().inspect(|channel| channel.close_idle_connections());
    }
}
