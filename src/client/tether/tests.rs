//! Races between threads on the ticket, the gate and admission. `scripts/verify races` runs them.
//!
//! Shuttle reports a lost wake-up as a deadlock, since no timer ever fires here.

use std::{sync::Arc, time::Duration};

use shuttle::{future::block_on, thread};

use super::{
    driver::availability,
    shared::{Availability, Shared, SharedState},
};
use crate::{
    client::{
        endpoint::{
            AnyState, Prepared,
            perform::{self, Call},
        },
        error::{Error, ErrorKind},
        server::Server,
        session::{Connection, Operation},
    },
    policy::{Failure, FailureKind, Policy, admission::Caller, liveness::CallEnd},
    states::{Connecting, Recycled},
    transports::Ticket,
    util::{
        clock::{Deadline, now},
        lock::atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

/// Shuttle's threads share the test's own thread, and so its runtime, which is never driven.
fn in_runtime(explore: impl FnOnce()) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let _entered = runtime.enter();
    explore();
}

fn sample(scenario: fn()) {
    let schedules = std::env::var("RACE_SCHEDULES").map_or(2000, |count| count.parse().unwrap());
    in_runtime(|| shuttle::check_random_with_seed(scenario, 1, schedules));
}

/// A recycled server that takes two calls at a time. The test plays its lifecycle task.
fn tether() -> Arc<Shared> {
    let server = Server::stream(|| async { Ok(tokio::io::empty()) }).max_concurrent_calls(2);
    let lazy = AnyState::Recycled(Recycled::lazy(Policy::new(), now()));
    let state = SharedState::new(lazy.status(), availability(&lazy), Arc::default(), None);
    Shared::new(Prepared::new(&server, Default::default()).unwrap(), None, state, None)
}

fn connect(shared: &Shared) -> Arc<Connection> {
    let session = Connection::new(shared.endpoint.parts.server.clone());
    let connected = Connecting::new(Policy::new(), now()).established((), now());
    shared.publish(connected.status(), Availability::Session(session.clone()));
    session
}

/// Counts the calls that are in a session at once.
struct Occupy(Arc<AtomicUsize>);

impl Operation for Occupy {
    type Output = Arc<Connection>;

    async fn run(
        &mut self,
        session: &Arc<Connection>,
        _: &mut Deadline,
    ) -> Result<Arc<Connection>, Error> {
        assert!(self.0.fetch_add(1, SeqCst) < 2, "more calls run than are allowed");
        self.0.fetch_sub(1, SeqCst);
        Ok(session.clone())
    }
}

fn calls(
    shared: &Arc<Shared>,
    count: usize,
) -> Vec<thread::JoinHandle<Result<Arc<Connection>, Error>>> {
    let running = Arc::new(AtomicUsize::new(0));
    let call = |_| {
        let (shared, occupy) = (shared.clone(), Occupy(running.clone()));
        thread::spawn(move || {
            block_on(perform::operation(
                &*shared,
                Call::new(&*shared, "", None, &Default::default()),
                occupy,
            ))
        })
    };
    (0..count).map(call).collect()
}

#[test]
fn a_message_that_is_reported_as_not_run_is_never_written() {
    shuttle::check_dfs(
        || {
            let ticket = Ticket::default();
            let transport = ticket.clone();
            // The first write would block, so the claim is taken back and made again.
            let writer = thread::spawn(move || {
                transport.claim() && {
                    transport.release();
                    transport.claim()
                }
            });
            let may_have_run = ticket.abandon();
            assert!(may_have_run || !writer.join().unwrap());
        },
        None,
    );
}

#[test]
fn a_session_is_never_recycled_under_a_call_and_always_after_it() {
    in_runtime(|| {
        shuttle::check_dfs(
            || {
                let shared = tether();
                let session = connect(&shared);
                let born = now() - Duration::from_millis(1500);
                let policy = Policy::new().max_lifetime(Duration::from_secs(1));
                let state = Connecting::new(policy, born).established((), born);
                let (caller, running) = (session.clone(), Arc::new(AtomicUsize::new(0)));
                let counted = running.clone();
                let call = thread::spawn(move || {
                    if caller.gate.enter(Caller::Call) {
                        counted.store(1, SeqCst);
                        counted.store(0, SeqCst);
                        caller.gate.leave();
                    }
                });
                block_on(shared.endpoint.server().until(|| session.review(&state).recycle));
                assert_eq!(running.load(SeqCst), 0);
                call.join().unwrap();
            },
            None,
        )
    });
}

#[test]
fn calls_that_race_with_a_wake_all_reach_the_session_within_their_limit() {
    sample(|| {
        let shared = tether();
        let calls = calls(&shared, 3);
        block_on(shared.commanded.notified());
        connect(&shared);
        let outcomes: Vec<_> = calls.into_iter().map(|call| call.join().unwrap()).collect();
        let failures: Vec<_> = outcomes.iter().filter_map(|it| it.as_ref().err()).collect();
        assert!(
            failures.len() <= 1 && failures.iter().all(|it| it.kind() == ErrorKind::Overloaded)
        );
    });
}

fn suspect(session: &Connection) {
    session.gate.call_sent();
    assert!(session.gate.call_ended(CallEnd::TimedOut).0);
}

#[test]
fn held_calls_go_out_when_the_server_shows_life() {
    sample(|| {
        let shared = tether();
        let session = connect(&shared);
        let calls = calls(&shared, 2);
        suspect(&session);
        session.gate.report(|liveness| liveness.heard(now()));
        calls.into_iter().for_each(|call| assert!(call.join().unwrap().is_ok()));
    });
}

#[test]
fn held_calls_reach_the_next_session_and_never_the_lost_one() {
    sample(|| {
        let shared = tether();
        let lost = connect(&shared);
        suspect(&lost);
        let calls = calls(&shared, 2);
        lost.abort(Failure::new(FailureKind::Timeout, "it hangs"));
        let next = connect(&shared);
        calls
            .into_iter()
            .for_each(|call| assert!(Arc::ptr_eq(&call.join().unwrap().unwrap(), &next)));
    });
}

#[test]
fn a_stop_ends_every_wait() {
    sample(|| {
        let shared = tether();
        let calls = calls(&shared, 2);
        shared.stop();
        let kind = |call: thread::JoinHandle<Result<_, Error>>| {
            call.join().unwrap().err().map(|it| it.kind())
        };
        assert!(calls.into_iter().all(|call| kind(call) == Some(ErrorKind::Stopped)));
    });
}
