//! A tether under observation, and the words that the tests share.

use std::time::Duration;

use mcp_tether::{
    Delivery, Error, Event, Events, Server, State, Status, Tether,
    testkit::{Mock, Received, Script},
};
use serde_json::{Value, json};
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};

pub struct Rig {
    pub tether: Tether,
    pub events: Events<Event>,
}

impl Rig {
    pub fn spawn(server: Server) -> Self {
        let tether = Tether::spawn(server.jitter_seed(7)).unwrap();
        Self { events: tether.events(), tether }
    }

    /// Connected, and not yet proven.
    pub async fn connect(server: Server) -> Self {
        let mut rig = Self::spawn(server);
        rig.until(State::Connected).await;
        rig
    }

    pub async fn proven(server: Server) -> Self {
        let rig = Self::connect(server).await;
        rig.call("echo").await.unwrap();
        rig
    }

    pub fn state(&self) -> State {
        self.tether.status().state()
    }

    pub fn tool_names(&self) -> Vec<String> {
        self.tether.tools().iter().map(|tool| tool.name().to_owned()).collect()
    }

    /// The text of a call without arguments.
    pub async fn call(&self, tool: &str) -> Result<String, Error> {
        Ok(eventually(self.tether.call_tool(tool, json!({}))).await?.text())
    }

    /// Starts a call, and lets it get as far as it can without time passing.
    pub async fn start(&self, tool: &'static str) -> JoinHandle<Result<String, Error>> {
        let tether = self.tether.clone();
        let call = tokio::spawn(async move { Ok(tether.call_tool(tool, json!({})).await?.text()) });
        settle().await;
        call
    }

    pub async fn next_status(&mut self) -> Status {
        loop {
            if let Event::State(status) = eventually(self.events.next()).await.unwrap() {
                return status;
            }
        }
    }

    /// The very next state must be this one.
    pub async fn enters(&mut self, state: State) -> Status {
        let status = self.next_status().await;
        assert_eq!(status.state(), state, "{status}");
        status
    }

    pub async fn until(&mut self, state: State) -> Status {
        let reached = async {
            loop {
                let status = self.next_status().await;
                if status.state() == state {
                    return status;
                }
            }
        };
        eventually(reached).await
    }

    /// The events that have not been read yet.
    pub async fn drain(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        while let Ok(Some(event)) = timeout(MOMENT, self.events.next()).await {
            events.push(event);
        }
        events
    }

    /// The wait of each `Degraded` from here to the next `Parked`.
    pub async fn waits_until_parked(&mut self) -> Vec<Duration> {
        let mut waits = Vec::new();
        while waits.len() < 100 {
            let status = self.next_status().await;
            match status.state() {
                State::Degraded => waits.push(wait_of(&status)),
                State::Parked => return waits,
                _ => {}
            }
        }
        panic!("it never parked");
    }
}

const MOMENT: Duration = Duration::from_millis(1);

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Virtual time passes only when every task is idle, so this lets all of them finish.
pub async fn settle() {
    sleep(MOMENT).await;
}

/// Turns a hang into a failure.
pub async fn eventually<T>(work: impl Future<Output = T>) -> T {
    timeout(secs(24 * 3600), work).await.expect("still waiting after a day")
}

pub async fn timed<T>(work: impl Future<Output = T>) -> (T, Duration) {
    let start = Instant::now();
    (eventually(work).await, start.elapsed())
}

pub async fn seen(mock: &Mock, method: &str, nth: usize) -> Received {
    eventually(mock.wait_for(method, nth)).await
}

pub fn count(mock: &Mock, method: &str) -> usize {
    mock.received(method).len()
}

pub fn methods(mock: &Mock) -> Vec<String> {
    mock.journal().iter().map(|entry| entry.method().to_owned()).collect()
}

pub async fn crash(mock: &Mock) {
    mock.play(Script::new().crash()).await;
}

/// A healthy server with the tools `hang`, `crash` and `slow`, which takes 100 s.
pub fn mock() -> Mock {
    Mock::new()
        .tool("hang", hang)
        .tool("crash", die)
        .tool("slow", |_| Script::new().delay(secs(100)).text("done"))
}

pub fn hang(_: &Received) -> Script {
    Script::new()
}

pub fn die(_: &Received) -> Script {
    Script::new().crash()
}

pub fn behave(_: &Received) -> Script {
    Script::new().standard()
}

pub fn answer(result: Value) -> impl Fn(&Received) -> Script {
    move |_| Script::new().result(result.clone())
}

pub fn refuse(code: i64, message: &'static str) -> impl Fn(&Received) -> Script {
    move |_| Script::new().error(code, message)
}

/// Follows the script for the first message of a method, and behaves after that.
pub fn at_first(script: Script) -> impl Fn(&Received) -> Script {
    move |request| if request.nth() == 1 { script.clone() } else { behave(request) }
}

pub fn tool(name: &str) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object" } })
}

pub fn wait_of(status: &Status) -> Duration {
    status.next_try().expect("a next try is scheduled") - status.since()
}

#[track_caller]
pub fn assert_jittered(wait: Duration, seconds: u64) {
    let bounds = secs(seconds).mul_f64(0.8)..=secs(seconds).mul_f64(1.2) + 5 * MOMENT;
    assert!(bounds.contains(&wait), "{wait:?} is not within a fifth of {seconds} s");
}

#[track_caller]
pub fn assert_ladder(waits: &[Duration], seconds: &[u64]) {
    assert_eq!(waits.len(), seconds.len(), "{waits:?}");
    waits.iter().zip(seconds).for_each(|(&wait, &seconds)| assert_jittered(wait, seconds));
}

/// Allows for the moments that [`settle`] takes.
#[track_caller]
pub fn assert_took(time: Duration, seconds: u64) {
    assert!(time.abs_diff(secs(seconds)) <= 150 * MOMENT, "took {time:?}, not {seconds} s");
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, Error>, delivery: Delivery) -> Error {
    let error = outcome.unwrap_err();
    assert_eq!(error.delivery(), delivery, "{error}");
    error
}
