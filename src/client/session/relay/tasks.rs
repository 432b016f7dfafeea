//! The tasks that a host follows itself. Each keeps its server from being recycled, as a call would.

use std::time::Duration;

use serde_json::value::RawValue;
use tokio::time::sleep;

use super::Relayed;
use crate::{
    client::session::{Connection, OnDrop, OpenTask},
    policy::task::TaskForm,
    protocol::{Method, TaskFields, json},
};

/// For a task with no shorter `ttl`, since its host may never ask again.
const LONGEST_HOLD: Duration = Duration::from_secs(3600);
const MAX_HELD: usize = 1024;
/// A handle is far smaller than this, so larger results are not searched for one.
const MAX_HANDLE_BYTES: usize = 16 << 10;

impl Connection {
    /// Notes a task that this response begins or ends.
    pub(super) fn note_task(&self, request: &Relayed, outcome: Result<&str, &RawValue>) {
        let parsed = |text| serde_json::from_str::<&RawValue>(text).ok();
        if request.is(Method::CALL_TOOL) {
            let handle =
                outcome.ok().filter(|it| it.len() <= MAX_HANDLE_BYTES && it.contains("taskId"));
            handle.and_then(|it| self.task_in(parsed(it)?)).inspect(|task| self.hold_task(task));
        } else if request.message.method().starts_with("tasks/") {
            let is_last = request.is(Method::TASK_RESULT) || request.is(Method::CANCEL_TASK);
            match outcome.ok().filter(|_| !is_last) {
                Some(status) => parsed(status).into_iter().for_each(|it| self.note_task_status(it)),
                None => self.release_task(&request.message.subject().unwrap_or_default()),
            }
        }
    }

    pub(super) fn note_task_status(&self, task: &RawValue) {
        let TaskFields { id, status, .. } = TaskFields::read(task);
        let has_ended = match status.and_then(json::parse) {
            // In the other form, the host has yet to fetch the result.
            Some("completed") => self.task_form() == TaskForm::Extension,
            status => matches!(status, Some("failed" | "cancelled")),
        };
        id.filter(|_| has_ended).inspect(|id| self.release_task(id));
    }

    fn hold_task(&self, task: &RawValue) {
        let mut held = self.relaying.tasks.lock();
        held.retain(|_, hold| !hold.is_finished());
        let Some(id) = TaskFields::read(task).id.filter(|_| held.len() < MAX_HELD) else { return };
        let ttl = json::members(task, ["ttl", "ttlMs"]).into_iter().flatten().find_map(json::parse);
        let mut open = OpenTask::resume(&self.server, id.as_str().into(), self.task_form(), None);
        open.on_drop = OnDrop::Nothing;
        let hold = self.spawn(|_| async move {
            sleep(ttl.map_or(LONGEST_HOLD, Duration::from_millis).min(LONGEST_HOLD)).await;
            drop(open);
        });
        hold.and_then(|hold| held.insert(id, hold)).inspect(|earlier| earlier.abort());
    }

    fn release_task(&self, id: &str) {
        self.relaying.tasks.lock().remove(id).inspect(|hold| hold.abort());
    }
}
