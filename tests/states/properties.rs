//! Promises that hold for random policies and histories.
//!
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` give a longer or a different run.

use std::{io, time::Duration};

use mcp_tether::{
    Failure, FailureKind, State,
    policy::{Backoff, Budget, classify},
};
use proptest::{
    collection::vec,
    option,
    prelude::*,
    sample::select,
    test_runner::{FileFailurePersistence, RngSeed},
};

use crate::{
    contract::{self, Limits, is_jittered},
    kinds::{self, PHASES, promised_class},
    machine::{Draw, Event, Fault, Machine},
    timers::TEN_YEARS,
};

/// From zero to `Duration::MAX`, with every order of magnitude as likely as the next.
fn duration() -> impl Strategy<Value = Duration> {
    prop_oneof![
        1 => select(vec![Duration::ZERO, TEN_YEARS, Duration::MAX]),
        9 => (any::<u64>(), 0..64).prop_map(|(nanos, shift)| Duration::from_nanos(nanos >> shift)),
    ]
}

fn limits() -> impl Strategy<Value = Limits> {
    let wait = || duration().prop_map(|wait| wait.clamp(Duration::from_millis(1), TEN_YEARS));
    let retries = || prop_oneof![9 => 0..8u32, 1 => Just(u32::MAX)];
    (wait(), wait(), retries(), retries(), wait(), duration()).prop_map(|drawn| Limits {
        initial_backoff: drawn.0,
        max_backoff: drawn.1,
        max_initial_retries: drawn.2,
        max_reconnects: drawn.3,
        parked_probe_interval: drawn.4,
        wake_cooldown: drawn.5.min(TEN_YEARS),
    })
}

fn draw() -> impl Strategy<Value = Draw> {
    prop_oneof![Just(0), Just(u64::MAX), any::<u64>()].prop_map(Draw)
}

fn event() -> impl Strategy<Value = Event> {
    use Event::*;
    let kind = prop_oneof![3 => Just(FailureKind::Exited), 1 => select(kinds::all())];
    let fault = (kind, option::weighted(0.2, duration()), draw());
    prop_oneof![
        60 => fault.prop_map(|(kind, retry_after, draw)| Fail(Fault { kind, retry_after, draw })),
        100 => select(vec![Succeed, Timer]),
        75 => select(vec![Answer, Reconnect, Recycle, Call, Early]),
        10 => duration().prop_map(|time| Wait(time.min(TEN_YEARS))),
        1 => Just(Shutdown),
    ]
}

/// Text that a classifier which read text would act on.
fn misleading_text() -> impl Strategy<Value = String> {
    let words = vec!["401", "403", "Unauthorized", "ENOENT", "certificate", "MAL-1", "timed out"];
    let part =
        prop_oneof![select(words).prop_map(str::to_owned), any::<char>().prop_map(String::from)];
    vec(part, 0..12).prop_map(|parts| parts.join(" "))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: Some(Box::new(FileFailurePersistence::Direct(
            "proptest-regressions/states.txt",
        ))),
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_history_keeps_the_contract(limits in limits(), lazy: bool, events in vec(event(), 0..150)) {
        contract::check(limits, lazy, &events).map_err(TestCaseError::fail)?;
    }

    #[test]
    fn no_answer_buys_more_than_ten_launches_and_one_for_each_initial_backoff(
        limits in limits(),
        ends in vec(select(vec![
            [Event::Fail(Fault::of(FailureKind::Exited)), Event::Early],
            [Event::Recycle, Event::Call],
            [Event::Reconnect, Event::Answer],
        ]), 0..40),
    ) {
        let lives = ends.iter().flat_map(|[first, second]| [Event::Succeed, Event::Answer, *first, *second]);
        let events: Vec<_> = lives.collect();
        contract::check(limits, false, &events).map_err(TestCaseError::fail)?;
    }

    #[test]
    fn a_handshake_never_restores_the_budget(limits in limits(), events in vec(event(), 0..150)) {
        let mut machine = Machine::start(limits.policy(), false).apply(Event::Succeed).0;
        for event in events.into_iter().filter(|event| *event != Event::Answer) {
            let step;
            (machine, step) = machine.apply(event);
            prop_assert!(step.after.retries_left <= step.before.retries_left, "{step:#?}");
        }
    }

    #[test]
    fn a_server_that_recovers_is_connected_by_the_next_attempt(
        limits in limits(),
        events in vec(event(), 0..60),
    ) {
        let events = events.into_iter().filter(|event| *event != Event::Shutdown);
        let recovery = [Event::Call, Event::Timer, Event::Succeed];
        let start = Machine::start(limits.policy(), false);
        let end = events.chain(recovery).fold(start, |machine, event| machine.apply(event).0);
        prop_assert_eq!(end.view().state, State::Connected);
    }

    #[test]
    fn backoff_stays_in_its_bounds_and_never_overflows(
        initial in duration(),
        max in duration(),
        draws in vec(draw(), 0..100),
    ) {
        let mut backoff = Backoff::new(initial, max);
        for (doublings, mut draw) in (0..).zip(draws) {
            let unbounded = initial.as_nanos().saturating_mul(1 << doublings);
            let nominal = unbounded.min(max.min(TEN_YEARS).as_nanos());
            let nominal = Duration::from_nanos(nominal.try_into().unwrap());
            prop_assert_eq!(backoff.peek(), nominal);
            prop_assert!(is_jittered(backoff.advance(&mut draw), nominal, Duration::ZERO));
        }
    }

    #[test]
    fn a_budget_pays_for_exactly_its_size(size in 0..50u32, charges in 0..100u32) {
        let mut budget = Budget::new(size);
        let paid = (0..charges).map(|_| u32::from(budget.charge())).sum::<u32>();
        prop_assert_eq!((paid, budget.left()), (charges.min(size), size - paid));
        prop_assert_eq!(budget.is_full(), paid == 0);
    }

    #[test]
    fn no_text_can_change_a_class(
        kind in select(kinds::all()),
        text in misleading_text(),
        cause in misleading_text(),
        wait in duration(),
    ) {
        let failure = Failure::new(kind, text).with_source(io::Error::other(cause));
        for phase in PHASES {
            let class = classify(&failure.clone().with_retry_after(wait), phase);
            prop_assert_eq!(class, promised_class(kind, phase));
        }
    }
}
