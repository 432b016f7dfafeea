//! Runs work against a [`Countdown`], on a server's clock.

use std::{
    pin::{Pin, pin},
    time::{Duration, Instant},
};

use tokio::{
    task::{coop::unconstrained, yield_now},
    time::sleep_until,
};

use super::pauses::{Clock, Reading};
use crate::util::countdown::Countdown;

/// Neither progress nor a person's thinking can stretch a call beyond this many timeouts.
const CEILING: u32 = 10;

/// Every wait of its owner must go through it: time that it did not sleep counts as a pause of the host.
#[derive(Debug)]
pub(crate) struct Deadline {
    countdown: Countdown,
    clock: Clock,
    /// Pauses this deadline alone.
    own_clock: Option<Clock>,
    looked_at: Reading,
    next_look: Option<Duration>,
}

impl Clock {
    /// The deadline of a call, which progress and questions extend.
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
        let next_look = countdown.next_look(false);
        Self {
            countdown,
            clock: clock.clone(),
            own_clock: None,
            looked_at: clock.read(),
            next_look,
        }
    }

    /// A clock whose pauses stop this deadline and no other.
    pub fn own_clock(&mut self) -> Clock {
        self.own_clock.get_or_insert_with(Clock::new).clone()
    }

    /// Also stands still with `clock`, from now on.
    pub fn with_own_clock(mut self, clock: Option<&Clock>) -> Self {
        self.looked_at = clock.iter().map(|clock| clock.read()).fold(self.looked_at, Reading::and);
        Self { own_clock: clock.cloned(), ..self }
    }

    /// Progress has come just now.
    pub fn restart(&mut self) {
        self.look(Some(super::now()));
    }

    pub fn timeout(&self) -> Duration {
        self.countdown.timeout()
    }

    /// Whether the time was up when it was last looked at.
    pub fn has_passed(&self) -> bool {
        self.next_look.is_none()
    }

    pub fn left(&mut self) -> Duration {
        self.look(None);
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
            match self.next_look {
                // Work that is always ready would otherwise use up the task's budget, and starve the timer.
                Some(wait) => unconstrained(sleep_until((self.looked_at.at + wait).into())).await,
                None => {
                    // One turn for the runtime to poll its sockets, one for their readers to deliver.
                    yield_now().await;
                    yield_now().await;
                }
            }
            let had_passed = self.has_passed();
            self.look(progressed_at());
            if had_passed && self.has_passed() {
                return;
            }
        }
    }

    fn look(&mut self, progressed_at: Option<Instant>) {
        let now = self.own_clock.iter().map(Clock::read).fold(self.clock.read(), Reading::and);
        let passed = now.since(&self.looked_at);
        self.countdown.advance(passed);
        if let Some(at) = progressed_at {
            self.countdown.restart(
                (now.at - at).min(passed.total.saturating_sub(passed.suspended + passed.asking)),
            );
        }
        (self.looked_at, self.next_look) = (now, self.countdown.next_look(now.stands_still));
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
