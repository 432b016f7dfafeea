//! Which of stop, loss, reconnect, recycling, a call and a timer wins when several are due.

use crate::policy::RecycleReason;

/// What the host has asked for, and not yet been given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Commands {
    pub stop: bool,
    pub reconnect: bool,
    /// A call waits for a server that is parked or recycled.
    pub wake: bool,
}

/// The way out of `Connected`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transition<F> {
    Stop,
    Loss(F),
    Reconnect,
    Recycle(RecycleReason),
}

/// What ends a wait between two attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WakeReason {
    Stop,
    Reconnect,
    Call,
    Timer,
}

impl Commands {
    /// A loss comes before a request to reconnect, so that asking cannot spare a server its budget.
    pub fn in_session<F>(
        self,
        loss: Option<F>,
        recycle: Option<RecycleReason>,
    ) -> Option<Transition<F>> {
        (self.stop.then_some(Transition::Stop))
            .or(loss.map(Transition::Loss))
            .or(self.reconnect.then_some(Transition::Reconnect))
            .or(recycle.map(Transition::Recycle))
    }

    /// Uses up a call's request, which a parked server may refuse.
    pub fn between_sessions(&mut self, timer_is_due: bool) -> Option<WakeReason> {
        let is_called = std::mem::take(&mut self.wake);
        (self.stop.then_some(WakeReason::Stop))
            .or(self.reconnect.then_some(WakeReason::Reconnect))
            .or(is_called.then_some(WakeReason::Call))
            .or(timer_is_due.then_some(WakeReason::Timer))
    }

    /// Takes a request to reconnect, which `Connecting` keeps from then on.
    pub fn take_during_attempt(&mut self) -> Self {
        Self { reconnect: std::mem::take(&mut self.reconnect), ..*self }
    }

    /// An attempt serves every request that came before it. Only a stop stays.
    pub fn attempt_began(&mut self) {
        (self.reconnect, self.wake) = (false, false);
    }
}
