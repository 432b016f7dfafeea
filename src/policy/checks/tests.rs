use std::time::Duration;

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use super::{liveness::Server, *};
use crate::{
    policy::{
        Failure, FailureKind, Policy, RecycleReason,
        admission::{
            Access, Caller, Decision, Entry, Occupancy, Setbacks, Waiter, can_recheck, has_room,
        },
        attribution::Abandoned,
        delivery::{Cause, Cut, FailedSending, Written, ends_session, is_throttle},
        liveness::{AfterProbe, CallEnd, Liveness, Probe, ProbeEnd},
        precedence::{Action, Commands},
        task::Miss,
    },
    states::{
        Connecting,
        supervision::{Awaited, Review, review},
    },
    util::countdown::{Countdown, Passed},
};

fn bytes(most: usize) -> impl Strategy<Value = Vec<u8>> {
    vec(any::<u8>(), 0..most)
}

/// The events of a server that never sets itself frozen or refusing.
fn history() -> impl Strategy<Value = Vec<u8>> {
    vec(0..15_u8, 0..40)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_frozen_server_is_replaced_however_the_host_calls(gave_list: bool, history in history(), habit in vec(0..7_u8, 0..5)) {
        liveness::check(gave_list, &history, Server::Frozen, &habit);
    }

    #[test]
    fn a_server_that_keeps_replying_is_never_judged_hung(history in history(), habit in vec(1..3_u8, 0..3)) {
        liveness::check(true, &history, Server::Erratic, &[&habit[..], &[3]].concat());
    }

    #[test]
    fn a_session_that_refuses_its_own_list_is_replaced(history in history(), habit in vec(0..15_u8, 0..5)) {
        liveness::check(true, &history, Server::Refusing, &habit);
    }

    #[test]
    fn a_pause_of_the_host_is_not_held_against_the_server(timeout: u8, script in bytes(40)) {
        countdown::check(timeout, &script);
    }

    #[test]
    fn a_call_that_may_have_run_is_never_taken_for_one_that_did_not(is_repeatable: bool, script in vec((0..40_u8, any::<u8>()), 0..5)) {
        delivery::check(is_repeatable, &script);
    }

    #[test]
    fn a_call_waits_only_while_that_can_help(caller: u8, script in vec(any::<(u8, u8)>(), 0..8)) {
        admission::check_waiting(caller, &script);
    }

    #[test]
    fn a_task_is_polled_at_a_bounded_pace_until_it_ends(setting: u8, script in vec(any::<(u8, u8)>(), 0..20)) {
        task::check_polling(setting, &script);
    }

    #[test]
    fn a_server_request_goes_to_a_call_only_if_nothing_else_can_have_asked(script in bytes(20)) {
        task::check_attribution(&script);
    }

    #[test]
    fn a_session_is_recycled_as_soon_as_it_is_due_and_unused(script in bytes(30)) {
        admission::check_recycling(&script);
    }
}

/// Exhaustive, where the properties above sample.
mod search {
    use std::collections::HashSet;

    use super::{
        liveness::{EVENTS, REPLACED_WITHIN, World},
        *,
    };

    /// Every script of `length` letters.
    fn scripts<T: Copy>(letters: &[T], length: u32) -> impl Iterator<Item = Vec<T>> {
        let letter =
            move |number: usize, place| letters[number / letters.len().pow(place) % letters.len()];
        (0..letters.len().pow(length))
            .map(move |number| (0..length).map(|place| letter(number, place)).collect())
    }

    fn pairs(firsts: impl Iterator<Item = u8>, seconds: u8) -> Vec<(u8, u8)> {
        firsts.flat_map(|first| (0..seconds).map(move |second| (first, second))).collect()
    }

    #[test]
    fn liveness_keeps_its_promises_in_every_world() {
        let mut unvisited = vec![World::new(false), World::new(true)];
        let mut seen: HashSet<_> = unvisited.iter().cloned().collect();
        while let Some(world) = unvisited.pop() {
            for event in EVENTS {
                let mut next = world.clone();
                next.step(event);
                if seen.insert(next.clone()) {
                    unvisited.push(next);
                }
            }
        }
        let longest = seen.iter().map(|world| world.broken_for).max().unwrap();
        println!("{} worlds; a broken server lasts {longest} s of {REPLACED_WITHIN} s", seen.len());
        assert!(seen.iter().any(|world| world.is_lost) && longest > REPLACED_WITHIN / 2);
    }

