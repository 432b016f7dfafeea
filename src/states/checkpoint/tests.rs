use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use rand::{SeedableRng, rngs::SmallRng};

use super::*;
use crate::states::{Degraded, RecycleReason, State};

const SECOND: Duration = Duration::from_secs(1);

/// An endpoint without its I/O.
#[derive(Clone)]
struct Rig {
    checkpoint: Checkpoint,
    now: Instant,
    rng: SmallRng,
}

impl Rig {
    fn new(policy: Policy) -> Self {
        let (checkpoint, rng) = (Checkpoint::new(policy), SmallRng::seed_from_u64(1));
        Self { checkpoint, now: Instant::now(), rng }
    }

    /// A state that knows nothing of what has happened, and has a far laxer policy.
    fn forged(&self) -> Connecting {
        Connecting::new(Policy::new().max_initial_retries(1000), self.now)
    }

    /// Waits until `held` is launched, and says how long that took.
    fn launch(&mut self, held: &mut Connecting) -> (Version, Duration) {
        let asked_at = self.now;
        if let Some(version) = self.checkpoint.launch(held, self.now, &mut self.rng) {
            return (version, Duration::ZERO);
        }
        self.now = held.starts_at();
        (self.checkpoint.launch(held, self.now, &mut self.rng).unwrap(), self.now - asked_at)
    }

    fn connect(&mut self) -> (Connected<()>, Health, Version) {
        let (mut held, health) = (self.forged(), Health::default());
        let (version, _) = self.launch(&mut held);
        let mut connected = held.established((), self.now);
        connected.health = Some(health.clone());
        let version = self.checkpoint.save(version, Seen::Connected(&connected));
        (connected, health, version)
    }

    fn end(&mut self, version: Version, failure: Option<Failure>) {
        self.checkpoint.end(version, failure, self.now, &mut self.rng);
    }

    fn next(&self) -> Connecting {
        self.checkpoint.clone().connecting(self.now, &mut self.rng.clone())
    }
}

fn failure(kind: FailureKind) -> Failure {
    Failure::new(kind, "it broke")
}

#[track_caller]
fn assert_about(wait: Duration, seconds: u32) {
    assert!((SECOND * seconds * 4 / 5..=SECOND * seconds * 6 / 5).contains(&wait), "{wait:?}");
}

#[test]
fn an_attempt_that_is_dropped_or_replaced_is_paid_for_as_one_that_failed() {
    for is_dropped in [false, true] {
        let mut rig = Rig::new(Policy::new());
        for seconds in [0, 1, 2, 4, 300, 1] {
            let (version, wait) = rig.launch(&mut rig.forged());
            assert_about(wait, seconds);
            assert!(rig.checkpoint.is_attempting(version));
            if is_dropped {
                rig.end(version, None);
                assert!(!rig.checkpoint.is_attempting(version));
            }
        }
    }
}

#[test]
fn an_attempt_that_the_host_never_concludes_is_paid_for_by_its_real_failure() {
    let mut rig = Rig::new(Policy::new());
    let (version, _) = rig.launch(&mut rig.forged());
    rig.end(version, Some(failure(FailureKind::Malware)));
    assert_about(rig.next().starts_at() - rig.now, 300);
    assert_eq!(
        rig.launch(&mut Recycled::lazy(Policy::new(), rig.now).wake(rig.now)).1,
        10 * SECOND
    );
}

#[test]
fn a_session_that_is_dropped_costs_budget_unless_the_server_has_proven_it() {
    for (is_proven, retries_left) in [(false, 3), (true, 5)] {
        let mut rig = Rig::new(Policy::new());
        for _ in 0..2 {
            let (connected, health, version) = rig.connect();
            assert!(!connected.prove().status().is_proven());
            is_proven.then(|| health.prove());
            rig.end(version, None);
        }
        assert_eq!(rig.next().status().retries_left(), retries_left);
    }
}

