//! The handle through which a test scripts a server and reads its journal.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, MutexGuard};

use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot};

use super::connection::Connection;
use super::script::Step;
use super::{Era, Received, Script, standard};
use crate::util::lock::Lock;

type Handler = Arc<dyn Fn(&Received) -> Script + Send + Sync>;
type Sink = Arc<dyn Fn(&Received) + Send + Sync>;

/// A server that does what a test tells it to.
///
/// With no script it is healthy. It has the tools `echo` (`message`) and `sleep` (`ms`), the
/// resource `test://greeting` and the prompt `greet`.
///
/// Clones are the same server. Each setter takes effect at once, on live sessions too, and returns
/// a clone so that setters chain.
#[derive(Clone)]
pub struct Mock {
    state: Arc<Lock<State>>,
    recorded: Arc<Notify>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) era: Era,
    /// Where the response to each of the mock's own requests goes, by its id.
    asked: BTreeMap<u64, oneshot::Sender<Value>>,
    last_id: u64,
    tools: Vec<Value>,
    by_method: BTreeMap<String, Handler>,
    by_tool: BTreeMap<String, Handler>,
    journal: Vec<Received>,
    sink: Option<Sink>,
    counts: BTreeMap<String, usize>,
    sessions: usize,
    connections: Vec<Connection>,
}

impl Mock {
    /// A healthy server of the handshake era.
    pub fn new() -> Self {
        let tools = ["echo", "sleep"].map(standard::tool).into();
        let state = Arc::new(Lock::new(State { tools, ..State::default() }));
        Self { state, recorded: Arc::default() }
    }

    /// Sets the revisions that it speaks.
    pub fn era(&self, era: Era) -> Self {
        self.state().era = era;
        self.clone()
    }

    /// Scripts a [method](Received::method), in place of any earlier script for it. `*` stands for
    /// every request that has no script of its own.
    pub fn on(
        &self,
        method: &str,
        script: impl Fn(&Received) -> Script + Send + Sync + 'static,
    ) -> Self {
        self.state().by_method.insert(method.to_owned(), Arc::new(script));
        self.clone()
    }

    /// Lists a tool, and scripts the calls to it. This wins over a script for `tools/call`.
    pub fn tool(
        &self,
        name: &str,
        script: impl Fn(&Received) -> Script + Send + Sync + 'static,
    ) -> Self {
        let mut state = self.state();
        if state.tools.iter().all(|tool| tool["name"] != name) {
            state.tools.push(standard::tool(name));
        }
        state.by_tool.insert(name.to_owned(), Arc::new(script));
        self.clone()
    }

    /// Replaces what `tools/list` returns. It sends no notification of the change.
    pub fn tools(&self, tools: impl IntoIterator<Item = Value>) -> Self {
        self.state().tools = tools.into_iter().collect();
        self.clone()
    }

    /// Hands each further journal entry to `sink` before its script runs, and does not keep it.
    pub fn journal_to(&self, sink: impl Fn(&Received) + Send + Sync + 'static) -> Self {
        self.state().sink = Some(Arc::new(sink));
        self.clone()
    }

    /// Runs a script, unprompted, on each [live session](Self::live_sessions) in turn, and returns
    /// the responses to its requests. Where `subscriptions/listen` is open, notifications carry its
    /// id and a reply ends it.
    ///
    /// Cancelling it skips the remaining steps.
    pub async fn play(&self, script: Script) -> Vec<Value> {
        let mut responses = Vec::new();
        for connection in self.live_connections() {
            let cause = connection.listening().unwrap_or_else(|| Received::new(0, "", Value::Null));
            responses.extend(self.clone().run(connection, script.clone(), cause).await);
        }
        responses
    }

    /// All that it has seen, in order.
    pub fn journal(&self) -> Vec<Received> {
        self.state().journal.clone()
    }

    /// The journal's entries for one method.
    pub fn received(&self, method: &str) -> Vec<Received> {
        let state = self.state();
        state.journal.iter().filter(|entry| entry.method() == method).cloned().collect()
    }

