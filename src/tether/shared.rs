//! What the handles and the lifecycle task have in common.

use std::sync::{Arc, Weak, atomic::AtomicUsize};

use tokio::sync::{Notify, Semaphore};

use super::{
    Event, Events, Hub, Observer,
    health::Health,
    view::{Access, Requests, View},
};
use crate::{
    lock::Lock,
    protocol::Notice,
    session::{Audience, Client, Peer, Session},
    states::Status,
    transports::Context,
};

/// Changes that a listener may fall behind by, beyond the room for notices.
const QUEUED_CHANGES: usize = 1024;

pub(super) struct Shared {
    pub peer: Arc<Peer>,
    pub view: Lock<View>,
    /// Wakes waiting calls, oldest first.
    view_changed: Notify,
    /// Wakes the lifecycle task.
    pub requested: Notify,
    pub slots: Semaphore,
    pub waiting: AtomicUsize,
    /// Held from a change of the view until its events are out, which keeps them in order.
    outlet: Lock<Outlet>,
}

struct Outlet {
    hub: Hub<Event>,
    observer: Option<Observer>,
    health: Health,
}

impl Outlet {
    fn send(&mut self, event: &Event) {
        self.observer.iter().for_each(|observe| observe(event));
        self.hub.send(event);
    }
}

impl Shared {
    pub fn new(
        context: Context,
        client: Arc<Client>,
        jitter_seed: u64,
        view: View,
        observer: Option<Observer>,
    ) -> Arc<Self> {
        let mut outlet = Outlet { hub: Hub::new(QUEUED_CHANGES), observer, health: Health::Good };
        view.as_events().for_each(|event| outlet.send(&event));
        Arc::new_cyclic(|me: &Weak<Self>| Self {
            slots: Semaphore::new(context.settings.max_concurrent_calls),
            peer: Arc::new(Peer::new(context, client, me.clone(), jitter_seed)),
            view: Lock::new(view),
            view_changed: Notify::new(),
            requested: Notify::new(),
            waiting: AtomicUsize::new(0),
            outlet: Lock::new(outlet),
        })
    }

    pub fn request(&self, ask: impl FnOnce(&mut Requests)) {
        ask(&mut self.view.lock().requests);
        self.requested.notify_one();
    }

    pub fn requests(&self) -> Requests {
        self.view.lock().requests
    }

    pub fn listen(&self) -> Events {
        let mut outlet = self.outlet.lock();
        let present = self.view.lock().as_events();
        outlet.hub.listen(present)
    }

    /// Shows a new state: first to the listeners, then to the calls that it releases or fails.
    pub fn publish(&self, status: Status, access: Access) {
        let mut outlet = self.outlet.lock();
        outlet.health.log(&status);
        let events = self.view.lock().enter(status, access);
        events.iter().for_each(|event| outlet.send(event));
        drop(outlet);
        self.view_changed.notify_waiters();
    }

    /// A proof changes the status, but not the state, so it is no event.
    pub fn publish_proof(&self, status: Status) {
        self.outlet.lock().health.log(&status);
        self.view.lock().status = status;
    }

    pub fn finish(&self) {
        let mut outlet = self.outlet.lock();
        outlet.hub.close();
        outlet.observer = None;
        self.view.lock().finished = true;
        self.view_changed.notify_waiters();
    }

    /// Resolves with the first answer that `look` gives, now or after a change of the view.
    pub async fn until<T>(&self, mut look: impl FnMut(&mut View) -> Option<T>) -> T {
        loop {
            let changed = self.view_changed.notified();
            if let Some(answer) = look(&mut self.view.lock()) {
                return answer;
            }
            changed.await;
        }
    }
}

impl Audience for Shared {
    fn notice(&self, notice: Notice) {
        self.outlet.lock().send(&Event::Notice(notice));
    }

    fn tools_changed(&self, session: &Session) {
        let mut outlet = self.outlet.lock();
        let mut view = self.view.lock();
        let is_live = view.session().is_some_and(|live| std::ptr::eq(&**live, session));
        if is_live && let Some(event) = view.update_tools() {
            drop(view);
            outlet.send(&event);
        }
    }
}
