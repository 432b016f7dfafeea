//! Programs that compile against the states, and would cause a storm of launches if they could.

use std::time::Duration;

use mcp_tether::{
    AnyState, Delivery, Due, Endpoint, FailureKind, Next, Policy, Server, State, Tether,
    states::{Connecting, RecycleReason, Setback},
    testkit::Script,
};
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{FileFailurePersistence, RngSeed},
};
use tokio::time::{sleep, timeout};

use crate::{
    hostile::{self, DEFECTS, Defect, Shared},
    rig::*,
};

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: Some(Box::new(FileFailurePersistence::Direct(
            "proptest-regressions/hostile_host.txt",
        ))),
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_script_of_public_calls_outruns_the_policy(
        defect in select(&DEFECTS[..]),
        script in vec(any::<u8>(), 0..400),
    ) {
        hostile::check(defect, &script);
    }

    /// A storm is a short loop, which random steps seldom make.
    #[test]
    fn no_loop_of_public_calls_outruns_the_policy(
        defect in select(&DEFECTS[..]),
        body in vec(any::<[u8; 2]>(), 1..6),
    ) {
        hostile::check(defect, &body.concat().repeat(60));
    }
}

fn endpoint(defect: Defect) -> (Endpoint, Shared) {
    let (server, record) = hostile::server(defect);
    (Endpoint::new(server).unwrap(), record)
}

/// The launches in the 200 s for which `host` runs: less than a server stays parked.
async fn launches_under(record: &Shared, host: impl Future) -> usize {
    assert!(timeout(secs(200), host).await.is_err());
    record.lock().unwrap().launches.len()
}

fn gaps(record: &Shared) -> Vec<Duration> {
    record.lock().unwrap().launches.windows(2).map(|it| it[1] - it[0]).collect()
}

