//! The tasks of one server that calls are following. They outlive its sessions.

use std::{sync::Arc, time::Duration};

use serde_json::value::RawValue;
use tokio::{
    sync::{mpsc, watch},
    time::timeout,
};

use crate::{client::handlers::CallScope, policy::task::TaskForm, util::lock::Lock};

/// Polls make up for a notification that finds no room.
const QUEUED_EVENTS: usize = 16;
/// Cancellations that wait for a session. Beyond them, a task is left to its own time to live.
const MAX_UNSENT_CANCELS: usize = 4096;
/// How long a shutdown waits for the cancellations that are on their way.
const LAST_CANCELS: Duration = Duration::from_millis(500);

/// What a server says about a task without being polled.
pub(crate) enum TaskEvent {
    Status(Box<RawValue>),
    Progress(Box<RawValue>),
    /// The reply to a `tasks/result` that was kept open.
    Result(Box<RawValue>),
}

pub(super) struct Entry {
    pub id: Arc<str>,
    pub form: TaskForm,
    /// The session's number and the request's id, which stays the task's progress token.
    pub origin: Option<(u64, u64)>,
    pub scope: Option<Arc<CallScope>>,
}

#[derive(Default)]
pub(crate) struct OpenTasks {
    followed: Lock<Vec<(Entry, mpsc::Sender<TaskEvent>)>>,
    unsent_cancels: Lock<Vec<(TaskForm, Arc<str>)>>,
    /// Each cancellation on its way holds a receiver.
    pub(super) cancelling: watch::Sender<()>,
}

impl OpenTasks {
    /// The task is open until the receiver is closed, and [`prune`](Self::prune) is called.
    pub(super) fn add(&self, entry: Entry) -> (mpsc::Sender<TaskEvent>, mpsc::Receiver<TaskEvent>) {
        let (sender, receiver) = mpsc::channel(QUEUED_EVENTS);
        self.followed.lock().push((entry, sender.clone()));
        (sender, receiver)
    }

    pub(super) fn prune(&self) {
        self.followed.lock().retain(|(_, events)| !events.is_closed());
    }

    /// Those of one form, or all. One that is being cancelled still counts.
    pub fn count(&self, form: Option<TaskForm>) -> usize {
        let followed = self.followed.lock();
        followed.iter().filter(|(task, _)| form.is_none_or(|form| task.form == form)).count()
            + self.cancelling.receiver_count()
    }

    pub(super) fn scope_of(&self, id: &str) -> Option<Arc<CallScope>> {
        self.followed.lock().iter().find(|(task, _)| *task.id == *id)?.0.scope.clone()
    }

    pub(super) fn send(&self, is_for: impl Fn(&Entry) -> bool, event: impl Fn() -> TaskEvent) {
        for (_, events) in self.followed.lock().iter().filter(|(task, _)| is_for(task)) {
            _ = events.try_send(event());
        }
    }

    pub(super) fn queue_cancel(&self, form: TaskForm, id: Arc<str>) {
        let mut unsent = self.unsent_cancels.lock();
        if unsent.len() < MAX_UNSENT_CANCELS {
            unsent.push((form, id));
        }
    }

    pub(super) fn take_cancels(&self, form: TaskForm) -> Vec<Arc<str>> {
        self.unsent_cancels
            .lock()
            .extract_if(.., |(its, _)| *its == form)
            .map(|(_, id)| id)
            .collect()
    }

    /// Lets the cancellation of a call that has just timed out leave before the session is closed.
    pub async fn cancels_sent(&self) {
        _ = timeout(LAST_CANCELS, self.cancelling.closed()).await;
    }
}
