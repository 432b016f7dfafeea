//! Is the server alive, busy or hung? When is it probed, and what proves it healthy?

use std::time::{Duration, Instant};

use super::after;

/// A call that is silent for less than this is an ordinary one. A person who cancels it has changed
/// their mind, and has not met a hang.
const LONG_SILENCE: Duration = Duration::from_secs(5);

/// What became of a call that was in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CallEnd {
    /// The server sent a result.
    Result,
    /// The server sent a JSON-RPC error.
    Refused,
    /// The transport failed it, or its reply cannot be read.
    Failed,
    /// Its timeout ran out.
    TimedOut,
    /// The host stopped waiting for it.
    Dropped,
}

/// A request that only finds out whether the server is alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Probe {
    /// `ping`, or `server/discover` on a stateless server.
    Ping,
    /// `tools/list`, or another list that the server offers.
    List,
}

/// What became of a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ProbeEnd {
    /// The server sent a result.
    Result,
    /// The server sent a JSON-RPC error.
    Refused,
    /// No reply came within the keepalive timeout, or the transport failed it.
    Unanswered,
    /// The server asks us to come back later.
    Throttled,
}

/// What to do after a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AfterProbe {
    /// Send this one at once.
    Send(Probe),
    /// The list failed, but the server may be busy with a call that the host awaits. Pause for a
    /// second or so, and then send what [`Liveness::resend`] gives.
    Pause,
    /// Nothing.
    Done,
    /// End the session.
    Lost,
}

/// Why new calls wait for a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Suspicion {
    /// Any reply or progress clears it.
    Hung,
    /// As `Hung`, and a list has failed too. Only the calls in flight keep the session.
    Confirmed,
    /// The session refuses its own list. Only a result clears it.
    Refusing,
}

/// A probe on its way, and what has happened since it was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Probing {
    probe: Probe,
    /// The ping before this list was refused, or ignored by a server that had nothing else to do.
    ping_failed: bool,
    overlaps_a_call: bool,
    saw_life: bool,
    saw_result: bool,
}

/// Tells a hung server from a busy one, in one session. It never ends a call that the host awaits.
///
/// An `Endpoint` and a `Tether` have their own. It is public for a host that drives the
/// [states](crate::states) around a client of its own. Such a host reports each call and each
/// message, sends the probes that it is given, and ends the session when it is told to.
///
/// ```
/// use std::time::{Duration, Instant};
/// use mcp_tether::policy::{AfterProbe, CallEnd, Liveness, Probe, ProbeEnd};
///
/// let (start, second) = (Instant::now(), Duration::from_secs(1));
/// let mut liveness = Liveness::new(30 * second);
/// liveness.call_sent(start);
///
/// // The call is silent, and so is the server when it is probed.
/// let now = liveness.silent_at().unwrap();
/// assert_eq!(liveness.probe_silence(now), Some(Probe::Ping));
/// let next = liveness.probe_ended(ProbeEnd::Unanswered, now + 30 * second);
/// assert_eq!(next, AfterProbe::Send(Probe::List));
/// assert_eq!(liveness.probe_ended(ProbeEnd::Unanswered, now + 60 * second), AfterProbe::Pause);
///
/// // It may just be busy, so the session lasts until the host gives the call up.
/// assert!(liveness.holds_calls() && !liveness.is_lost());
/// liveness.call_ended(CallEnd::TimedOut, now + 100 * second);
/// assert!(liveness.is_lost());
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Liveness {
    long_silence: Duration,
    /// The session listed its tools when it connected, so it has no reason to refuse that list.
    gave_list: bool,
    ignores_pings: bool,
    is_proven: bool,
    /// The server has put a probe off, and has sent nothing since.
    is_throttled: bool,
    in_flight: usize,
    /// Since when the server has owed a reply and sent nothing. It outlasts calls that are given up.
    silent_since: Option<Instant>,
    /// When a result or a probe last made a keepalive needless.
    checked_at: Option<Instant>,
    /// Whether a call has ended without a result since then, and whether one was refused.
    call_failed: bool,
    call_refused: bool,
    suspicion: Option<Suspicion>,
    probing: Option<Probing>,
}

