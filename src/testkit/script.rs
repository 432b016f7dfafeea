//! What a mock does about one message.

use std::time::Duration;

use serde_json::{Value, json};

/// Steps that a [`Mock`](super::Mock) takes in order. Scripts run concurrently with each other.
///
/// A script that never replies is a hang, and one that replies twice sends both. Cancelling the
/// request does not stop its script, so that a late reply can be tested.
///
/// ```
/// # use mcp_tether::testkit::Script;
/// # use std::time::Duration;
/// let slow = Script::new().progress(1).delay(Duration::from_secs(5)).text("done");
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Script {
    pub(super) steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub(super) enum Step {
    Standard,
    Result(Value),
    Error(Value),
    Delay(Duration),
    Progress(u64),
    Notify(String, Value),
    Ask(String, Value),
    Emit(Output),
}

/// What a script hands to the transport that serves it.
#[derive(Clone, Debug)]
pub(super) enum Output {
    Message(Value),
    Raw(Vec<u8>),
    Crash,
    Mute,
    Freeze(Duration),
    #[cfg(feature = "http")]
    Http(http::Response<Vec<u8>>),
}

impl Script {
    /// A script that does nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Does what the mock would do if it had no script.
    pub fn standard(self) -> Self {
        self.then(Step::Standard)
    }

    /// Replies with exactly this result.
    pub fn result(self, result: Value) -> Self {
        self.then(Step::Result(result))
    }

    /// Replies with a tool result that holds one text.
    pub fn text(self, text: impl Into<String>) -> Self {
        self.result(json!({ "content": [{ "type": "text", "text": text.into() }] }))
    }

    /// Replies with a JSON-RPC error.
    pub fn error(self, code: i64, message: &str) -> Self {
        self.then(Step::Error(json!({ "code": code, "message": message })))
    }

    /// Replies with a JSON-RPC error that has `data`.
    pub fn error_with(self, code: i64, message: &str, data: Value) -> Self {
        self.then(Step::Error(json!({ "code": code, "message": message, "data": data })))
    }

    /// Waits. Other scripts go on meanwhile.
    pub fn delay(self, time: Duration) -> Self {
        self.then(Step::Delay(time))
    }

    /// Reports progress, if the request asked for it.
    pub fn progress(self, progress: u64) -> Self {
        self.then(Step::Progress(progress))
    }

    /// Sends a notification. `params` is an object.
    pub fn notify(self, method: &str, params: Value) -> Self {
        self.then(Step::Notify(method.to_owned(), params))
    }

    /// Sends a request, and waits for the client's response.
    pub fn ask(self, method: &str, params: Value) -> Self {
        self.then(Step::Ask(method.to_owned(), params))
    }

    /// Writes these bytes as they are, with no newline or event framing added.
    pub fn raw(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.then(Step::Emit(Output::Raw(bytes.into())))
    }

    /// Closes the byte stream. On HTTP, cuts this one response.
    pub fn crash(self) -> Self {
        self.then(Step::Emit(Output::Crash))
    }

    /// Writes nothing more on this byte stream or HTTP response, but goes on reading.
    pub fn mute(self) -> Self {
        self.then(Step::Emit(Output::Mute))
    }

    /// Neither reads nor writes on this byte stream or HTTP response for a while, as a
    /// single-threaded server at work.
    pub fn freeze(self, time: Duration) -> Self {
        self.then(Step::Emit(Output::Freeze(time)))
    }

    /// Sends this as the whole HTTP response. A byte stream skips the step.
    ///
    /// # Panics
    ///
    /// If the status or a header is not valid HTTP.
    #[cfg(feature = "http")]
    pub fn http(self, status: u16, headers: &[(&str, &str)], body: impl Into<Vec<u8>>) -> Self {
        let head = http::Response::builder().status(status);
        let head = headers.iter().fold(head, |head, (name, value)| head.header(*name, *value));
        let response = head.body(body.into()).expect("a scripted response must be valid HTTP");
        self.then(Step::Emit(Output::Http(response)))
    }

    fn then(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }
}
