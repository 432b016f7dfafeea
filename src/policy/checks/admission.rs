//! A waiting call in any series of states, and a session's use under any series of calls.

use std::time::Duration;

use super::{at, bit, pick};
use crate::{
    policy::{
        Policy,
        admission::{Access, Caller, Decision, Entry, Occupancy, Setbacks, Waiter},
        liveness::Liveness,
        precedence::Commands,
    },
    states::{
        Connecting,
        supervision::{Awaited, review},
    },
};

/// Each pair of bytes is what the call finds when it wakes: the state, and then the commands and the setbacks before it.
pub(crate) fn check_waiting(caller: u8, script: &[(u8, u8)]) {
    let caller = pick(&[Caller::Call, Caller::Task, Caller::Ready], caller);
    let [cooled, cooling] =
        [1, 2].map(|end| Access::Parked { wakeable_at: at(end), can_recheck: false });
    let [open, held, closed] = [Entry::Open, Entry::Held, Entry::Closed].map(Access::Session);
    let [pending, waking] = [false, true].map(|wakes_parked| Access::Pending { wakes_parked });
    let states =
        [open, held, closed, pending, waking, cooled, cooling, Access::Recycled, Access::Stopped];
    let (mut waiter, mut setbacks) = (Waiter::new(caller), Setbacks::default());
    let (mut has_met_parked, mut is_hopeless, mut has_seen_failure) = (false, false, false);
    for (look, &(state, detail)) in script.iter().enumerate() {
        let (access, has_parked) = (pick(&states, state), bit(detail, 0));
        let has_failed = has_parked || bit(detail, 1);
        let commands = Commands { stop: bit(detail, 2), reconnect: bit(detail, 3), wake: false };
        setbacks.all += u64::from(has_failed);
        setbacks.parks += u64::from(has_parked);
        is_hopeless |= look > 0 && (has_parked || (has_failed && has_met_parked));
        let is_parked = [cooled, cooling].contains(&access);
        has_seen_failure |= look > 0 && has_failed;
        // A failure that leads to `Parked` counts as a park, so no server has this history.
        let meets_parked = (is_parked || access == waking) && caller != Caller::Ready;
        if meets_parked && has_seen_failure && !has_met_parked && !is_hopeless {
            return;
        }
        let may_wake = access == Access::Recycled || (access == cooled && caller != Caller::Ready);
        let is_stopped = commands.stop || access == Access::Stopped;
        let decision = waiter.decide(access, commands, setbacks, || at(1));
        let is_right = match decision {
            Decision::Stopped => is_stopped,
            _ if is_stopped => false,
            Decision::Go => access == open && !commands.reconnect,
            Decision::Fail => is_hopeless || (is_parked && !may_wake && !commands.reconnect),
            Decision::Wake => !is_hopeless && may_wake && !commands.reconnect,
            // Something must be under way that ends the wait.
            Decision::Wait => {
                !is_hopeless
                    && (commands.reconnect || [held, closed, pending, waking].contains(&access))
            }
        };
        assert!(is_right, "{decision:?} for {caller:?} in {access:?} with {commands:?}");
        assert!(access != open || commands.stop || commands.reconnect || decision == Decision::Go);
        if !matches!(decision, Decision::Wait | Decision::Wake) {
            return;
        }
        has_met_parked |= meets_parked;
    }
}

