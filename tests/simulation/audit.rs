//! The guarantees, as checks on the trace of a finished run.

use std::{collections::BTreeMap, time::Duration};

use mcp_tether::{Delivery, State};

use crate::{
    http::LATE_STATUSES,
    plan::{CallKind, Plan},
    server::{FAULTS, Fault},
    tasks::{BAD_FATES, Fate},
    world::{Fact, Trace},
};

/// Timers fire on whole milliseconds, and a deadline may be rounded up twice.
const TICK: Duration = Duration::from_millis(2);
const LONGEST_SHUTDOWN: Duration = Duration::from_secs(10);
/// What a pause may add to a timeout, and how late a timer may be without counting as one.
const GRACE: Duration = Duration::from_secs(1);
const TIMER_SLACK: Duration = Duration::from_millis(50);
const CEILING: u32 = 10;

const TRANSITIONS: [(State, State); 15] = {
    use State::*;
    [
        (Connecting, Connected),
        (Connecting, Degraded),
        (Connecting, Parked),
        (Connected, Degraded),
        (Connected, Parked),
        (Connected, Connecting),
        (Connected, Recycled),
        (Degraded, Connecting),
        (Parked, Connecting),
        (Recycled, Connecting),
        (Connecting, Stopped),
        (Connected, Stopped),
        (Degraded, Stopped),
        (Parked, Stopped),
        (Recycled, Stopped),
    ]
};

pub fn check(plan: &Plan, trace_with_pauses: &Trace) {
    let trace = &without_pauses(trace_with_pauses);
    at_most_one_session_is_alive(trace);
    launches_keep_their_rate(trace_with_pauses);
    states_follow_the_table(trace);
    only_the_host_cuts_a_backoff_short(trace);
    shutdown_is_prompt_and_final(trace);
    for call in calls(trace) {
        call.ends_by_its_deadline(plan, trace);
        call.runs_at_most_once();
        call.tells_the_truth();
        if !plan.is_http && !call.is_task {
            call.ends_with_its_session(trace);
        }
    }
}

/// The same facts, by the time for which the host has run.
fn without_pauses(trace: &Trace) -> Trace {
    let mut paused = Duration::ZERO;
    let running_time = |&(at, fact): &(Duration, Fact)| {
        let at = at.saturating_sub(paused);
        if let Fact::Paused(span) = fact {
            paused += span;
        }
        (at, fact)
    };
    Trace(trace.0.iter().map(running_time).collect())
}

fn at_most_one_session_is_alive(trace: &Trace) {
    let mut alive = None;
    for &(_, fact) in &trace.0 {
        match fact {
            Fact::Dialled => assert_eq!(alive, None, "an attempt began beside a live session"),
            Fact::Opened { session } => assert_eq!(alive.replace(session), None, "two sessions"),
            Fact::Closed { .. } => alive = None,
            Fact::ShutdownDone => assert_eq!(alive, None, "a session outlived the shutdown"),
            _ => {}
        }
    }
    assert_eq!(alive, None, "a session was never closed");
}

/// Ten at once, and one for each second of initial backoff. A launch that had to wait for the last
/// session to close can come late, and so count beside the next ten.
fn launches_keep_their_rate(trace: &Trace) {
    let dialled = trace.0.iter().filter(|(_, fact)| *fact == Fact::Dialled);
    let launches: Vec<_> = dialled.map(|(at, _)| *at).collect();
    for (first, start) in launches.iter().enumerate() {
        for (at, more) in launches[first..].iter().zip(0..) {
            assert!(more <= 10 + (*at - *start).as_secs(), "launches come too fast at {at:?}");
        }
    }
}

fn states(trace: &Trace) -> Vec<State> {
    let state = |&(_, fact)| if let Fact::Entered(state) = fact { Some(state) } else { None };
    trace.0.iter().filter_map(state).collect()
}

fn states_follow_the_table(trace: &Trace) {
    let states = states(trace);
    for pair in states.windows(2) {
        assert!(TRANSITIONS.contains(&(pair[0], pair[1])), "no row allows {pair:?}");
    }
    assert_eq!(states.last(), Some(&State::Stopped));
}