impl Liveness {
    /// For a new session, whose probes wait this long for their answers.
    pub fn new(keepalive_timeout: Duration) -> Self {
        Self {
            long_silence: keepalive_timeout.min(LONG_SILENCE),
            gave_list: false,
            ignores_pings: false,
            is_proven: false,
            is_throttled: false,
            in_flight: 0,
            silent_since: None,
            checked_at: None,
            call_failed: false,
            call_refused: false,
            suspicion: None,
            probing: None,
        }
    }

    /// Whether new calls wait, so that they have not run if the session turns out to be lost.
    pub fn holds_calls(&self) -> bool {
        self.suspicion.is_some()
    }

    /// Whether the server has failed its probes, and the host awaits no call any more. Ask after
    /// each call that ends, and end the session if so.
    pub fn is_lost(&self) -> bool {
        self.suspicion == Some(Suspicion::Confirmed) && self.in_flight == 0
    }

    /// Whether the server has answered a call or a probe.
    pub fn is_proven(&self) -> bool {
        self.is_proven
    }

    /// The time from which the keepalive interval counts: see
    /// [`Connected::probe_at`](crate::states::Connected::probe_at).
    pub fn checked_at(&self) -> Option<Instant> {
        self.checked_at
    }

    /// The session has answered `tools/list`, so a later refusal of that list is a fault.
    pub fn listed_tools(&mut self) {
        self.gave_list = true;
    }

    /// A call has gone out. Report its [end](Self::call_ended) too.
    pub fn call_sent(&mut self, now: Instant) {
        self.in_flight += 1;
        self.silent_since.get_or_insert(now);
        if let Some(probing) = &mut self.probing {
            probing.overlaps_a_call = true;
        }
    }

    /// A call has ended. True if that puts the server, and the idle connections to it, under
    /// suspicion: [start a probe](Self::start_probe) then.
    pub fn call_ended(&mut self, end: CallEnd, now: Instant) -> bool {
        self.in_flight = self.in_flight.saturating_sub(1);
        self.call_failed = true;
        let silence = now - self.silent_since.unwrap_or(now);
        match end {
            CallEnd::Result => {
                self.prove(now);
                self.pass(now);
                if let Some(probing) = &mut self.probing {
                    probing.saw_result = true;
                }
            }
            CallEnd::Refused => {
                self.prove(now);
                self.call_refused = true;
            }
            CallEnd::Failed => {}
            CallEnd::Dropped if silence < self.long_silence => {}
            CallEnd::Dropped | CallEnd::TimedOut => {
                self.suspicion.get_or_insert(Suspicion::Hung);
                return true;
            }
        }
        false
    }

    /// A call was answered, or a probe with a result. It counts even if the session ends right after.
    pub(crate) fn prove(&mut self, now: Instant) {
        self.heard(now);
        self.is_proven = true;
    }

    /// Progress or a reply has come, for any request of ours, even one that was given up.
    pub fn heard(&mut self, now: Instant) {
        self.silent_since = (self.in_flight > 0).then_some(now);
        self.is_throttled = false;
        self.suspicion.take_if(|suspicion| *suspicion != Suspicion::Refusing);
        if let Some(probing) = &mut self.probing {
            probing.saw_life = true;
        }
    }

    /// When the calls in flight have been silent for long enough to [probe](Self::probe_silence).
    pub fn silent_at(&self) -> Option<Instant> {
        let since = self.silent_since.filter(|_| self.in_flight > 0)?;
        Some(self.long_after(since))
    }

    /// The end of a long silence that begins at `start`.
    pub(crate) fn long_after(&self, start: Instant) -> Instant {
        after(start, self.long_silence)
    }

    /// The probe to send if a call is silent, so that the verdict is ready when the host gives up.
    pub fn probe_silence(&mut self, now: Instant) -> Option<Probe> {
        let is_silent = self.silent_at().is_some_and(|at| at <= now);
        self.begin_probe(is_silent && !self.is_throttled)
    }

