//! Is the server alive, busy or hung? When is it probed, and what proves it healthy?

use std::time::{Duration, Instant};

/// A person who cancels a call sooner than this has changed their mind, not met a hang.
const LONG_SILENCE: Duration = Duration::from_secs(5);

/// What became of a host's request that was in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CallEnd {
    Result,
    /// A JSON-RPC error.
    Refused,
    /// The transport failed it, or its reply cannot be read.
    Failed,
    TimedOut,
    Dropped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Probe {
    Ping,
    List,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ProbeEnd {
    Result,
    /// A JSON-RPC error.
    Refused,
    /// No reply came within `keepalive_timeout`, or the transport failed it.
    Unanswered,
    /// The server asks us to come back later.
    Throttled,
}

/// What follows a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Next {
    Send(Probe),
    /// The list failed beside a call that the host awaits. Pause, then call `resend`.
    Pause,
    Done,
    Lost,
}

/// Why new calls wait for a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Suspicion {
    /// Any reply or progress clears it.
    Hung,
    /// The session refuses its own list. Only a result clears it.
    Refusing,
}

/// A probe on its way, and what has happened since it was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Probing {
    probe: Probe,
    /// The ping before this list was ignored or refused.
    ping_failed: bool,
    overlaps_a_call: bool,
    saw_life: bool,
    saw_result: bool,
}

/// One session's health.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Liveness {
    long_silence: Duration,
    /// The session listed its tools when it connected, so it has no reason to refuse that list.
    gave_list: bool,
    ignores_pings: bool,
    is_proven: bool,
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
    pub fn new(keepalive_timeout: Duration) -> Self {
        Self {
            long_silence: keepalive_timeout.min(LONG_SILENCE),
            gave_list: false,
            ignores_pings: false,
            is_proven: false,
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

    pub fn is_proven(&self) -> bool {
        self.is_proven
    }

    /// The time from which the keepalive interval counts.
    pub fn checked_at(&self) -> Option<Instant> {
        self.checked_at
    }

    pub fn listed_tools(&mut self) {
        self.gave_list = true;
    }

    pub fn call_sent(&mut self, now: Instant) {
        self.in_flight += 1;
        self.silent_since.get_or_insert(now);
        if let Some(probing) = &mut self.probing {
            probing.overlaps_a_call = true;
        }
    }

    /// True if this end puts the server, and the idle connections to it, under suspicion.
    pub fn call_ended(&mut self, end: CallEnd, now: Instant) -> bool {
        self.in_flight -= 1;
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
    pub fn prove(&mut self, now: Instant) {
        self.heard(now);
        self.is_proven = true;
    }

    /// Progress or a reply has come, for any request of ours, even one that was given up.
    pub fn heard(&mut self, now: Instant) {
        self.silent_since = (self.in_flight > 0).then_some(now);
        self.suspicion.take_if(|suspicion| *suspicion == Suspicion::Hung);
        if let Some(probing) = &mut self.probing {
            probing.saw_life = true;
        }
    }

    /// Whether a keepalive that is due may go out. A server at work is left alone, unless its calls fail.
    pub fn allows_keepalive(&self) -> bool {
        self.probing.is_none() && (self.in_flight == 0 || self.call_failed)
    }

    /// The first message of a probe, if one starts now.
    pub fn start_probe(&mut self, keepalive_is_due: bool) -> Option<Probe> {
        let is_urgent = self.holds_calls() && self.probing.is_none();
        let probe = if self.ignores_pings { Probe::List } else { Probe::Ping };
        (is_urgent || (keepalive_is_due && self.allows_keepalive()))
            .then(|| self.send(probe, false))
    }

    /// The list goes out again after a [`Next::Pause`].
    pub fn resend(&mut self) -> Probe {
        self.send(Probe::List, false)
    }

    pub fn probe_ended(&mut self, end: ProbeEnd, now: Instant) -> Next {
        let Some(probing) = self.probing else { return Next::Done };
        match (probing.probe, end) {
            // Servers answer pings outside any session, so only a list tells why calls are refused.
            (Probe::Ping, ProbeEnd::Result) if self.call_refused && self.gave_list => {
                let probe = self.send(Probe::List, false);
                self.heard(now);
                return Next::Send(probe);
            }
            (Probe::List, ProbeEnd::Refused) if self.gave_list => {
                if !probing.saw_result {
                    return self.fail(Suspicion::Refusing, probing);
                }
            }
            (_, ProbeEnd::Result) | (Probe::List, ProbeEnd::Refused) => {
                self.ignores_pings |= probing.ping_failed;
                self.is_proven = true;
                self.pass(now);
            }
            (_, ProbeEnd::Throttled) => self.pass(now),
            (_, ProbeEnd::Unanswered) if probing.saw_life => {}
            (Probe::Ping, _) => return Next::Send(self.send(Probe::List, true)),
            (Probe::List, _) => return self.fail(Suspicion::Hung, probing),
        }
        (self.probing, self.checked_at) = (None, Some(now));
        self.start_probe(false).map_or(Next::Done, Next::Send)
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

    /// A server may be deaf because it works on a call. So no more are let in, and it is asked again.
    fn fail(&mut self, suspicion: Suspicion, probing: Probing) -> Next {
        self.suspicion = Some(suspicion);
        if probing.overlaps_a_call { Next::Pause } else { Next::Lost }
    }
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