    /// Waits for the `nth` entry for a method, counting from 1. It is cancel safe.
    pub async fn wait_for(&self, method: &str, nth: usize) -> Received {
        loop {
            let recorded = self.recorded.notified();
            if let Some(found) = self.received(method).into_iter().find(|entry| entry.nth() == nth)
            {
                return found;
            }
            recorded.await;
        }
    }

    /// How many byte streams and HTTP sessions have been opened.
    pub fn sessions(&self) -> usize {
        self.state().sessions
    }

    /// How many byte streams, `GET` streams and HTTP `subscriptions/listen` streams are open.
    pub fn live_sessions(&self) -> usize {
        self.live_connections().len()
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub(super) fn next_session(&self) -> usize {
        let mut state = self.state();
        state.sessions += 1;
        state.sessions
    }

    pub(super) fn add_connection(&self, connection: &Connection) {
        let mut state = self.state();
        state.connections.retain(Connection::is_open);
        state.connections.push(connection.clone());
    }

    fn live_connections(&self) -> Vec<Connection> {
        self.state().connections.iter().filter(|connection| connection.is_open()).cloned().collect()
    }

    pub(super) fn record(&self, received: &mut Received) {
        let mut state = self.state();
        let count = state.counts.entry(received.method().to_owned()).or_default();
        *count += 1;
        received.nth = *count;
        if state.sink.is_none() {
            state.journal.push(received.clone());
        }
        if received.method() == "RESPONSE"
            && let Some(asker) = received.id().as_u64().and_then(|id| state.asked.remove(&id))
        {
            let _ = asker.send(received.json().clone());
        }
        let sink = state.sink.clone();
        // A test's closures run unlocked, so that they may use the mock.
        drop(state);
        if let Some(sink) = sink {
            sink(received);
        }
        self.recorded.notify_waiters();
    }

    pub(super) fn script_for(&self, received: &Received) -> Script {
        let handler = self.state().handler_for(received);
        handler.map_or_else(|| Script::new().standard(), |handler| handler(received))
    }

    /// Runs a script for one client, and returns the client's responses to its requests.
    pub(super) async fn run(
        self,
        connection: Connection,
        script: Script,
        cause: Received,
    ) -> Vec<Value> {
        let mut responses = Vec::new();
        let mut steps = VecDeque::from(script.steps);
        while let Some(step) = steps.pop_front() {
            match step {
                Step::Standard => {
                    steps = self.standard(&cause).steps.into_iter().chain(steps).collect();
                }
                Step::Result(result) => connection.reply(&cause, "result", result),
                Step::Error(error) => connection.reply(&cause, "error", error),
                Step::Delay(time) => tokio::time::sleep(time).await,
                Step::Progress(progress) => connection.progress(&cause, progress),
                Step::Notify(method, params) => connection.notify(&cause, &method, params),
                Step::Ask(method, params) => {
                    let (id, response) = self.state().open_request();
                    let request =
                        json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
                    responses.extend(connection.ask(request, response).await);
                }
                Step::Emit(output) => connection.emit(output),
            }
        }
        responses
    }

    fn standard(&self, request: &Received) -> Script {
        let state = self.state();
        standard::answer(request, state.era, &state.tools)
    }
}

impl State {
    fn open_request(&mut self) -> (u64, oneshot::Receiver<Value>) {
        let (sender, receiver) = oneshot::channel();
        self.last_id += 1;
        self.asked.insert(self.last_id, sender);
        (self.last_id, receiver)
    }

    fn handler_for(&self, received: &Received) -> Option<Handler> {
        let tool = received.params()["name"].as_str().filter(|_| received.method() == "tools/call");
        tool.and_then(|name| self.by_tool.get(name))
            .or_else(|| self.by_method.get(received.method()))
            .or_else(|| self.by_method.get("*").filter(|_| received.is_request()))
            .cloned()
    }
}

impl Default for Mock {
    fn default() -> Self {
        Self::new()
    }
}

impl std::fmt::Debug for Mock {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Mock").field("journal", &self.journal()).finish_non_exhaustive()
    }
}
