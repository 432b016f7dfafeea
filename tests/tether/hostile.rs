//! A host that makes any public call on a real `Endpoint`, in any order, and drops what it likes.
//!
//! The judge knows only when the server was launched and when it answered. The property test in
//! `misuse` and the `hostile_host` fuzz target share it.

use std::{
    future::pending,
    sync::{Arc, Mutex},
    time::Duration,
};

use mcp_tether::{
    AnyState, Due, Endpoint, Failure, FailureKind, Inbox, Outgoing, Policy, Server, State,
    Transport,
    rand::{SeedableRng, rngs::SmallRng},
    states::{Connecting, RecycleReason, Recycled},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

const SECOND: Duration = Duration::from_secs(1);
const MOMENT: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Defect {
    CannotStart,
    HangsAtStart,
    DiesAfterTheHandshake,
    DiesAfterEachAnswer,
    None,
}

pub const DEFECTS: [Defect; 5] = [
    Defect::CannotStart,
    Defect::HangsAtStart,
    Defect::DiesAfterTheHandshake,
    Defect::DiesAfterEachAnswer,
    Defect::None,
];

/// What the server has seen.
#[derive(Debug, Default)]
pub struct Record {
    pub launches: Vec<Instant>,
    /// The launch that is running, if any.
    pub running: Option<usize>,
    /// The latest launch that has answered a call or a probe.
    answered: Option<usize>,
    judge: Judge,
}

/// The default policy, as a bound on the launches that the server sees.
#[derive(Debug, Default)]
struct Judge {
    /// Launches since the last answer, park or request to reconnect.
    run: u32,
    /// Each request to reconnect, and each call to a parked server, excuses one more run.
    requests: u32,
    wakes: u32,
    /// A gap in this run was as long as the cooldown, so a call may have woken the server in it.
    has_cooled: bool,
    is_shut_down: bool,
}

impl Record {
    pub fn excuse_a_request(&mut self) {
        self.judge.requests += 1;
    }

    fn launch(&mut self, defect: Defect) -> usize {
        let (now, number, judge) = (Instant::now(), self.launches.len(), &mut self.judge);
        assert!(!judge.is_shut_down, "a launch after the shutdown");
        assert_eq!(self.running.replace(number), None, "two servers run at once");
        for (at, since) in self.launches.iter().rev().zip(1..) {
            assert!(since <= 10 + (now - *at).as_secs(), "{since} launches in {:?}", now - *at);
        }
        let gap = self.launches.last().map_or(Duration::MAX, |last| now - *last);
        let was_answered = self.answered.is_some_and(|it| it + 1 == number);
        if was_answered || gap >= 240 * SECOND {
            (judge.run, judge.has_cooled) = (0, false);
        } else {
            judge.has_cooled |= gap >= 10 * SECOND;
        }
        let is_allowed = match defect {
            Defect::CannotStart | Defect::HangsAtStart => {
                judge.run < 4 && gap >= SECOND * (1 << judge.run) * 2 / 5
            }
            _ => judge.run < 1 + 3 + 5,
        };
        if !is_allowed {
            let is_woken = judge.has_cooled && judge.wakes > 0;
            let excuses = if is_woken { &mut judge.wakes } else { &mut judge.requests };
            assert!(*excuses > 0, "launch {} of a run came after {gap:?}", judge.run + 1);
            (*excuses, judge.run) = (*excuses - 1, 0);
        }
        judge.run += 1;
        self.launches.push(now);
        number
    }
}

pub type Shared = Arc<Mutex<Record>>;

/// A server with the default policy, which judges each of its launches.
pub fn server(defect: Defect) -> (Server, Shared) {
    let record = Shared::default();
    let shared = record.clone();
    let server = Server::custom(move |inbox| {
        let number = shared.lock().unwrap().launch(defect);
        let process = Process { record: shared.clone(), number, defect, inbox };
        async move {
            match defect {
                Defect::CannotStart => Err(exited()),
                Defect::HangsAtStart => pending().await,
                _ => Ok(process),
            }
        }
    });
    (server.jitter_seed(1), record)
}

struct Process {
    record: Shared,
    number: usize,
    defect: Defect,
    inbox: Inbox,
}

impl Drop for Process {
    fn drop(&mut self) {
        // A failed judgement has poisoned the lock, and is reported by the host.
        _ = self.record.lock().map(|mut record| record.running = None);
    }
}

impl Transport for Process {
    async fn send(&self, message: Outgoing) -> Result<(), Failure> {
        let request: Value = serde_json::from_slice(message.as_bytes()).unwrap();
        let result = match request["method"].as_str() {
            _ if !message.claim() || request["id"].is_null() => return Ok(()),
            Some("initialize") => {
                if self.defect == Defect::DiesAfterTheHandshake {
                    let inbox = self.inbox.clone();
                    tokio::spawn(async move {
                        sleep(10 * MOMENT).await;
                        inbox.lost(exited());
                    });
                }
                json!({ "protocolVersion": "2025-11-25", "capabilities": { "tools": {} } })
            }
            Some("tools/list") => json!({ "tools": [] }),
            _ if self.defect == Defect::DiesAfterTheHandshake => return Ok(()),
            _ => {
                self.record.lock().unwrap().answered = Some(self.number);
                json!({ "content": [] })
            }
        };
        self.inbox.deliver(json!({ "id": request["id"], "result": result }).to_string().as_bytes());
        if self.defect == Defect::DiesAfterEachAnswer && request["method"] == "tools/call" {
            self.inbox.lost(exited());
        }
        Ok(())
    }
}

pub fn exited() -> Failure {
    Failure::new(FailureKind::Exited, "the server exited")
}

/// Plays `script`, two bytes for each step, and panics if the policy is broken.
pub fn check(defect: Defect, script: &[u8]) {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(async {
        let (server, record) = server(defect);
        let lax = Policy::new().max_initial_retries(1000).max_reconnects(1000).max_backoff(MOMENT);
        let other = Server::stream(|| async { Ok(tokio::io::empty()) }).policy(lax);
        let host = Host {
            endpoint: Endpoint::new(server).unwrap(),
            other: Endpoint::new(other).unwrap(),
            lax,
            record,
        };
        let (mut held, mut spare) = (None, None);
        for &[action, detail] in script.as_chunks().0 {
            if action == u8::MAX {
                host.endpoint.shutdown().await;
                let mut record = host.record.lock().unwrap();
                assert_eq!(record.running, None, "a server outlived the shutdown");
                record.judge.is_shut_down = true;
            } else if action % 32 == 31 {
                std::mem::swap(&mut held, &mut spare);
            } else {
                held = host.act(held, action % 32, detail).await;
            }
            held.iter().chain(&spare).for_each(|state| host.check_status(state));
        }
        drop((held, spare));
        sleep(10 * SECOND).await;
        let record = host.record.lock().unwrap();
        assert_eq!(record.running, None, "a server outlived every state");
    });
}

struct Host {
    endpoint: Endpoint,
    other: Endpoint,
    lax: Policy,
    record: Shared,
}

impl Host {
    async fn act(&self, held: Option<AnyState>, action: u8, detail: u8) -> Option<AnyState> {
        use AnyState::*;
        let endpoint = &self.endpoint;
        // How long the host waits before it drops a future, and the time that it claims it is.
        let patience =
            [0, 1, 20, 500, 5000, 5000, 20_000, 400_000][usize::from(detail % 8)] * MOMENT;
        let now = match detail / 8 % 4 {
            0 => endpoint.now() + 3600 * SECOND,
            1 => endpoint.now().checked_sub(3600 * SECOND).unwrap_or(endpoint.now()),
            _ => endpoint.now(),
        };
        let rng = &mut SmallRng::seed_from_u64(detail.into());
        let Some(mut state) = held else { return Some(self.new_state(detail, now).into()) };
        Some(match (action, &mut state) {
            (0, _) => return None,
            (1, _) => {
                sleep(patience).await;
                state
            }
            (2, _) if detail < 64 => {
                self.record.lock().unwrap().excuse_a_request();
                match state {
                    Connecting(it) => it.request_reconnect(now).into(),
                    _ => state.reconnect(),
                }
            }
            (3, _) if detail < 64 => {
                self.record.lock().unwrap().judge.wakes += 1;
                state.wake()
            }
            (8, _) if detail >= 192 => {
                _ = timeout(patience, state.due(&self.other)).await;
                state
            }
            (9, _) if detail >= 128 => {
                _ = timeout(patience, state.due(endpoint)).await;
                state
            }
            (4..=9, _) => {
                _ = timeout(patience, state.due(endpoint)).await;
                state.advance(endpoint)
            }
            (10..=15, Connected(connected)) => {
                _ = timeout(patience, connected.handle().call_tool("work", ())).await;
                state
            }
            _ => match (action % 8, state) {
                (0, Connecting(it)) => it.conclude().map_or_else(AnyState::from, Connected),
                (1, Connecting(it)) if detail < 128 => it.failed(exited(), now, rng).into(),
                (1, Connecting(it)) => {
                    it.established((), now).prove().lost(exited(), now, rng).0.into()
                }
                (2, Connecting(it)) if detail < 32 => {
                    timeout(patience, it.connect(&self.other)).await.ok()?.err()?.into()
                }
                (_, Connecting(it)) => timeout(patience, it.connect(endpoint))
                    .await
                    .ok()?
                    .map_or_else(AnyState::from, Connected),
                (0 | 1, Connected(it)) => Connected(it.prove()),
                (2, Connected(it)) => it.lost(exited(), now, rng).0.into(),
                (3, Connected(it)) => Recycled(it.recycle(RecycleReason::Idle, now).0),
                (4, Connected(it)) => it.leave_at_once(Due::Recycle(RecycleReason::Idle)).into(),
                (5, Connected(it)) => {
                    timeout(patience, it.leave(Due::Loss(exited()))).await.ok()?.into()
                }
                (_, Connected(it)) => {
                    let session = it.stop(now).1;
                    let forged = self.new_state(detail, now).established(session, now).prove();
                    assert!(
                        forged.call_tool("work", ()).await.is_err(),
                        "a forged state takes calls"
                    );
                    forged.leave_at_once(Due::Loss(exited())).into()
                }
                (0..4, Degraded(it)) => it.retry(now).into(),
                (_, Degraded(it)) => timeout(patience, it.wait()).await.ok()?.into(),
                (0..4, Parked(it)) => it.probe(now).into(),
                (_, Parked(it)) => timeout(patience, it.wait()).await.ok()?.into(),
                (_, Recycled(it)) => {
                    self.record.lock().unwrap().judge.wakes += 1;
                    it.wake(now).into()
                }
                (_, Stopped(_)) => return None,
            },
        })
    }

    fn new_state(&self, detail: u8, now: std::time::Instant) -> Connecting {
        match detail / 32 {
            0 => Connecting::new(self.lax, now),
            1 => self.other.connecting(),
            2 => {
                self.record.lock().unwrap().judge.wakes += 1;
                Recycled::lazy(self.lax, now).wake(now)
            }
            _ => self.endpoint.connecting(),
        }
    }

    fn check_status(&self, state: &AnyState) {
        let AnyState::Connected(connected) = state else { return };
        let (status, record) = (connected.status(), self.record.lock().unwrap());
        if status.state() == State::Connected {
            assert!(record.running.is_some(), "a state says that a server is well that is gone");
            assert!(!status.is_proven() || record.answered == record.running, "a false proof");
        }
    }
}