    #[test]
    fn every_status_and_every_series_of_failures_keeps_at_most_once() {
        let failures = pairs([0, 1, 2, 4, 11, 32].into_iter(), 6);
        for is_repeatable in [false, true] {
            (0..=u8::MAX).for_each(|kind| _ = delivery::check(is_repeatable, &[(kind, 2)]));
            let sendings =
                scripts(&failures, 3).map(|script| delivery::check(is_repeatable, &script));
            assert_eq!(sendings.max(), Some(3 + usize::from(is_repeatable)));
        }
    }

    #[test]
    fn every_two_states_that_a_waiting_call_meets_are_decided_rightly() {
        for script in scripts(&pairs(0..9, 16), 2) {
            (0..3).for_each(|caller| admission::check_waiting(caller, &script));
        }
    }

    #[test]
    fn no_call_after_a_login_is_refused_by_the_cooldown_in_any_eight_events() {
        scripts(&[0, 1, 2, 3, 4], 8).for_each(|script| admission::check_rechecks(&script));
    }

    #[test]
    fn every_seven_events_of_a_session_recycle_it_rightly() {
        scripts(&[0, 1, 2, 3, 4, 5], 7).for_each(|script| admission::check_recycling(&script));
    }

    #[test]
    fn every_two_polls_of_a_task_and_every_six_events_before_a_server_request_are_decided_rightly()
    {
        for script in scripts(&pairs(0..8, 16), 2) {
            (0..6).for_each(|setting| task::check_polling(setting, &script));
        }
        scripts(&[0, 1, 2, 3, 4, 5, 6], 6).for_each(|script| task::check_attribution(&script));
    }

    #[test]
    fn every_three_polls_at_a_countdown_count_rightly() {
        for script in scripts(&Vec::from_iter(0..32), 3) {
            (0..4).for_each(|timeout| countdown::check(timeout, &script));
        }
    }
}

#[test]
fn a_host_that_is_always_late_still_sees_its_timeout() {
    countdown::check(0, &[1; 1000]);
}

/// The milliseconds that are left after each poll, when each comes `late` milliseconds late.
fn left_after_polls(timeout: u64, late: &[u64]) -> Vec<u128> {
    let mut countdown = Countdown::new(Duration::from_millis(timeout), Duration::MAX);
    let poll = |late: &u64| {
        let total = countdown.next_poll(false).unwrap() + Duration::from_millis(*late);
        countdown.advance(Passed { total, ..Passed::default() });
        countdown.left().as_millis()
    };
    late.iter().map(poll).collect()
}

#[test]
fn a_timeout_runs_out_in_eight_polls() {
    assert_eq!(left_after_polls(1600, &[0; 8]), [1400, 1200, 1000, 800, 600, 400, 200, 0]);
}

#[test]
fn three_pauses_get_time_to_read_what_came_and_one_that_needs_none_is_not_counted() {
    assert_eq!(left_after_polls(800, &[700; 5]), [700, 700, 700, 700, 600]);
}

#[test]
fn stop_beats_loss_which_beats_reconnect_which_beats_a_call_which_beats_the_timer() {
    let order = [Action::Stop, Action::Advance, Action::Reconnect, Action::Wake, Action::Advance];
    for due in 0..32 {
        let asked = Commands { stop: bit(due, 0), reconnect: bit(due, 2), wake: bit(due, 3) };
        let [mut waiting, mut begun] = [asked; 2];
        let winner = waiting.next(bit(due, 1), bit(due, 4));
        assert_eq!(winner.as_ref(), order.get(due.trailing_zeros() as usize));
        assert_eq!(waiting, Commands { wake: false, ..asked });
        begun.attempt_began();
        assert_eq!(begun, Commands { stop: asked.stop, ..Commands::default() });
    }
}

#[test]
fn as_many_calls_may_wait_as_may_run_and_a_returning_one_always() {
    assert_eq!([4, 5].map(|waiting| has_room(waiting, 3, 2, false)), [true, false]);
    assert!(has_room(100, 3, 0, true));
}

