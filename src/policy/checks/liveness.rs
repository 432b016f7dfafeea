//! A host, a server and the clock around the real [`Liveness`], in steps of one second.

use std::{sync::LazyLock, time::Duration};

use super::{at, pick};
use crate::{
    policy::{
        Policy,
        admission::Occupancy,
        liveness::{AfterProbe, CallEnd, Liveness, Probe, ProbeEnd},
    },
    states::{
        Connected, Connecting,
        supervision::{Awaited, review},
    },
};

const INTERVAL: u8 = 5;
const TIMEOUT: u8 = 3;
const PROBE_TIMEOUT: u8 = 2;
const MAX_CALLS: usize = 2;
/// The bound that docs/lifecycle.md states.
pub(crate) const REPLACED_WITHIN: u8 = INTERVAL + 2 * TIMEOUT + 5 * PROBE_TIMEOUT + 1;
/// The present. The past is moved back instead, so that there are only finitely many worlds.
const NOW: u64 = 1000;

static STATE: LazyLock<Connected<()>> = LazyLock::new(|| {
    let policy = Policy::new().keepalive_interval(Duration::from_secs(INTERVAL.into()));
    Connecting::new(policy, at(0)).established((), at(0))
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Event {
    Second,
    Call,
    /// The oldest call ends, or the newest.
    Ends(CallEnd, bool),
    Progress,
    /// A reply to a call that was given up.
    LateReply,
    ProbeEnds(ProbeEnd),
    Becomes(Server),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Server {
    /// It does anything.
    Erratic,
    /// It sends nothing. Its requests may still fail on the way.
    Frozen,
    /// It has forgotten the session, and refuses every request at once.
    Refusing,
}

pub(crate) const EVENTS: [Event; 17] = [
    Event::Second,
    Event::Call,
    Event::Ends(CallEnd::Dropped, false),
    Event::LateReply,
    Event::Ends(CallEnd::Dropped, true),
    Event::Ends(CallEnd::Failed, false),
    Event::Ends(CallEnd::Failed, true),
    Event::Ends(CallEnd::Result, false),
    Event::Ends(CallEnd::Result, true),
    Event::Ends(CallEnd::Refused, true),
    Event::Progress,
    Event::ProbeEnds(ProbeEnd::Result),
    Event::ProbeEnds(ProbeEnd::Refused),
    Event::ProbeEnds(ProbeEnd::Unanswered),
    Event::ProbeEnds(ProbeEnd::Throttled),
    Event::Becomes(Server::Frozen),
    Event::Becomes(Server::Refusing),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Prober {
    Idle,
    Awaits { probe: Probe, seconds: u8 },
    Pauses,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct World {
    liveness: Liveness,
    gave_list: bool,
    server: Server,
    /// The seconds since each call in flight was sent, or last made progress.
    calls: Vec<u8>,
    prober: Prober,
    /// The supervisor sleeps for these seconds, unless it has asked to be woken by what comes first.
    review_in: Option<u8>,
    wakes_at_an_end: bool,
    wakes_at_a_call: bool,
    pub is_lost: bool,
    /// The seconds for which the server has been frozen or refusing.
    pub broken_for: u8,
    silent_for: u8,
    /// A call timed out or was dropped in a long silence, and nothing has come since.
    awaits_verdict: bool,
    /// A list has gone unanswered, and nothing has come since it was sent.
    list_failed: bool,
    heard_during_probe: bool,
    is_throttled: bool,
}

impl World {
    pub fn new(gave_list: bool) -> Self {
        let mut liveness = Liveness::new(Duration::from_secs(PROBE_TIMEOUT.into()));
        if gave_list {
            liveness.listed_tools();
        }
        Self {
            liveness,
            gave_list,
            server: Server::Erratic,
            calls: Vec::new(),
            prober: Prober::Idle,
            review_in: Some(0),
            wakes_at_an_end: false,
            wakes_at_a_call: false,
            is_lost: false,
            broken_for: 0,
            silent_for: 0,
            awaits_verdict: false,
            list_failed: false,
            heard_during_probe: false,
            is_throttled: false,
        }
    }

    /// An event that cannot happen now changes nothing.
    pub fn step(&mut self, event: Event) {
        let is_erratic = self.server == Server::Erratic;
        let can_refuse = self.server != Server::Frozen;
        match event {
            _ if self.is_lost => {}
            Event::Second => self.second(),
            Event::Call if self.calls.len() < MAX_CALLS && !self.liveness.holds_calls() => {
                self.liveness.call_sent(at(NOW));
                self.calls.push(0);
                self.wake_if(self.wakes_at_a_call);
            }
            Event::Ends(CallEnd::Result, _) if !is_erratic => {}
            Event::Ends(CallEnd::Refused, _) if !can_refuse => {}
            Event::Ends(end, is_newest) if !self.calls.is_empty() => {
                self.end_call(if is_newest { self.calls.len() - 1 } else { 0 }, end)
            }
            Event::Progress if is_erratic && !self.calls.is_empty() => {
                self.calls[0] = 0;
                self.hear();
            }
            Event::LateReply if is_erratic => self.hear(),
            Event::ProbeEnds(end @ ProbeEnd::Unanswered) if self.server != Server::Refusing => {
                self.end_probe(end, false)
            }
            Event::ProbeEnds(end @ ProbeEnd::Refused) if can_refuse => self.end_probe(end, false),
            Event::ProbeEnds(end) if is_erratic => self.end_probe(end, false),
            // A session that gave no list cannot be told from one that has none.
            Event::Becomes(server)
                if is_erratic && (self.gave_list || server == Server::Frozen) =>
            {
                self.server = server
            }
            _ => {}
        }
        self.supervise();
        assert!(self.broken_for <= REPLACED_WITHIN, "a broken server is not replaced in time");
        let holds_calls = self.liveness.holds_calls();
        assert!(holds_calls || !self.awaits_verdict, "new calls do not wait for the verdict");
        assert!(!holds_calls || self.prober != Prober::Idle, "calls wait, but for no probe");
        let is_ready = self.list_failed && self.calls.is_empty();
        assert!(self.is_lost || !is_ready, "a verdict that is ready is put off");
        // The supervisor may be a second late after a probe that saw life early on.
        let is_silent = self.calls.iter().any(|age| *age.min(&self.silent_for) >= PROBE_TIMEOUT);
        let is_probed = self.prober != Prober::Idle || self.review_in == Some(1);
        assert!(!is_silent || is_probed || self.is_throttled, "a silent call is not probed");
    }

    fn second(&mut self) {
        while self.server == Server::Refusing && !self.is_lost {
            match self.prober {
                _ if !self.calls.is_empty() => self.end_call(0, CallEnd::Refused),
                Prober::Awaits { .. } => self.end_probe(ProbeEnd::Refused, false),
                _ => break,
            }
        }
        self.liveness.move_back(Duration::from_secs(1), at(NOW - u64::from(INTERVAL)));
        self.broken_for += u8::from(self.server != Server::Erratic && !self.is_lost);
        self.silent_for = (self.silent_for + 1).min(PROBE_TIMEOUT);
        self.review_in = self.review_in.map(|seconds| seconds.saturating_sub(1));
        self.calls.iter_mut().for_each(|seconds| *seconds += 1);
        match &mut self.prober {
            _ if self.is_lost => return,
            Prober::Awaits { seconds, .. } if *seconds + 1 < PROBE_TIMEOUT => *seconds += 1,
            Prober::Awaits { .. } => self.end_probe(ProbeEnd::Unanswered, true),
            Prober::Pauses => {
                let probe = self.liveness.resend();
                self.await_probe(probe);
            }
            Prober::Idle => {}
        }
        while let Some(index) = self.calls.iter().position(|seconds| *seconds >= TIMEOUT) {
            self.end_call(index, CallEnd::TimedOut);
        }
    }

    fn hear(&mut self) {
        self.liveness.heard(at(NOW));
        self.note_life();
    }

    fn note_life(&mut self) {
        (self.silent_for, self.awaits_verdict, self.list_failed) = (0, false, false);
        (self.heard_during_probe, self.is_throttled) = (self.prober != Prober::Idle, false);
    }

    fn wake_if(&mut self, is_asked_for: bool) {
        if is_asked_for {
            self.review_in = Some(0);
        }
    }

    fn end_call(&mut self, index: usize, end: CallEnd) {
        let silence = self.calls.remove(index).min(self.silent_for);
        let is_suspect = self.liveness.call_ended(end, at(NOW));
        match end {
            CallEnd::Result | CallEnd::Refused => {
                assert!(self.liveness.is_proven() && !is_suspect, "an answer is no proof");
                self.note_life();
            }
            CallEnd::Dropped if self.silent_for < PROBE_TIMEOUT => {
                assert!(!is_suspect, "a short silence is suspect")
            }
            CallEnd::Dropped => self.awaits_verdict |= silence >= PROBE_TIMEOUT,
            CallEnd::TimedOut => self.awaits_verdict = true,
            CallEnd::Failed => assert!(!is_suspect, "one failed call is suspect"),
        }
        assert!(end != CallEnd::Result || !self.liveness.holds_calls(), "a result holds calls");
        if self.liveness.is_lost() {
            self.is_lost = true;
            assert!(self.calls.is_empty(), "a probe kills a call that is awaited");
            assert!(self.list_failed, "no list has confirmed the loss");
        } else if is_suspect {
            let probe = self.liveness.start_probe(false);
            self.send(probe);
        }
        self.wake_if(self.wakes_at_an_end);
    }

    fn end_probe(&mut self, end: ProbeEnd, has_timed_out: bool) {
        let Prober::Awaits { probe, .. } = self.prober else { return };
        if matches!(end, ProbeEnd::Result | ProbeEnd::Refused) {
            self.hear();
        }
        self.awaits_verdict &= end != ProbeEnd::Throttled;
        self.is_throttled |= end == ProbeEnd::Throttled;
        self.list_failed &= end != ProbeEnd::Throttled;
        self.list_failed |=
            probe == Probe::List && end == ProbeEnd::Unanswered && !self.heard_during_probe;
        self.heard_during_probe = false;
        match self.liveness.probe_ended(end, at(NOW)) {
            AfterProbe::Send(next) => {
                self.await_probe(next);
                // A list that follows an answered ping asks whether it is refused, not whether it is heard.
                self.heard_during_probe = probe == Probe::Ping && end == ProbeEnd::Result;
            }
            AfterProbe::Pause => self.prober = Prober::Pauses,
            AfterProbe::Done => self.prober = Prober::Idle,
            AfterProbe::Lost => {
                self.is_lost = true;
                assert!(self.calls.is_empty(), "a probe kills a call that is awaited");
                assert!(
                    !has_timed_out || self.silent_for >= PROBE_TIMEOUT,
                    "a server that replies is judged hung"
                );
                let is_failure =
                    end == ProbeEnd::Unanswered || (end == ProbeEnd::Refused && self.gave_list);
                assert!(probe == Probe::List && is_failure, "no list has confirmed the loss");
            }
        }
        self.wake_if(self.wakes_at_an_end);
    }

    fn supervise(&mut self) {
        if self.review_in == Some(0) && !self.is_lost {
            let (occupancy, awaited) = (&mut Occupancy::default(), Awaited::default());
            let review = review(&STATE, &mut self.liveness, occupancy, awaited, at(NOW));
            assert!(review.next.is_some() || review.keepalive_waits, "the supervisor is not woken");
            (self.wakes_at_an_end, self.wakes_at_a_call) =
                (review.keepalive_waits, review.silence_waits);
            self.review_in = review.next.map(|next| (next - at(NOW)).as_secs() as u8);
            self.send(review.probe);
        }
    }

    fn send(&mut self, probe: Option<Probe>) {
        if let Some(probe) = probe {
            assert_eq!(self.prober, Prober::Idle, "two probes at once");
            self.await_probe(probe);
        }
    }

    fn await_probe(&mut self, probe: Probe) {
        (self.prober, self.heard_during_probe) = (Prober::Awaits { probe, seconds: 0 }, false);
    }
}

/// Plays `history`, and then `habit` in every second.
pub(crate) fn check(gave_list: bool, history: &[u8], server: Server, habit: &[u8]) {
    let mut world = World::new(gave_list);
    history.iter().for_each(|byte| world.step(pick(&EVENTS, *byte)));
    world.step(Event::Becomes(server));
    for _ in 0..=REPLACED_WITHIN {
        habit.iter().for_each(|byte| world.step(pick(&EVENTS, *byte)));
        world.step(Event::Second);
    }
}
