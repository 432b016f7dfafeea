//! Sends the mock's messages to one client.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::{Received, script::Output};
use crate::util::lock::Lock;

/// One byte stream or one HTTP response, as a script sees it.
#[derive(Clone)]
pub(super) struct Connection {
    output: mpsc::UnboundedSender<Output>,
    /// The open `subscriptions/listen`, whose id goes into unprompted notifications.
    listening: Arc<Lock<Option<Received>>>,
}

impl Connection {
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

    pub(super) fn reply(&self, request: &Received, key: &str, value: Value) {
        let mut reply = json!({ "jsonrpc": "2.0", "id": request.id() });
        reply[key] = value;
        self.emit(Output::Message(reply));
    }

    pub(super) fn progress(&self, request: &Received, progress: u64) {
        if let Some(token) = request.params()["_meta"].get("progressToken") {
            let params = json!({ "progressToken": token, "progress": progress });
            self.notify(request, "notifications/progress", params);
        }
    }

    pub(super) fn notify(&self, cause: &Received, method: &str, mut params: Value) {
        if cause.method() == "subscriptions/listen" {
            params["_meta"]["io.modelcontextprotocol/subscriptionId"] = cause.id().clone();
        }
        self.emit(Output::Message(json!({ "jsonrpc": "2.0", "method": method, "params": params })));
    }

    /// Sends a request, and waits for its response unless the client leaves first.
    pub(super) async fn ask(
        &self,
        request: Value,
        response: oneshot::Receiver<Value>,
    ) -> Option<Value> {
        self.emit(Output::Message(request));
        tokio::select! {
            biased;
            response = response => response.ok(),
            () = self.output.closed() => None,
        }
    }

    pub(super) fn emit(&self, output: Output) {
        // A client that has gone misses the rest of the script, as it would a real server's.
        let _ = self.output.send(output);
    }
}
