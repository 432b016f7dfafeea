//! Running scripts against one client.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::script::{Output, Step};
use super::{Mock, Received, Script};
use crate::lock::Lock;

/// One byte stream or one HTTP response, as a script sees it.
#[derive(Clone)]
pub(super) struct Peer {
    output: mpsc::UnboundedSender<Output>,
    /// The open `subscriptions/listen`, on whose behalf unprompted scripts speak.
    listening: Arc<Lock<Option<Received>>>,
}

/// The mock's own requests that have no response yet.
#[derive(Default)]
pub(super) struct Questions {
    asked: u64,
    open: BTreeMap<u64, oneshot::Sender<Value>>,
}

impl Questions {
    fn open(&mut self) -> (u64, oneshot::Receiver<Value>) {
        let (sender, receiver) = oneshot::channel();
        self.asked += 1;
        self.open.insert(self.asked, sender);
        (self.asked, receiver)
    }

    pub(super) fn settle(&mut self, response: &Received) {
        if let Some(asker) = response.id().as_u64().and_then(|id| self.open.remove(&id)) {
            let _ = asker.send(response.json().clone());
        }
    }
}

impl Peer {
    pub(super) fn new() -> (Self, mpsc::UnboundedReceiver<Output>) {
        let (output, receiver) = mpsc::unbounded_channel();
        (Self { output, listening: Arc::default() }, receiver)
    }

    pub(super) fn is_open(&self) -> bool {
        !self.output.is_closed()
    }

    pub(super) fn listening(&self) -> Option<Received> {
        self.listening.lock().clone()
    }

    pub(super) fn track_subscription(&self, received: &Received) {
        let mut listening = self.listening.lock();
        match received.method() {
            "subscriptions/listen" => *listening = Some(received.clone()),
            "notifications/cancelled" => {
                listening.take_if(|listen| *listen.id() == received.params()["requestId"]);
            }
            _ => {}
        }
    }

    /// Returns the client's responses to the script's requests.
    pub(super) async fn run(self, mock: Mock, script: Script, cause: Received) -> Vec<Value> {
        let mut responses = Vec::new();
        let mut steps = std::collections::VecDeque::from(script.steps);
        while let Some(step) = steps.pop_front() {
            match step {
                Step::Standard => {
                    steps = mock.standard(&cause).steps.into_iter().chain(steps).collect();
                }
                Step::Result(result) => self.reply(&cause, "result", result),
                Step::Error(error) => self.reply(&cause, "error", error),
                Step::Delay(time) => tokio::time::sleep(time).await,
                Step::Progress(progress) => self.report(&cause, progress),
                Step::Notify(method, params) => self.notify(&cause, &method, params),
                Step::Ask(method, params) => {
                    responses.extend(self.ask(&mock, &method, params).await);
                }
                Step::Emit(output) => self.emit(output),
            }
        }
        responses
    }

    fn reply(&self, request: &Received, key: &str, value: Value) {
        let mut reply = json!({ "jsonrpc": "2.0", "id": request.id() });
        reply[key] = value;
        self.emit(Output::Message(reply));
    }

    fn report(&self, request: &Received, progress: u64) {
        if let Some(token) = request.params()["_meta"].get("progressToken") {
            let params = json!({ "progressToken": token, "progress": progress });
            self.notify(request, "notifications/progress", params);
        }
    }

    fn notify(&self, cause: &Received, method: &str, mut params: Value) {
        if cause.method() == "subscriptions/listen" {
            params["_meta"]["io.modelcontextprotocol/subscriptionId"] = cause.id().clone();
        }
        self.emit(Output::Message(json!({ "jsonrpc": "2.0", "method": method, "params": params })));
    }

    async fn ask(&self, mock: &Mock, method: &str, params: Value) -> Option<Value> {
        let (id, response) = mock.state().questions.open();
        let request = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        self.emit(Output::Message(request));
        tokio::select! {
            biased;
            response = response => response.ok(),
            () = self.output.closed() => None,
        }
    }

    fn emit(&self, output: Output) {
        // A client that has gone misses the rest of the script, as it would a real server's.
        let _ = self.output.send(output);
    }
}
