//! Which of stop, loss, reconnect, a call and a timer wins when several are due.

/// What the host has asked for, and not yet been given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Commands {
    pub stop: bool,
    pub reconnect: bool,
    /// A call waits for a server that is parked or recycled.
    pub wake: bool,
}

/// The transition to make next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Stop,
    /// The one that the state itself has found due.
    Advance,
    Reconnect,
    Wake,
}

impl Commands {
    /// A loss comes before a request to reconnect, so that the host hears of it and pays for it.
    ///
    /// It uses up a call's request, which a parked server may refuse.
    pub fn next(&mut self, is_lost: bool, is_due: bool) -> Option<Action> {
        let is_called = std::mem::take(&mut self.wake);
        (self.stop.then_some(Action::Stop))
            .or(is_lost.then_some(Action::Advance))
            .or(self.reconnect.then_some(Action::Reconnect))
            .or(is_called.then_some(Action::Wake))
            .or(is_due.then_some(Action::Advance))
    }

    /// An attempt serves every request that came before it. Only a stop stays.
    pub fn attempt_began(&mut self) {
        (self.reconnect, self.wake) = (false, false);
    }
}