fn only_the_host_cuts_a_backoff_short(trace: &Trace) {
    let mut requests = 0_usize;
    for &(_, fact) in &trace.0 {
        match fact {
            Fact::ReconnectAsked => requests += 1,
            Fact::BackoffCutShort => {
                requests = requests.checked_sub(1).expect("a backoff ended early, unasked");
            }
            _ => {}
        }
    }
}

fn shutdown_is_prompt_and_final(trace: &Trace) {
    let mut rest = trace.0.iter().skip_while(|(_, fact)| *fact != Fact::ShutdownAsked);
    let Some(&(asked, _)) = rest.next() else { return };
    for &(at, fact) in rest {
        match fact {
            Fact::Dialled => panic!("an attempt began after the shutdown"),
            Fact::ShutdownDone if at > asked + LONGEST_SHUTDOWN => {
                // Only a later shutdown, which returns at once, may end this late.
                let again = trace.0.contains(&(at, Fact::ShutdownAsked));
                assert!(again, "the shutdown took {:?}", at - asked);
            }
            _ => {}
        }
    }
}

#[derive(Debug)]
struct Call {
    number: usize,
    kind: CallKind,
    began: Duration,
    /// When it began, or last heard of progress.
    heard: Duration,
    /// The session of each run.
    runs: Vec<usize>,
    dialogues: usize,
    results: usize,
    errors: usize,
    has_timed_out: bool,
    is_task: bool,
    polls: usize,
    ended: Option<Duration>,
    /// `None` if the host dropped it.
    outcome: Option<Result<usize, Delivery>>,
}

fn calls(trace: &Trace) -> impl Iterator<Item = Call> {
    let mut calls = BTreeMap::new();
    for &(at, fact) in &trace.0 {
        match fact {
            Fact::Called { call, kind } => drop(calls.insert(call, Call::new(call, kind, at))),
            Fact::Ran { call, .. }
            | Fact::AskedForInput { call }
            | Fact::Progressed { call }
            | Fact::Replied { call, .. }
            | Fact::Ended { call, .. }
            | Fact::TimedOut { call }
            | Fact::BecameTask { call, .. }
            | Fact::Polled { call }
            | Fact::Dropped { call } => calls.get_mut(&call).unwrap().learn(at, fact),
            _ => {}
        }
    }
    calls.into_values()
}

impl Call {
    fn new(number: usize, kind: CallKind, began: Duration) -> Self {
        let (runs, dialogues, results, errors, has_timed_out, is_task, polls, ended, outcome) =
            Default::default();
        Self {
            number,
            kind,
            began,
            heard: began,
            runs,
            dialogues,
            results,
            errors,
            has_timed_out,
            is_task,
            polls,
            ended,
            outcome,
        }
    }

    fn learn(&mut self, at: Duration, fact: Fact) {
        match fact {
            // A call that may be repeated is sent again if its handle was lost on the way.
            Fact::Ran { .. } if self.polls > 0 => panic!("a task was started twice: {self:?}"),
            Fact::Ran { session, .. } => self.runs.push(session),
            Fact::Polled { .. } => {
                assert!(self.ended.is_none(), "a task is polled on: {self:?}");
                self.polls += 1;
            }
            Fact::AskedForInput { .. } => self.dialogues += 1,
            _ if self.ended.is_some() => {}
            Fact::BecameTask { .. } => self.is_task = true,
            Fact::TimedOut { .. } => self.has_timed_out = true,
            Fact::Progressed { .. } => self.heard = at,
            Fact::Replied { error: true, .. } => self.errors += 1,
            Fact::Replied { .. } => self.results += 1,
            Fact::Ended { outcome, .. } => (self.ended, self.outcome) = (Some(at), Some(outcome)),
            _ => self.ended = Some(at),
        }
    }