/// Each byte is one event while a server is parked for want of a login: a call comes, a login is
/// stored, the lifecycle task takes a step, a waiting call wakes, or the cooldown ends.
pub(crate) fn check_rechecks(script: &[u8]) {
    let (mut commands, mut setbacks) = (Commands::default(), Setbacks::default());
    // What the recheck under way has read, and each call with whether a login came before it.
    let (mut recheck, mut calls) = (None, Vec::new());
    let (mut has_login, mut is_awake, mut now, mut arrivals) = (false, false, 1, 0);
    // The last steps add nothing new, and must leave no call waiting on a parked server.
    for byte in script.iter().chain([2, 3].repeat(4).iter()) {
        match byte % 5 {
            0 => {
                calls.push((Waiter::new(Caller::Call), has_login));
                arrivals += 1;
            }
            1 => has_login = true,
            2 => match recheck.take() {
                Some(true) => is_awake = true,
                Some(false) => setbacks.failed_recheck = setbacks.rechecks,
                None if commands.next(false, false).is_none() => {}
                None if now > 1 => is_awake = true,
                None => (recheck, setbacks.rechecks) = (Some(has_login), setbacks.rechecks + 1),
            },
            4 => now = 2,
            _ => {}
        }
        if is_awake {
            return assert!(has_login || now > 1, "the cooldown did not hold");
        }
        let looking = match byte % 5 {
            0 => calls.len() - 1,
            3 => 0,
            _ => calls.len(),
        };
        let access = Access::Parked { wakeable_at: at(2), can_recheck: true };
        for (mut waiter, came_after_login) in calls.split_off(looking) {
            let decision = waiter.decide(access, commands, setbacks, || at(now));
            commands.wake |= decision == Decision::Wake;
            match decision {
                Decision::Wake | Decision::Wait => calls.push((waiter, came_after_login)),
                Decision::Fail => assert!(!came_after_login, "a call was refused after a login"),
                Decision::Go | Decision::Stopped => panic!("{decision:?} on a parked server"),
            }
        }
        assert!(setbacks.rechecks <= arrivals, "a recheck that no call asked for");
    }
    assert!(calls.is_empty(), "a call waits for nothing");
}

/// Each byte is one event in a session with an idle timeout of 2 s and a lifetime of 3 s.
pub(crate) fn check_recycling(script: &[u8]) {
    let policy =
        Policy::new().idle_timeout(Duration::from_secs(2)).max_lifetime(Duration::from_secs(3));
    let state = Connecting::new(policy, at(0)).established((), at(0));
    let (mut liveness, mut occupancy) =
        (Liveness::new(Duration::from_secs(30)), Occupancy::default());
    let (mut calls, mut tasks, mut now, mut used_at) = (0, 0, 0, 0);
    for byte in script {
        match byte % 6 {
            0 => now += 1,
            1 => now += 2,
            2 if occupancy.entry(false, tasks > 0) == Entry::Open => {
                occupancy.enter();
                calls += 1;
            }
            3 if calls > 0 => {
                (calls, used_at) = (calls - 1, now);
                assert_eq!(occupancy.leave(at(now)), calls == 0);
            }
            4 if calls > 0 => tasks = 1,
            5 => tasks = 0,
            _ => {}
        }
        let review = review(
            &state,
            &mut liveness,
            &mut occupancy,
            Awaited { open_tasks: tasks, ..Awaited::default() },
            at(now),
        );
        let due_at = (used_at + 2).min(3);
        let is_due = now >= due_at;
        assert_eq!(
            review.recycle.is_some(),
            is_due && calls + tasks == 0,
            "recycling is early or late"
        );
        if review.recycle.is_some() {
            assert_eq!((occupancy.entry(false, true), review.probe), (Entry::Closed, None));
            return assert_eq!(occupancy.recycle(None, 1), review.recycle, "the verdict changed");
        }
        assert_eq!(review.recycling_waits, is_due, "the supervisor is not woken");
        let silence_at = occupancy.last_call_end().map(|_| used_at + 5);
        let next = [due_at, 6, 30].into_iter().chain(silence_at).filter(|due| *due > now).min();
        assert_eq!(review.next, next.map(at), "the supervisor sleeps too long, or too little");
        let entry = if now >= 6 { Entry::Held } else { Entry::Open };
        assert_eq!(
            occupancy.entry(false, false),
            entry,
            "calls are not held at twice the lifetime"
        );
        assert_eq!(
            (occupancy.entry(false, true), occupancy.entry(true, true)),
            (Entry::Open, Entry::Held)
        );
    }
    occupancy.close();
    assert_eq!(occupancy.entry(false, true), Entry::Closed);
}