#[tokio::test(start_paused = true)]
async fn a_tick_that_cancels_connect_or_wait_buys_no_launch() {
    for defect in [Defect::CannotStart, Defect::HangsAtStart] {
        let (endpoint, record) = endpoint(defect);
        let retry = async || {
            let mut connecting = endpoint.connecting();
            while let Err(setback) = connecting.connect(&endpoint).await {
                connecting = setback.wait().await;
            }
        };
        let host = async { while timeout(secs(5), retry()).await.is_err() {} };
        assert_eq!(launches_under(&record, host).await, 4);
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_or_a_probe_before_its_time_starts_when_it_is_due() {
    let (endpoint, record) = endpoint(Defect::CannotStart);
    let host = async {
        let mut connecting = endpoint.connecting();
        loop {
            connecting = match connecting.connect(&endpoint).await.unwrap_err() {
                Setback::Degraded(state) => state.retry(endpoint.now()),
                Setback::Parked(state) => state.probe(endpoint.now()),
            };
        }
    };
    assert_eq!(launches_under(&record, host).await, 4);
    assert_ladder(&gaps(&record), &[1, 2, 4]);
}

#[tokio::test(start_paused = true)]
async fn neither_prove_nor_a_made_up_due_pays_for_a_session_that_has_answered_nothing() {
    for is_recycled in [false, true] {
        let (endpoint, record) = endpoint(Defect::DiesAfterTheHandshake);
        let host = async {
            let mut connecting = endpoint.connecting();
            loop {
                let connected = connecting.connect(&endpoint).await.unwrap().prove();
                assert!(!connected.status().is_proven());
                let due = match is_recycled {
                    true => Due::Recycle(RecycleReason::Idle),
                    false => connected.supervise().await,
                };
                connecting = match connected.leave(due).await {
                    Next::Setback(setback) => setback.wait().await,
                    Next::Recycled(recycled) => recycled.wake(endpoint.now()),
                };
                // A call wakes a parked server after its cooldown, which is not the point here.
                if record.lock().unwrap().launches.len() == 6 {
                    connecting = endpoint.connecting();
                }
            }
        };
        assert_eq!(launches_under(&record, host).await, 6);
    }
}

#[tokio::test(start_paused = true)]
async fn the_state_of_another_endpoint_connects_under_this_ones_policy() {
    let (endpoint, record) = endpoint(Defect::CannotStart);
    let lax = Policy::new().max_initial_retries(50).max_backoff(Duration::from_millis(1));
    let other = Endpoint::new(mock().server().policy(lax)).unwrap();
    let host = async { while other.connecting().connect(&endpoint).await.is_err() {} };
    assert_eq!(launches_under(&record, host).await, 4);
}

#[tokio::test(start_paused = true)]
async fn two_states_of_one_endpoint_share_its_budget() {
    let (endpoint, record) = endpoint(Defect::HangsAtStart);
    let retry = async |mut connecting: Connecting| {
        while let Err(setback) = connecting.connect(&endpoint).await {
            connecting = setback.wait().await;
        }
    };
    let host = async { tokio::join!(retry(endpoint.connecting()), retry(endpoint.connecting())) };
    assert!((1..=4).contains(&launches_under(&record, host).await));
}

#[tokio::test(start_paused = true)]
async fn a_kept_request_skips_one_wait_however_many_states_were_made_meanwhile() {
    let (endpoint, record) = endpoint(Defect::CannotStart);
    let mut first = endpoint.connecting();
    first.attempt(&endpoint).await;
    record.lock().unwrap().excuse_a_request();
    let setback = first.request_reconnect(endpoint.now()).conclude().unwrap_err();
    let spares = [(); 8].map(|()| endpoint.connecting());
    let host = async {
        for connecting in spares.into_iter().chain([setback.wait().await]) {
            drop(connecting.connect(&endpoint).await);
        }
    };
    assert_eq!(launches_under(&record, host).await, 4);
    let gaps = gaps(&record);
    assert_eq!(gaps[0], Duration::ZERO);
    assert_ladder(&gaps[1..], &[2, 4]);
}

#[tokio::test(start_paused = true)]
async fn a_request_skips_one_wait_however_often_its_state_changes_endpoints() {
    let (other, _) = endpoint(Defect::CannotStart);
    let (endpoint, record) = endpoint(Defect::CannotStart);
    drop(endpoint.connecting().connect(&endpoint).await);
    record.lock().unwrap().excuse_a_request();
    let mut asked = endpoint.connecting().request_reconnect(endpoint.now());
    let host = async {
        loop {
            asked.attempt(&endpoint).await;
            _ = timeout(Duration::from_millis(1), asked.attempt(&other)).await;
        }
    };
    assert_eq!(launches_under(&record, host).await, 4);
}

#[tokio::test(start_paused = true)]
async fn a_request_with_a_false_time_does_not_backdate_a_launch() {
    let (endpoint, record) = endpoint(Defect::CannotStart);
    let long_ago = endpoint.now();
    sleep(secs(3600)).await;
    let mut connecting = endpoint.connecting();
    for _ in 0..20 {
        connecting.attempt(&endpoint).await;
        record.lock().unwrap().excuse_a_request();
        connecting = connecting.request_reconnect(long_ago).conclude().unwrap_err().wait().await;
    }
    assert_eq!(gaps(&record)[1..], [secs(1); 18]);
}

#[tokio::test(start_paused = true)]
async fn a_session_keeps_the_policy_of_its_own_endpoint() {
    let (endpoint, _record) = endpoint(Defect::None);
    let other = Endpoint::new(mock().server().policy(Policy::new().idle_timeout(secs(1)))).unwrap();
    let mut state = AnyState::Connected(endpoint.connecting().connect(&endpoint).await.unwrap());
    assert!(timeout(secs(10), state.due(&other)).await.is_err(), "it was recycled");
}

#[tokio::test(start_paused = true)]
async fn a_server_that_dies_after_each_answer_is_slowed_and_not_parked() {
    let (server, record) = hostile::server(Defect::DiesAfterEachAnswer);
    let tether = Tether::spawn(server).unwrap();
    let host = async {
        loop {
            tether.call_tool("work", ()).await.unwrap();
        }
    };
    assert!((209..=210).contains(&launches_under(&record, host).await));
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_ends_an_attempt_that_nobody_awaits_and_forbids_the_next() {
    let (endpoint, record) = endpoint(Defect::HangsAtStart);
    let mut connecting = endpoint.connecting();
    timeout(secs(1), connecting.attempt(&endpoint)).await.unwrap_err();
    assert!(record.lock().unwrap().running.is_some());
    assert_took(timed(endpoint.shutdown()).await.1, 0);
    assert_eq!(record.lock().unwrap().running, None);

    for connecting in [connecting, endpoint.connecting()] {
        let (outcome, took) = timed(connecting.connect(&endpoint)).await;
        let Err(Setback::Parked(parked)) = outcome else { panic!("{outcome:?}") };
        assert_eq!((parked.failure().kind(), took), (FailureKind::Shutdown, Duration::ZERO));
    }
    assert_eq!(record.lock().unwrap().launches.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_state_whose_session_is_gone_says_why() {
    let (endpoint, _record) = endpoint(Defect::DiesAfterEachAnswer);
    let connected = endpoint.connecting().connect(&endpoint).await.unwrap();
    connected.call_tool("work", ()).await.unwrap();
    assert_eq!(connected.status().to_string(), "degraded: the server exited");
    assert!(!connected.status().is_proven());
}

#[tokio::test(start_paused = true)]
async fn a_host_that_has_dropped_a_parked_state_can_still_ask_to_reconnect() {
    let (endpoint, record) = endpoint(Defect::CannotStart);
    for _ in 0..4 {
        drop(endpoint.connecting().connect(&endpoint).await);
    }
    assert_jittered(wait_of(&endpoint.connecting().status()), 300);
    record.lock().unwrap().excuse_a_request();
    let asked = endpoint.connecting().request_reconnect(endpoint.now());
    assert_took(timed(asked.connect(&endpoint)).await.1, 0);
    assert_eq!(record.lock().unwrap().launches.len(), 5);
}

/// Runs an actor whose `select!` has a tick of 100 ms, until it is in `goal`.
async fn tick_until(goal: State, mut state: AnyState, endpoint: &Endpoint) -> AnyState {
    while state.status().state() != goal {
        tokio::select! {
            () = state.due(endpoint) => {}
            () = sleep(secs(1) / 10) => {}
        }
        state = state.advance(endpoint);
    }
    state
}

#[tokio::test(start_paused = true)]
async fn an_actor_that_is_interrupted_all_the_time_loses_nothing() {
    let mock = mock().on("initialize", |_| Script::new().delay(secs(20)).standard());
    let server: Server = mock.server().policy(Policy::new().idle_timeout(secs(10)));
    let endpoint = Endpoint::new(server).unwrap();
    let (state, took) =
        timed(tick_until(State::Connected, endpoint.connecting().into(), &endpoint)).await;
    assert_took(took, 20);

    let AnyState::Connected(connected) = &state else { panic!("{state:?}") };
    let (handle, stale) = (connected.handle(), connected.handle());
    let call = tokio::spawn(async move { handle.call_tool("slow", ()).await });
    let (state, took) = timed(tick_until(State::Recycled, state, &endpoint)).await;
    assert_eq!(call.await.unwrap().unwrap().text(), "done");
    assert_took(took, 110);

    let state = eventually(tick_until(State::Connected, state.wake(), &endpoint)).await;
    assert_fails(stale.call_tool("echo", ()).await, Delivery::NotRun);
    assert_eq!(mock.sessions(), 2);
    endpoint.shutdown().await;
    let mut state = state;
    state.due(&endpoint).await;
    assert_eq!(state.advance(&endpoint).status().state(), State::Stopped);
}