    fn ends_by_its_deadline(&self, plan: &Plan, trace: &Trace) {
        let is_own_pause = |(at, fact): &&(Duration, Fact)| {
            matches!(fact, Fact::Paused(_)) && *at >= self.began && Some(*at) <= self.ended
        };
        let pauses = trace.0.iter().filter(is_own_pause).count() as u32;
        let least = plan.timeout.saturating_sub((plan.timeout / 8 + TIMER_SLACK) * pauses);
        let is_early = self.has_timed_out && self.ended < Some(self.began + least);
        assert!(!is_early, "a pause of the host was held against the server: {self:?}");
        let deadline = (self.heard + plan.timeout).min(self.began + plan.timeout * CEILING);
        let in_time = self.ended.is_some_and(|ended| ended <= deadline + TICK + GRACE * pauses);
        assert!(in_time, "a call outlived its deadline of {deadline:?}: {self:?}");
    }

    fn runs_at_most_once(&self) {
        let once = self.runs.len() <= 1 && self.dialogues <= 1;
        assert!(
            once || matches!(self.kind, CallKind::Read | CallKind::ToolSafeToRepeat),
            "a call ran twice: {self:?}"
        );
    }

    fn tells_the_truth(&self) {
        let true_to_the_server = match self.outcome {
            Some(Ok(number)) => number == self.number && self.results > 0,
            Some(Err(Delivery::NotRun)) => self.runs.is_empty() && self.dialogues == 0,
            Some(Err(Delivery::Answered)) => self.errors > 0,
            _ => true,
        };
        assert!(true_to_the_server, "a call's outcome is a lie: {self:?}");
    }

    fn ends_with_its_session(&self, trace: &Trace) {
        let (CallKind::Tool, &[session]) = (self.kind, &self.runs[..]) else { return };
        let ends = [Fact::Lost { session }, Fact::Closed { session }];
        let (over, _) = trace.0.iter().find(|(_, fact)| ends.contains(fact)).unwrap();
        assert!(self.ended <= Some(*over), "a call outlived its session: {self:?}");
    }
}

/// What a run must sometimes contain for the checks above to mean anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Situation {
    Calls,
    Succeeded,
    NotRun,
    Unknown,
    Answered,
    Dropped,
    Repeated,
    Transition(&'static str, &'static str),
    Fault(Fault),
    Status(u16),
    Paused,
    Task(Fate),
}

pub fn expected_situations() -> impl Iterator<Item = Situation> {
    use Situation::{Answered, Dropped, NotRun, Repeated, Succeeded, Unknown};
    [Succeeded, NotRun, Unknown, Answered, Dropped, Repeated]
        .into_iter()
        .chain(TRANSITIONS.map(|(from, to)| Situation::Transition(from.as_str(), to.as_str())))
        .chain(FAULTS.map(Situation::Fault))
        .chain(LATE_STATUSES.map(Situation::Status))
        .chain([Situation::Paused, Situation::Task(Fate::Completes)])
        .chain(BAD_FATES.map(Situation::Task))
}

pub fn count_situations(trace: &Trace, counts: &mut BTreeMap<Situation, u64>) {
    let mut count = |situation| *counts.entry(situation).or_default() += 1;
    for call in calls(trace) {
        count(Situation::Calls);
        count(match call.outcome {
            Some(Ok(_)) => Situation::Succeeded,
            Some(Err(Delivery::NotRun)) => Situation::NotRun,
            Some(Err(Delivery::Answered)) => Situation::Answered,
            Some(Err(_)) => Situation::Unknown,
            None => Situation::Dropped,
        });
        if call.runs.len() > 1 {
            count(Situation::Repeated);
        }
    }
    for pair in states(trace).windows(2) {
        count(Situation::Transition(pair[0].as_str(), pair[1].as_str()));
    }
    for &(_, fact) in &trace.0 {
        match fact {
            Fact::Fault { fault, .. } => count(Situation::Fault(fault)),
            Fact::Status(status) => count(Situation::Status(status)),
            Fact::BecameTask { fate, .. } => count(Situation::Task(fate)),
            Fact::Paused(_) => count(Situation::Paused),
            _ => {}
        }
    }
}
