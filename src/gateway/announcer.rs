//! Turns a fleet's events into notifications for the hosts.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use tokio::time::{Instant, sleep_until};

use super::{
    backend::{Backend, Callers},
    listener::LISTS,
    peer::Peer,
};
use crate::{
    client::events::{Event, Events},
    fleet::FleetEvent,
    protocol::{Notice, NoticeKind, json},
    states::State,
};

/// A server's word that its tools changed is passed on once we have the new list, or after this long.
const RELIST_WAIT: Duration = Duration::from_millis(300);

pub(super) struct Announcer<'a> {
    backend: &'a Backend,
    /// The servers that publish, with the lists besides tools that each offers.
    published: HashMap<Arc<str>, Vec<&'static str>>,
    relisting: HashSet<Arc<str>>,
    relisted_by: Instant,
}

impl<'a> Announcer<'a> {
    pub async fn run(backend: &'a Backend, mut events: Events<FleetEvent>) {
        let (published, relisting) = Default::default();
        let mut this = Self { backend, published, relisting, relisted_by: Instant::now() };
        loop {
            tokio::select! {
                event = events.next() => match event {
                    Some(FleetEvent::Server { name, event }) => this.on_event(name, event),
                    Some(FleetEvent::Missed(_)) => this.catch_up(),
                    Some(_) => {}
                    None => return,
                },
                () = sleep_until(this.relisted_by), if !this.relisting.is_empty() => {
                    std::mem::take(&mut this.relisting).iter().for_each(|it| this.changed(it, "tools"));
                }
            }
        }
    }

    fn on_event(&mut self, server: Arc<str>, event: Event) {
        match event {
            Event::Tools(_) => {
                self.relisting.remove(&server);
                self.changed(&server, "tools");
            }
            Event::State(status) => {
                match status.state() {
                    State::Stopped => self.backend.forget(&server),
                    State::Connected => self.on_connected(&server),
                    _ => {}
                }
                self.on_publishing(server, status.publishes_tools());
            }
            Event::Notice(notice) => self.on_notice(server, &notice),
            _ => {}
        }
    }

    fn on_connected(&self, server: &str) {
        self.backend.subscriptions.restore(server);
        self.backend.fleet.member(server).inspect(|it| _ = self.backend.update_log_level(it));
    }

    /// Prompts and resources come and go with the tools.
    fn on_publishing(&mut self, server: Arc<str>, publishes: bool) {
        let lists = match (publishes, self.published.contains_key(&server)) {
            (true, false) => {
                let info = self.backend.fleet.member(&server).and_then(|it| it.server_info());
                let is_offered = |list: &&str| info.as_ref().is_some_and(|it| it.offers(list));
                let lists: Vec<_> =
                    ["prompts", "resources"].into_iter().filter(is_offered).collect();
                self.published.insert(server.clone(), lists.clone());
                lists
            }
            (false, true) => self.published.remove(&server).unwrap_or_default(),
            _ => return,
        };
        lists.into_iter().for_each(|list| self.changed(&server, list));
    }

    fn on_notice(&mut self, server: Arc<str>, notice: &Notice) {
        let listeners = || self.backend.listeners_of(&server).into_iter();
        match (notice.kind(), &self.backend.owner) {
            (NoticeKind::ToolsChanged, _) => {
                if self.relisting.is_empty() {
                    self.relisted_by = Instant::now() + RELIST_WAIT;
                }
                self.relisting.insert(server);
            }
            (NoticeKind::PromptsChanged, _) => self.changed(&server, "prompts"),
            (NoticeKind::ResourcesChanged, _) => self.changed(&server, "resources"),
            (NoticeKind::ResourceUpdated, _) => {
                if let Some(uri) = notice.params().and_then(|it| json::field::<String>(it, "uri")) {
                    listeners()
                        .for_each(|listener| listener.resource_updated(&server, &uri, notice));
                }
            }
            // Each call reports its own, and the progress of a task is among it.
            (NoticeKind::Progress, _) => {}
            _ if notice.method().starts_with("notifications/tasks") => {}
            (_, Some(owner)) => match owner.open_call() {
                Some(call) => call.notice(notice),
                None => listeners().for_each(|listener| listener.other_notice(notice)),
            },
            // It may be about an earlier call of one host, and another must not see that.
            (_, None) => {
                let callers = self.backend.callers_of(&server);
                let dialog = completed_dialog(notice);
                let is_for = |peer: &Peer| match (&dialog, &callers) {
                    (Some(id), _) => peer.was_shown(id),
                    (None, Some(Callers::One(caller))) => std::ptr::eq(caller.as_ptr(), peer),
                    (None, callers) => callers.is_none(),
                };
                listeners()
                    .filter(|it| it.peer().is_some_and(is_for))
                    .for_each(|it| it.other_notice(notice));
            }
        }
    }

    fn changed(&self, server: &str, list: &str) {
        self.backend.lists.forget(server, list);
        self.backend.listeners_of(server).iter().for_each(|listener| listener.list_changed(list));
    }

    /// A flood of notifications has hidden some, so any list may have changed.
    fn catch_up(&self) {
        for server in self.published.keys() {
            LISTS.into_iter().for_each(|list| self.changed(server, list));
        }
    }
}

/// The id of the page that a person has finished with.
fn completed_dialog(notice: &Notice) -> Option<String> {
    let params =
        notice.params().filter(|_| notice.method() == "notifications/elicitation/complete");
    params.map(|params| json::field(params, "elicitationId").unwrap_or_default())
}
