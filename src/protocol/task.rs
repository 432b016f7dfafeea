//! A task, as a handle, a poll or a notification describes it, in either form.

use std::time::Duration;

use serde_json::value::RawValue;

use super::{json, with_member};

pub(crate) const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";
const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
/// It travels in a header. Servers that encode their state in it need a few hundred bytes.
const MAX_ID_BYTES: usize = 8 << 10;

pub(crate) struct TaskFields<'a> {
    pub id: Option<String>,
    pub status: Option<&'a RawValue>,
    pub message: Option<String>,
    pub interval: Option<Duration>,
    pub result: Option<&'a RawValue>,
    pub error: Option<&'a RawValue>,
    pub input_requests: Option<&'a RawValue>,
}

impl<'a> TaskFields<'a> {
    pub fn read(task: &'a RawValue) -> Self {
        let [id, status, message, interval, old_interval, result, error, input_requests] =
            json::members(
                task,
                [
                    "taskId",
                    "status",
                    "statusMessage",
                    "pollIntervalMs",
                    "pollInterval",
                    "result",
                    "error",
                    "inputRequests",
                ],
            );
        let milliseconds = interval.or(old_interval).and_then(json::parse::<f64>);
        Self {
            id: id
                .and_then(json::parse::<String>)
                .filter(|id| (1..=MAX_ID_BYTES).contains(&id.len())),
            status,
            message: message.and_then(json::parse),
            interval: milliseconds.map(|milliseconds| Duration::from_millis(milliseconds as u64)),
            result,
            error,
            input_requests,
        }
    }
}

/// The task that a server's request belongs to, by its parameters.
pub(crate) fn related_task(params: &RawValue) -> Option<String> {
    json::field(json::member_at(params, &["_meta", RELATED_TASK])?, "taskId")
}

/// An answer that names the task of its request, as revision 2025-11-25 requires.
pub(crate) fn with_related_task(result: &RawValue, task: &str) -> Box<RawValue> {
    let given = json::member(result, "_meta").unwrap_or(RawValue::NULL);
    let meta = with_member(given, RELATED_TASK, &serde_json::json!({ "taskId": task }));
    with_member(result, "_meta", &meta)
}