#[test]
fn a_request_to_reconnect_is_free_unless_the_session_was_lost_before() {
    for (is_lost, retries_left) in [(false, 5), (true, 4)] {
        let mut rig = Rig::new(Policy::new());
        let (connected, health, version) = rig.connect();
        is_lost.then(|| health.lose(failure(FailureKind::Exited)));
        let mut held = connected.reconnect(rig.now).0;
        rig.end(version, None);
        health.lose(failure(FailureKind::Closed));
        rig.launch(&mut held);
        assert_eq!(held.status().retries_left(), retries_left);
    }
}

#[test]
fn a_state_whose_session_is_gone_says_so() {
    let (connected, health, _) = Rig::new(Policy::new()).connect();
    health.prove();
    assert!(connected.status().is_proven());
    health.lose(failure(FailureKind::Exited));
    let status = connected.status();
    assert_eq!((status.state(), status.reason()), (State::Degraded, Some("it broke")));
    assert!(!status.is_proven());
    assert!(health.is_same_as(&health.clone()) && !health.is_same_as(&Health::default()));
}

#[test]
fn a_saved_state_counts_and_a_report_about_an_earlier_one_does_not() {
    let mut rig = Rig::new(Policy::new());
    let (earlier, _, stale) = rig.connect();
    let (connected, _, version) = rig.connect();
    let (parked, ()) = earlier.lost(failure(FailureKind::Malware), rig.now, &mut rig.rng);
    rig.checkpoint.save(stale, Seen::<()>::Setback(&parked));
    rig.end(stale, None);
    let (recycled, ()) = connected.recycle(RecycleReason::Idle, rig.now);
    let saved = rig.checkpoint.save(version, Seen::<()>::Recycled(&recycled));
    assert_eq!((rig.next().status().retries_left(), rig.next().starts_at()), (4, rig.now));
    rig.checkpoint.save(saved, Seen::<()>::Setback(&parked));
    assert!(rig.next().wakes_parked_server());
}

#[test]
fn the_end_of_an_earlier_attempt_leaves_the_present_one_open() {
    let mut rig = Rig::new(Policy::new());
    let (earlier, _) = rig.launch(&mut rig.forged());
    let (present, _) = rig.launch(&mut rig.forged());
    rig.end(earlier, None);
    assert!(rig.checkpoint.is_attempting(present) && !rig.checkpoint.is_attempting(earlier));
}

#[test]
fn a_launch_keeps_what_only_the_host_knows() {
    let mut rig = Rig::new(Policy::new());
    let since = rig.now;
    let mut held = Recycled::lazy(Policy::new(), since).wake(since).request_reconnect(since);
    rig.now += SECOND;
    rig.launch(&mut held);
    assert!(held.status().publishes_tools() && held.status().since() == since);
    let setback = held.failed(failure(FailureKind::Exited), rig.now, &mut rig.rng);
    assert!(matches!(setback, Setback::Degraded(it) if it.retry_at() == rig.now));
    let mut later = rig.forged();
    rig.launch(&mut later);
    assert!(later.status().publishes_tools());
}

/// Launches an attempt that the host has asked for, and fails it with another request kept.
fn fail_with_a_kept_request(rig: &mut Rig) -> Degraded {
    let mut held = Recycled::lazy(Policy::new(), rig.now).reconnect(rig.now);
    let (version, _) = rig.launch(&mut held);
    let held = held.request_reconnect(rig.now);
    let setback = held.failed(failure(FailureKind::Exited), rig.now, &mut rig.rng);
    rig.checkpoint.save(version, Seen::<()>::Setback(&setback));
    let Setback::Degraded(degraded) = setback else { panic!("{setback:?}") };
    degraded
}

#[test]
fn a_kept_request_is_spent_by_the_next_launch_whichever_state_makes_it() {
    let mut rig = Rig::new(Policy::new());
    let mut retried = fail_with_a_kept_request(&mut rig).retry(rig.now);
    let (mut spare, mut forged) = (rig.next(), rig.forged());
    assert_eq!(rig.launch(&mut forged).1, SECOND);
    assert!(forged.is_attended());
    assert_about(rig.launch(&mut retried).1, 2);
    assert_about(rig.launch(&mut spare).1, 4);
    assert!(!retried.is_attended() && !spare.is_attended());
}

