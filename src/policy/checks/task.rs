//! A task under any series of statuses and failed polls, and a server request among any calls.

use std::time::Duration;

use super::{bit, pick};
use crate::policy::{
    attribution::Abandoned,
    task::{Miss, Polling, Step, TaskForm, TaskState::*},
};

const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// Each pair of bytes is what one poll or notification brings.
pub(crate) fn check_polling(setting: u8, script: &[(u8, u8)]) {
    let form = pick(&[TaskForm::Core, TaskForm::Extension], setting);
    let (timeout, ceiling) = pick(&[(300_000, 60_000), (10_000, 5000), (50, 100)], setting / 2);
    let mut polling = Polling::new(form, ms(timeout));
    let (mut interval, mut misses, mut refusals) = (ceiling.min(1000), 0, 0);
    for &(event, detail) in script {
        assert_eq!(polling.request_timeout(ms(1)), ms(1 << misses.min(10)));
        let named = pick(&[None, Some(0), Some(2000), Some(1 << 40)], detail);
        let Some(&state) =
            [Working, InputRequired, Completed, Failed, Cancelled].get(usize::from(event % 8))
        else {
            let miss =
                pick(&[Miss::Refused, Miss::Final, Miss::Unreachable(named.map(ms))], event % 8);
            refusals += u8::from(miss == Miss::Refused);
            let Some(wait) = polling.missed(miss) else {
                return assert!(
                    miss == Miss::Final || refusals == 3,
                    "a lost session ends the call"
                );
            };
            assert!(miss != Miss::Final && refusals < 3, "a hopeless task is polled on");
            let asked = named.filter(|_| miss != Miss::Refused).unwrap_or(0);
            assert_eq!(wait, ms((interval << misses.min(10)).min(ceiling).max(asked)));
            misses += 1;
            continue;
        };
        (interval, misses, refusals) = (named.unwrap_or(interval).clamp(100, ceiling), 0, 0);
        let (has_outcome, is_polled, is_core) =
            (bit(detail, 2), bit(detail, 3), form == TaskForm::Core);
        let step = polling.seen(state, named.map(ms), has_outcome, is_polled);
        let has_ended = matches!(state, Completed | Failed);
        let is_right = match step {
            // Only a notification may be followed at once, so polls never come in a busy loop.
            Step::Poll(Duration::ZERO) => has_ended && !has_outcome && !is_polled && !is_core,
            Step::Poll(wait) => state == Working && wait == ms(interval),
            Step::Answer(wait) => state == InputRequired && !is_core && wait == ms(interval),
            Step::AwaitRequests(wait) => state == InputRequired && is_core && wait == ms(interval),
            Step::TakeOutcome => has_ended && has_outcome,
            Step::FetchOutcome => has_ended && !has_outcome && is_core,
            Step::Malformed => has_ended && !has_outcome && is_polled && !is_core,
            Step::Cancelled => state == Cancelled,
        };
        assert!(is_right, "{step:?} for {state:?} in {form:?}");
    }
}

/// Each byte is one event in a session. A server request is never given to a call that may not have asked it.
pub(crate) fn check_attribution(script: &[u8]) {
    let (mut abandoned, mut in_flight, mut given_up) =
        (Abandoned::default(), Vec::new(), Vec::new());
    let (mut open_tasks, mut dropped_tasks) = (0, 0);
    for (id, byte) in (0..).zip(script) {
        match byte % 7 {
            0 => in_flight.push(id),
            1 => _ = in_flight.pop(),
            2 => given_up.extend(in_flight.pop().inspect(|id| abandoned.add_call(*id))),
            3 => assert_eq!(
                abandoned.replied(*given_up.last().unwrap_or(&id)),
                given_up.pop().is_some()
            ),
            4 => open_tasks += 1,
            5 if open_tasks > 0 => open_tasks -= 1,
            6 if open_tasks > 0 => {
                abandoned.add_task();
                (open_tasks, dropped_tasks) = (open_tasks - 1, dropped_tasks + 1);
            }
            _ => {}
        }
        let is_certain = in_flight.len() == 1 && given_up.len() + open_tasks + dropped_tasks == 0;
        assert_eq!(
            abandoned.sole(in_flight.iter(), open_tasks),
            in_flight.first().filter(|_| is_certain)
        );
        if given_up.len() == 1024 {
            return;
        }
    }
}
