//! A clock that can be paused, and deadlines that run work against a [`Countdown`] on it.

use std::{
    pin::{Pin, pin},
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{
    task::{coop::unconstrained, yield_now},
    time::sleep_until,
};

use super::now;
use crate::util::{
    countdown::{Countdown, Passed},
    lock::Lock,
};

/// Neither progress nor a person's thinking can stretch a call beyond this many timeouts.
const CEILING: u32 = 10;

/// Every wait of its owner must go through it: time that it did not sleep counts as a pause of the host.
#[derive(Debug)]
pub(crate) struct Deadline {
    countdown: Countdown,
    clock: Clock,
    /// Pauses this deadline alone.
    own_clock: Option<Clock>,
    polled_at: Reading,
    next_poll: Option<Duration>,
}

impl Clock {
    /// The deadline of a call, which progress and elicitations extend.
    pub fn call_deadline(&self, timeout: Duration) -> Deadline {
        Deadline::new(self, Countdown::new(timeout, timeout * CEILING))
    }

    /// A deadline that only a login extends.
    pub fn deadline(&self, limit: Duration) -> Deadline {
        Deadline::new(self, Countdown::new(limit, limit))
    }

    /// Runs `work` for at most `limit`, logins aside.
    pub async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        self.deadline(limit).within(pin!(work)).await
    }
}

impl Deadline {
    fn new(clock: &Clock, mut countdown: Countdown) -> Self {
        let next_poll = countdown.next_poll(false);
        Self {
            countdown,
            clock: clock.clone(),
            own_clock: None,
            polled_at: clock.read(),
            next_poll,
        }
    }

    /// A clock whose pauses stop this deadline and no other.
    pub fn own_clock(&mut self) -> Clock {
        self.own_clock.get_or_insert_with(Clock::new).clone()
    }

    /// Also stands still with `clock`, from now on.
    pub fn with_own_clock(mut self, clock: Option<&Clock>) -> Self {
        self.polled_at = clock.iter().map(|clock| clock.read()).fold(self.polled_at, Reading::and);
        Self { own_clock: clock.cloned(), ..self }
    }

    /// Progress has come just now.
    pub fn restart(&mut self) {
        self.poll(Some(super::now()));
    }

    pub fn timeout(&self) -> Duration {
        self.countdown.timeout()
    }

    /// Whether the time was up when it was last polled.
    pub fn has_passed(&self) -> bool {
        self.next_poll.is_none()
    }

    pub fn left(&mut self) -> Duration {
        self.poll(None);
        self.countdown.left()
    }

    /// `None` if the time ran out first.
    pub fn within<T>(
        &mut self,
        work: Pin<&mut impl Future<Output = T>>,
    ) -> impl Future<Output = Option<T>> {
        self.within_progress(work, || None)
    }

    /// As [`within`](Self::within). The timeout starts again at any time that `progressed_at` gives,
    /// which must give each only once.
    pub async fn within_progress<T>(
        &mut self,
        work: Pin<&mut impl Future<Output = T>>,
        progressed_at: impl FnMut() -> Option<Instant>,
    ) -> Option<T> {
        tokio::select! {
            biased;
            output = work => Some(output),
            () = self.run_out(progressed_at) => None,
        }
    }

    async fn run_out(&mut self, mut progressed_at: impl FnMut() -> Option<Instant>) {
        loop {
            match self.next_poll {
                // Work that is always ready would otherwise use up the task's budget, and starve the timer.
                Some(wait) => unconstrained(sleep_until((self.polled_at.at + wait).into())).await,
                None => {
                    // One turn for the runtime to poll its sockets, one for their readers to deliver.
                    yield_now().await;
                    yield_now().await;
                }
            }
            let had_passed = self.has_passed();
            self.poll(progressed_at());
            if had_passed && self.has_passed() {
                return;
            }
        }
    }

    fn poll(&mut self, progressed_at: Option<Instant>) {
        let now = self.own_clock.iter().map(Clock::read).fold(self.clock.read(), Reading::and);
        let passed = now.since(&self.polled_at);
        self.countdown.advance(passed);
        if let Some(at) = progressed_at {
            self.countdown.restart(
                (now.at - at).min(passed.total.saturating_sub(passed.suspended + passed.asking)),
            );
        }
        (self.polled_at, self.next_poll) = (now, self.countdown.next_poll(now.stands_still));
    }

    /// Which limit a call ran into, for its error.
    pub fn explain(&self) -> String {
        let timeout = self.timeout();
        if self.countdown.has_reached_ceiling() {
            format!("the call timed out: it ran for {CEILING} times its timeout of {timeout:?}")
        } else {
            format!(
                "the call timed out: no reply or progress came for {timeout:?}; raise `timeout` if the server is just slow"
            )
        }
    }
}

/// Why time stands still.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pause {
    /// Every deadline waits, ceilings too, as while a person logs in.
    All,
    /// A person is answering the server. The timeouts of calls wait, but not their ceilings.
    Elicitation,
}

/// The clock of one server, or of one attempt or call.
#[derive(Clone, Debug)]
pub(crate) struct Clock(Arc<Lock<ClockState>>);

#[derive(Debug)]
struct ClockState {
    reading: Reading,
    suspensions: usize,
    elicitations: usize,
}

/// A moment, with the pauses up to it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    pub at: Instant,
    pub stands_still: bool,
    suspended: Duration,
    asking: Duration,
}

impl Reading {
    pub fn since(&self, earlier: &Self) -> Passed {
        Passed {
            total: self.at - earlier.at,
            suspended: self.suspended - earlier.suspended,
            asking: self.asking - earlier.asking,
        }
    }

    /// Adds the pauses of a second clock.
    pub fn and(self, other: Self) -> Self {
        Self {
            at: self.at,
            stands_still: self.stands_still || other.stands_still,
            suspended: self.suspended + other.suspended,
            asking: self.asking + other.asking,
        }
    }
}

impl ClockState {
    fn read(&mut self) -> Reading {
        let (now, reading) = (now(), &mut self.reading);
        let passed = now - std::mem::replace(&mut reading.at, now);
        if self.suspensions > 0 {
            reading.suspended += passed;
        } else if self.elicitations > 0 {
            reading.asking += passed;
        }
        reading.stands_still = self.suspensions + self.elicitations > 0;
        *reading
    }

    fn holders(&mut self, pause: Pause) -> &mut usize {
        self.read();
        match pause {
            Pause::All => &mut self.suspensions,
            Pause::Elicitation => &mut self.elicitations,
        }
    }
}

impl Clock {
    pub fn new() -> Self {
        let (suspended, asking) = Default::default();
        let reading = Reading { at: now(), stands_still: false, suspended, asking };
        Self(Arc::new(Lock::new(ClockState { reading, suspensions: 0, elicitations: 0 })))
    }

    pub(super) fn read(&self) -> Reading {
        self.0.lock().read()
    }

    pub fn stands_still(&self) -> bool {
        self.read().stands_still
    }

    /// Stops time until the guard is dropped.
    pub fn pause(&self, pause: Pause) -> PauseGuard {
        *self.0.lock().holders(pause) += 1;
        PauseGuard { clock: self.clone(), pause }
    }
}

#[must_use]
pub(crate) struct PauseGuard {
    clock: Clock,
    pause: Pause,
}

impl Drop for PauseGuard {
    fn drop(&mut self) {
        *self.clock.0.lock().holders(self.pause) -= 1;
    }
}