const CUT: Cut =
    Cut { is_unseen: false, is_repeatable: false, was_reused: false, is_http2: false, moves: 0 };
const STALE: Cut = Cut { was_reused: true, ..CUT };

#[test]
fn only_the_cut_of_a_reused_http1_connection_closes_the_idle_ones() {
    let cuts = [STALE, CUT, Cut { is_http2: true, ..STALE }, Cut { is_http2: true, ..CUT }];
    assert_eq!(cuts.map(Cut::clears_pool), [true, false, false, false]);
}

#[test]
fn a_request_that_the_server_may_have_seen_moves_on_once_and_only_if_it_may_be_repeated() {
    let repeatable = Cut { is_repeatable: true, ..STALE };
    assert!(repeatable.moves_on());
    let stay = [
        STALE,
        Cut { is_http2: true, ..STALE },
        Cut { moves: 1, ..repeatable },
        Cut { was_reused: false, ..repeatable },
    ];
    assert_eq!(stay.map(Cut::moves_on), [false; 4]);
}

#[test]
fn an_unseen_request_moves_on_twenty_times_but_not_from_a_new_http1_connection() {
    for cut in [STALE, Cut { is_http2: true, ..CUT }] {
        let moves_on = |moves| Cut { is_unseen: true, moves, ..cut }.moves_on();
        assert_eq!([0, 19, 20].map(moves_on), [true, true, false]);
    }
    assert!(!Cut { is_unseen: true, ..CUT }.moves_on());
}

#[test]
fn a_written_request_has_not_run_only_where_the_server_or_the_connection_says_so() {
    use Written::*;
    let conflict = |code, text| Conflict { code, text };
    for written in [
        Redirect(307),
        Redirect(308),
        Unprocessed,
        CertificateRejected,
        conflict(Some(-32001), "Sitzung unbekannt"),
        conflict(Some(-32000), "Bad Request: No valid session ID provided"),
        conflict(None, "Session not found"),
    ] {
        assert!(written.is_not_run(), "{written:?}");
    }
    for written in [
        Redirect(301),
        Redirect(302),
        Redirect(303),
        Cut,
        Status(409),
        conflict(None, ""),
        conflict(Some(32001), "the row was changed by another session"),
        conflict(Some(-32000), "Session expired"),
    ] {
        assert!(!written.is_not_run(), "{written:?}");
    }
}

#[test]
fn a_task_is_asked_about_again_only_while_that_can_help() {
    let wait = Duration::from_secs(7);
    let [passing, lasting, garbled] =
        [FailureKind::Closed, FailureKind::Malware, FailureKind::Malformed]
            .map(|kind| Failure::new(kind, "").with_retry_after(wait));
    for (cause, miss) in [
        (Cause::Connection(&passing), Miss::Unreachable(Some(wait))),
        (Cause::Parked(&passing), Miss::Unreachable(Some(wait))),
        (Cause::TimedOut, Miss::Unreachable(None)),
        (Cause::Refused, Miss::Refused),
        (Cause::Connection(&lasting), Miss::Final),
        (Cause::Connection(&garbled), Miss::Final),
        (Cause::InvalidParams, Miss::Final),
        (Cause::Other, Miss::Final),
    ] {
        let of = |session_ended, spans_sessions, time_left| {
            Miss::of(FailedSending {
                cause,
                may_have_run: true,
                session_ended,
                is_repeatable: false,
                spans_sessions,
                time_left,
            })
        };
        assert_eq!(
            [of(false, false, wait), of(false, true, wait), of(true, true, wait)],
            [miss; 3]
        );
        assert_eq!([of(true, false, wait), of(false, true, Duration::ZERO)], [Miss::Final; 2]);
    }
}

#[test]
fn only_a_failure_that_every_message_would_meet_ends_the_session() {
    use FailureKind::*;
    let ends = |kind| [false, true].map(|is_http| ends_session(&Failure::new(kind, ""), is_http));
    assert_eq!([SessionExpired, Unreachable, Status(401), Malware].map(ends), [[true; 2]; 4]);
    assert_eq!([Closed, Timeout, Status(403), Status(502)].map(ends), [[false; 2]; 4]);
    assert_eq!(ends(Dns), [false, true]);
    assert!(!ends_session(&Failure::new(Status(401), "").sparing_session(), true));
}