    /// The probe to send if the server is under suspicion, or if a keepalive is due. A keepalive
    /// waits for the calls in flight, unless one has failed.
    pub fn start_probe(&mut self, keepalive_is_due: bool) -> Option<Probe> {
        let allows_keepalive = self.in_flight == 0 || self.call_failed;
        self.begin_probe(self.holds_calls() || (keepalive_is_due && allows_keepalive))
    }

    /// The probe to send after [`AfterProbe::Pause`].
    pub fn resend(&mut self) -> Probe {
        self.send(Probe::List, false)
    }

    /// A probe has ended. Report a reply to it as [heard](Self::heard) first.
    pub fn probe_ended(&mut self, end: ProbeEnd, now: Instant) -> AfterProbe {
        let Some(probing) = self.probing else { return AfterProbe::Done };
        match (probing.probe, end) {
            // Servers answer pings outside any session, so only a list tells why calls are refused.
            (Probe::Ping, ProbeEnd::Result) if self.call_refused && self.gave_list => {
                let probe = self.send(Probe::List, false);
                self.heard(now);
                return AfterProbe::Send(probe);
            }
            (Probe::List, ProbeEnd::Refused) if self.gave_list => {
                if !probing.saw_result {
                    // It may refuse because it works on a call, even one that has just ended.
                    self.suspicion = Some(Suspicion::Refusing);
                    return pause_if(probing.overlaps_a_call);
                }
            }
            (_, ProbeEnd::Result) | (Probe::List, ProbeEnd::Refused) => {
                self.ignores_pings |= probing.ping_failed;
                self.is_proven = true;
                self.pass(now);
            }
            (_, ProbeEnd::Throttled) => {
                self.is_throttled = true;
                self.pass(now);
            }
            (_, ProbeEnd::Unanswered) if probing.saw_life => {}
            (Probe::Ping, _) => {
                let ping_failed = end == ProbeEnd::Refused || !probing.overlaps_a_call;
                return AfterProbe::Send(self.send(Probe::List, ping_failed));
            }
            (Probe::List, _) => {
                self.suspicion = Some(Suspicion::Confirmed);
                return pause_if(!self.is_lost());
            }
        }
        (self.probing, self.checked_at) = (None, Some(now));
        self.start_probe(false).map_or(AfterProbe::Done, AfterProbe::Send)
    }

    fn begin_probe(&mut self, is_wanted: bool) -> Option<Probe> {
        let probe = if self.ignores_pings { Probe::List } else { Probe::Ping };
        (is_wanted && self.probing.is_none()).then(|| self.send(probe, false))
    }

    fn send(&mut self, probe: Probe, ping_failed: bool) -> Probe {
        let overlaps_a_call = self.in_flight > 0;
        self.probing = Some(Probing {
            probe,
            ping_failed,
            overlaps_a_call,
            saw_life: false,
            saw_result: false,
        });
        probe
    }

    /// Nothing speaks against the server, until the next keepalive.
    fn pass(&mut self, now: Instant) {
        (self.call_failed, self.call_refused) = (false, false);
        (self.suspicion, self.checked_at) = (None, Some(now));
    }
}

fn pause_if(may_be_busy: bool) -> AfterProbe {
    if may_be_busy { AfterProbe::Pause } else { AfterProbe::Lost }
}

#[cfg(any(test, fuzzing))]
impl Liveness {
    /// Ages it, but to no earlier than `oldest`, so that a search meets the same value again.
    pub fn move_back(&mut self, by: Duration, oldest: Instant) {
        for at in [&mut self.silent_since, &mut self.checked_at].into_iter().flatten() {
            *at = (*at - by).max(oldest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_silence_is_timed_once_the_last_call_has_ended() {
        let (mut liveness, now) = (Liveness::new(Duration::from_secs(30)), Instant::now());
        liveness.call_sent(now);
        assert!(liveness.silent_at().is_some());
        liveness.call_ended(CallEnd::Failed, now);
        assert_eq!(liveness.silent_at(), None);
    }
}