#[test]
fn a_call_does_not_hurry_a_kept_request() {
    let mut rig = Rig::new(Policy::new());
    drop(fail_with_a_kept_request(&mut rig));
    assert_eq!(rig.launch(&mut Recycled::lazy(Policy::new(), rig.now).wake(rig.now)).1, SECOND);
}

#[test]
fn a_state_that_is_launched_again_has_spent_its_request() {
    let mut rig = Rig::new(Policy::new());
    let mut held = Recycled::lazy(Policy::new(), rig.now).reconnect(rig.now);
    for seconds in [0, 1, 2, 4, 300] {
        assert_about(rig.launch(&mut held).1, seconds);
    }
}

#[test]
fn a_request_cannot_move_the_start_of_an_attempt_that_has_been_launched() {
    let mut rig = Rig::new(Policy::new());
    let (long_ago, mut held) = (rig.now, rig.forged());
    rig.now += 3600 * SECOND;
    rig.launch(&mut held);
    assert_eq!(held.request_reconnect(long_ago).starts_at(), rig.now);
}

#[test]
fn a_new_policy_outlasts_a_state_that_was_made_under_the_old_one() {
    let (mut rig, policy) = (Rig::new(Policy::new()), Policy::new().idle_timeout(SECOND));
    let (mut connected, _, version) = rig.connect();
    rig.checkpoint.set_policy(policy);
    rig.checkpoint.save(version, Seen::Connected(&connected));
    connected.set_policy(rig.checkpoint.policy());
    assert_eq!(connected.recycle_at(None), Some((rig.now + SECOND, RecycleReason::Idle)));
}

#[test]
fn nothing_opens_after_a_stop() {
    let mut rig = Rig::new(Policy::new());
    let mut held = rig.forged();
    let (version, _) = rig.launch(&mut held);
    assert!(!rig.checkpoint.is_stopped());
    rig.checkpoint.stop();
    rig.checkpoint.save(version, Seen::Connected(&held.established((), rig.now)));
    let (later, wait) = rig.launch(&mut rig.forged());
    assert!(rig.checkpoint.is_stopped() && !rig.checkpoint.is_attempting(later) && wait.is_zero());
}

mod search {
    use super::*;

    /// What a host can make of one launch, short of asking to reconnect.
    fn play(rig: &mut Rig, choice: u32) -> (Duration, bool) {
        let (mut held, health) = (rig.forged(), Health::default());
        let (mut version, wait) = rig.launch(&mut held);
        if choice >= 3 {
            let mut connected = held.established((), rig.now).prove();
            connected.health = Some(health.clone());
            version = rig.checkpoint.save(version, Seen::Connected(&connected));
        }
        match choice {
            0 | 3 => {}
            1 | 4 => rig.end(version, None),
            2 => rig.end(version, Some(failure(FailureKind::Exited))),
            _ => {
                health.lose(failure(FailureKind::Exited));
                rig.end(version, None);
            }
        }
        (wait, choice >= 3)
    }

    #[test]
    fn no_seven_launches_of_a_server_that_never_answers_outrun_the_budget() {
        let policy = Policy::new().max_initial_retries(1).max_reconnects(2);
        let mut longest_runs = HashSet::new();
        let mut unvisited = vec![(Rig::new(policy), 0, 0, false)];
        while let Some((rig, depth, run, had_connected)) = unvisited.pop() {
            for choice in (0..6).filter(|_| depth < 7) {
                let mut rig = rig.clone();
                let (wait, has_connected) = play(&mut rig, choice);
                let run = if wait >= 240 * SECOND { 1 } else { run + 1 };
                assert!(run <= if had_connected { 4 } else { 2 }, "{:?}", rig.checkpoint);
                longest_runs.insert(run);
                unvisited.push((rig, depth + 1, run, had_connected || has_connected));
            }
        }
        assert!(longest_runs.contains(&4));
    }
}