#[test]
fn waiting_to_be_ready_does_not_wake_a_parked_server() {
    let parked = Access::Parked { wakeable_at: at(0), can_recheck: false };
    let decisions = [Caller::Ready, Caller::Call].map(|caller| {
        Waiter::new(caller).decide(parked, Commands::default(), Setbacks::default(), || at(1))
    });
    assert_eq!(decisions, [Decision::Fail, Decision::Wake]);
}

#[test]
fn only_what_a_login_may_mend_is_rechecked() {
    let causes = [401, 403, 500].map(|status| Failure::new(FailureKind::Status(status), ""));
    assert_eq!(causes.each_ref().map(can_recheck), [true, true, false]);
}

#[test]
fn a_call_in_the_cooldown_asks_for_one_recheck_and_fails_only_with_that_one() {
    let parked = Access::Parked { wakeable_at: at(2), can_recheck: true };
    let mut waiter = Waiter::new(Caller::Call);
    let decisions = [(1, 0), (1, 1), (2, 1), (2, 2)].map(|(rechecks, failed_recheck)| {
        let setbacks = Setbacks { rechecks, failed_recheck, ..Setbacks::default() };
        waiter.decide(parked, Commands::default(), setbacks, || at(1))
    });
    assert_eq!(decisions, [Decision::Wake, Decision::Wake, Decision::Wait, Decision::Fail]);
}

#[test]
fn a_503_is_a_throttle_only_with_retry_after() {
    let status = |status| Failure::new(FailureKind::Status(status), "");
    let later = |code| status(code).with_retry_after(Duration::ZERO);
    let failures = [status(429), later(503), status(503), later(502)];
    assert_eq!(failures.each_ref().map(is_throttle), [true, true, false, false]);
}

fn listing_session() -> Liveness {
    let mut liveness = Liveness::new(Duration::from_secs(30));
    liveness.listed_tools();
    liveness
}

#[test]
fn a_server_that_refuses_pings_and_lists_is_proven_and_probed_by_its_list() {
    let mut liveness = listing_session();
    assert_eq!(
        (liveness.start_probe(false), liveness.start_probe(true)),
        (None, Some(Probe::Ping))
    );
    assert_eq!(liveness.probe_ended(ProbeEnd::Refused, at(0)), AfterProbe::Send(Probe::List));
    assert!(!liveness.is_proven());
    for second in 1..3 {
        assert_eq!(liveness.probe_ended(ProbeEnd::Result, at(second)), AfterProbe::Done);
        assert_eq!((liveness.is_proven(), liveness.checked_at()), (true, Some(at(second))));
        assert_eq!(liveness.start_probe(true), Some(Probe::List));
    }
}

#[test]
fn a_session_that_answers_pings_and_refuses_calls_is_judged_by_its_list() {
    for (list, next) in
        [(ProbeEnd::Refused, AfterProbe::Lost), (ProbeEnd::Unanswered, AfterProbe::Done)]
    {
        let mut liveness = listing_session();
        liveness.start_probe(true);
        assert_eq!(liveness.probe_ended(ProbeEnd::Result, at(0)), AfterProbe::Done);
        liveness.call_sent(at(0));
        liveness.call_ended(CallEnd::Refused, at(0));
        assert_eq!(liveness.start_probe(true), Some(Probe::Ping));
        assert_eq!(liveness.probe_ended(ProbeEnd::Result, at(0)), AfterProbe::Send(Probe::List));
        assert_eq!(liveness.probe_ended(list, at(0)), next);
    }
}

#[test]
fn a_server_at_work_gets_no_keepalive_until_one_of_its_calls_fails() {
    let mut liveness = listing_session();
    (0..2).for_each(|_| liveness.call_sent(at(0)));
    assert_eq!(liveness.start_probe(true), None);
    liveness.call_ended(CallEnd::Failed, at(0));
    assert_eq!(liveness.start_probe(true), Some(Probe::Ping));
}

#[test]
fn a_refused_list_is_forgiven_beside_a_result_and_in_a_session_that_never_gave_one() {
    let mut busy = listing_session();
    let mut listless = Liveness::new(Duration::from_secs(30));
    for liveness in [&mut busy, &mut listless] {
        liveness.start_probe(true);
        assert_eq!(liveness.probe_ended(ProbeEnd::Refused, at(0)), AfterProbe::Send(Probe::List));
    }
    busy.call_sent(at(0));
    busy.call_ended(CallEnd::Result, at(0));
    for mut liveness in [busy, listless] {
        assert_eq!(liveness.probe_ended(ProbeEnd::Refused, at(1)), AfterProbe::Done);
        assert!(liveness.is_proven() && !liveness.holds_calls());
    }
}

#[test]
fn short_drops_add_up_to_a_long_silence_of_five_seconds() {
    let mut liveness = listing_session();
    let drops = [0, 1, 2, 3, 4].map(|second| {
        liveness.call_sent(at(second));
        liveness.call_ended(CallEnd::Dropped, at(second + 1))
    });
    assert_eq!(drops, [false, false, false, false, true]);
}

#[test]
fn a_silence_counts_from_the_last_progress_and_only_while_a_reply_is_owed() {
    for (dropped_at, is_suspect) in [(14, false), (15, true)] {
        let (mut reporting, mut rested) = (listing_session(), listing_session());
        reporting.call_sent(at(0));
        reporting.heard(at(10));
        rested.heard(at(0));
        rested.call_sent(at(10));
        for mut liveness in [reporting, rested] {
            assert_eq!(liveness.call_ended(CallEnd::Dropped, at(dropped_at)), is_suspect);
        }
    }
}

#[test]
fn any_reply_clears_a_server_that_seemed_hung_and_only_a_result_one_that_refuses() {
    let mut liveness = listing_session();
    (0..2).for_each(|_| liveness.call_sent(at(0)));
    liveness.call_ended(CallEnd::TimedOut, at(1));
    assert!(liveness.holds_calls());
    liveness.heard(at(2));
    assert!(!liveness.holds_calls());
    liveness.start_probe(true);
    liveness.probe_ended(ProbeEnd::Refused, at(3));
    assert_eq!(liveness.probe_ended(ProbeEnd::Refused, at(3)), AfterProbe::Pause);
    liveness.heard(at(4));
    assert!(liveness.holds_calls());
    liveness.call_ended(CallEnd::Result, at(5));
    assert_eq!((liveness.holds_calls(), liveness.checked_at()), (false, Some(at(5))));
}

#[test]
fn the_third_refused_poll_in_a_row_ends_the_call() {
    task::check_polling(0, &[(6, 0); 3]);
}

#[test]
fn more_abandoned_calls_than_are_remembered_leave_the_session_uncertain() {
    for (count, is_certain) in [(1024, true), (1025, false)] {
        let mut abandoned = Abandoned::default();
        (0..count).for_each(|id| abandoned.add_call(id));
        (0..count).for_each(|id| _ = abandoned.replied(id));
        assert_eq!(abandoned.sole([()].into_iter(), 0).is_some(), is_certain);
    }
}

#[test]
fn a_keepalive_goes_out_when_it_is_due_unless_the_session_is_recycled() {
    let state = Connecting::new(Policy::new(), at(0)).established((), at(0));
    let probe = |mut occupancy, second| {
        review(&state, &mut listing_session(), &mut occupancy, Awaited::default(), at(second)).probe
    };
    assert_eq!(
        [29, 30].map(|second| probe(Occupancy::default(), second)),
        [None, Some(Probe::Ping)]
    );
    let mut ending = Occupancy::default();
    ending.end_for(RecycleReason::Revision);
    assert_eq!(probe(ending, 30), None);
}

#[test]
fn a_session_that_must_end_holds_new_calls_and_waits_for_the_running_ones() {
    let state = Connecting::new(Policy::new(), at(0)).established((), at(0));
    let (mut liveness, mut occupancy) = (listing_session(), Occupancy::default());
    occupancy.enter();
    occupancy.end_for(RecycleReason::Revision);
    assert_eq!(
        review(&state, &mut liveness, &mut occupancy, Awaited::default(), at(0)).recycle,
        None
    );
    assert_eq!(occupancy.entry(false, false), Entry::Held);
    occupancy.leave(at(0));
    assert_eq!(
        review(&state, &mut liveness, &mut occupancy, Awaited::default(), at(0)).recycle,
        Some(RecycleReason::Revision)
    );
}

fn review_at(
    liveness: &mut Liveness,
    occupancy: &mut Occupancy,
    host: bool,
    second: u64,
) -> Review {
    let state = Connecting::new(Policy::new(), at(0)).established((), at(0)).prove();
    review(&state, liveness, occupancy, Awaited { host, ..Awaited::default() }, at(second))
}

#[test]
fn a_call_is_probed_after_five_silent_seconds_unless_the_server_waits_for_the_host() {
    let (liveness, occupancy) = (&mut listing_session(), &mut Occupancy::default());
    assert!(review_at(liveness, occupancy, false, 0).silence_waits);
    liveness.call_sent(at(1));
    let seen = [(false, 5), (true, 6), (false, 6)].map(|(host, second)| {
        let Review { probe, next, silence_waits, .. } =
            review_at(liveness, occupancy, host, second);
        (probe, next, silence_waits)
    });
    let after = |probe, second| (probe, Some(at(second)), false);
    assert_eq!(seen, [after(None, 6), after(None, 11), after(Some(Probe::Ping), 11)]);
}

#[test]
fn a_run_of_short_calls_wakes_the_supervisor_once_in_five_seconds() {
    let (liveness, occupancy) = (&mut listing_session(), &mut Occupancy::default());
    occupancy.enter();
    occupancy.leave(at(1));
    let [during, after] = [5, 6].map(|second| review_at(liveness, occupancy, false, second));
    assert_eq!((during.next, during.silence_waits), (Some(at(6)), false));
    assert_eq!((after.next, after.silence_waits), (Some(at(180)), true));
}

#[test]
fn a_server_that_fails_its_probes_is_kept_for_as_long_as_one_call_is_awaited() {
    let mut liveness = listing_session();
    (0..2).for_each(|_| liveness.call_sent(at(0)));
    assert_eq!(liveness.probe_silence(at(5)), Some(Probe::Ping));
    liveness.probe_ended(ProbeEnd::Unanswered, at(35));
    assert_eq!(liveness.probe_ended(ProbeEnd::Unanswered, at(65)), AfterProbe::Pause);
    let is_lost = [100, 200].map(|second| {
        liveness.call_ended(CallEnd::Dropped, at(second));
        liveness.is_lost()
    });
    assert_eq!(is_lost, [false, true]);
}

#[test]
fn a_ping_that_an_idle_server_ignores_is_its_last_but_one_that_a_busy_server_misses_is_not() {
    for (is_busy, end, later) in [
        (false, ProbeEnd::Unanswered, Probe::List),
        (true, ProbeEnd::Unanswered, Probe::Ping),
        (true, ProbeEnd::Refused, Probe::List),
    ] {
        let mut liveness = listing_session();
        liveness.start_probe(true);
        if is_busy {
            liveness.call_sent(at(0));
        }
        liveness.probe_ended(end, at(30));
        liveness.probe_ended(ProbeEnd::Result, at(31));
        liveness.call_sent(at(31));
        assert_eq!(liveness.probe_silence(at(40)), Some(later));
    }
}

#[test]
fn a_server_that_puts_a_probe_off_gets_none_for_its_silence_until_it_has_spoken() {
    let mut liveness = listing_session();
    liveness.call_sent(at(0));
    liveness.probe_silence(at(5));
    assert_eq!(liveness.probe_ended(ProbeEnd::Throttled, at(5)), AfterProbe::Done);
    assert_eq!(liveness.probe_silence(at(100)), None);
    liveness.heard(at(100));
    assert_eq!(liveness.probe_silence(at(105)), Some(Probe::Ping));
}

#[test]
fn a_session_is_drained_when_it_holds_new_calls_and_has_no_call_and_no_task() {
    let mut occupancy = Occupancy::default();
    assert!(!occupancy.is_drained(0));
    occupancy.enter();
    occupancy.drain();
    assert_eq!([0, 1].map(|tasks| occupancy.is_drained(tasks)), [false, false]);
    occupancy.leave(at(0));
    assert_eq!([0, 1].map(|tasks| occupancy.is_drained(tasks)), [true, false]);
}
