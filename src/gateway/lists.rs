//! What each server has last listed. It stands in while the server is down or slow, and shows
//! whether a restart has changed anything.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use serde_json::value::RawValue;
use tokio::{
    sync::SetOnce,
    time::{Instant, sleep_until},
};
use tracing::debug;

use super::{
    routing::{LIST_CAPABILITIES, LISTS},
    upstream::Upstream,
};
use crate::{
    client::{error::Error, session::ServerInfo},
    protocol::{List, Method, json},
    states::State,
};

/// Codex, the least patient host, gives a server 10 s to start and list its tools.
pub(super) const START_WAIT: Duration = Duration::from_secs(8);
/// How long one server holds up a joined list: the first time, and once it has a list to stand in.
const FIRST_WAIT: Duration = Duration::from_secs(5);
const LATER_WAIT: Duration = Duration::from_secs(1);
/// Of a list that a host reads page by page. A longer one is not remembered.
const MAX_REMEMBERED_BYTES: usize = 32 << 20;

/// The JSON of a tool, a prompt, a resource or a template.
pub(super) type Items = Arc<[Box<RawValue>]>;

/// By a list's method.
#[derive(Default)]
pub(super) struct Lists(HashMap<&'static str, Known>);

/// What the calls of a server's tools need that the host's own request may lack.
pub(super) struct ToolTraits {
    read_from: Items,
    /// The tools that run only as tasks.
    pub need_tasks: Vec<String>,
    /// Whether any tool has an argument that is repeated in a header.
    pub has_headers: bool,
}

impl Lists {
    fn of(&mut self, list: List) -> &mut Known {
        self.0.entry(list.method.name).or_default()
    }

    /// `None` if no host has listed the tools.
    pub fn traits(&mut self) -> Option<&ToolTraits> {
        let Known { items, traits, .. } = self.of(List::TOOLS);
        let items = items.as_ref()?;
        traits.take_if(|it| !Arc::ptr_eq(&it.read_from, items));
        Some(traits.get_or_insert_with(|| {
            let required = items.iter().filter(|it| task_support(it) == Some("required"));
            ToolTraits {
                read_from: items.clone(),
                need_tasks: required.filter_map(|it| json::field(it, "name")).collect(),
                has_headers: items.iter().any(|it| it.get().contains("x-mcp-header")),
            }
        }))
    }
}

pub(super) fn task_support(tool: &RawValue) -> Option<&str> {
    json::parse(json::member_at(tool, &["execution", "taskSupport"])?)
}

#[derive(Default)]
struct Known {
    /// What a host may have been given.
    items: Option<Items>,
    /// The host has not read them to the last page, or the server has said that they have changed.
    is_partial: bool,
    /// All who ask meanwhile share one request.
    fetch: Option<Arc<Fetch>>,
    traits: Option<ToolTraits>,
}

struct Fetch {
    outcome: SetOnce<Result<Items, Error>>,
    began_at: Instant,
    /// Some host has the list from before, and must be told if this one differs.
    is_news: AtomicBool,
}

impl Upstream {
    pub fn known(&self, list: List) -> Option<Items> {
        self.lists.lock().of(list).items.clone()
    }

    pub fn whole(&self, list: List) -> Option<Items> {
        self.lists.lock().0.get(list.method.name).filter(|it| !it.is_partial)?.items.clone()
    }

    pub fn set_list(&self, list: List, items: &Items) {
        self.lists.lock().of(list).items = Some(items.clone());
    }

    /// The last list, if the server is down. It is then woken, and a change is announced.
    pub fn known_while_down(&self, list: List) -> Option<Items> {
        let is_down = |_: &Items| matches!(self.state(), State::Degraded | State::Parked);
        self.known(list).filter(is_down).inspect(|_| _ = self.fetch(list, true))
    }

    /// The server's list or, if that cannot be had, its last.
    pub async fn list(&self, list: List) -> Result<Items, Error> {
        if let Some(items) = self.resting(list).or_else(|| self.known_while_down(list)) {
            return Ok(items);
        }
        // The server may have lost a request that it has not answered by now.
        let is_overdue = |it: &mut Arc<Fetch>| it.began_at.elapsed() > FIRST_WAIT;
        let overdue = self.lists.lock().of(list).fetch.take_if(is_overdue);
        let fetch = self.fetch(list, overdue.is_some_and(|it| it.is_news.load(Relaxed)));
        match fetch.outcome.wait().await {
            Err(error) if error.rpc().is_none() => self.known(list).ok_or_else(|| error.clone()),
            outcome => outcome.clone(),
        }
    }

    /// As [`list`](Self::list), for a joined list, which no server may fail or hold up.
    pub async fn list_in_time(&self, list: List) -> Items {
        let Some(tether) = self.tether() else { return Items::default() };
        if let Some(items) = self.resting(list) {
            return items;
        }
        let fetch = self.fetch(list, false);
        let late_at = match (self.known(list), self.info()) {
            (Some(_), _) => fetch.began_at + LATER_WAIT,
            (None, Some(_)) => (fetch.began_at + FIRST_WAIT).max(self.started_at + START_WAIT),
            (None, None) => self.started_at + START_WAIT,
        };
        tokio::select! {
            biased;
            outcome = fetch.outcome.wait() => if let Ok(items) = outcome {
                return items.clone();
            },
            () = tether.set_back() => {}
            () = sleep_until(late_at) => {}
        }
        // Under the lock, so that the fetch either has stored its list, or will announce it.
        let mut lists = self.lists.lock();
        fetch.is_news.store(true, Relaxed);
        let published = || match list.method {
            Method::LIST_TOOLS => tether.tools().iter().map(|it| it.json().to_owned()).collect(),
            _ => Items::default(),
        };
        lists.of(list).items.get_or_insert_with(published).clone()
    }

    /// The list of a lazy or idle server, where that is known without starting it.
    fn resting(&self, list: List) -> Option<Items> {
        let member = self.member().ok().filter(|it| it.status().state() == State::Recycled)?;
        let items = match list.method {
            Method::LIST_TOOLS => member.tools().iter().map(|it| it.json().to_owned()).collect(),
            _ if self.info()?.offers(list.capability) => self.known(list)?,
            _ => Items::default(),
        };
        self.set_list(list, &items);
        Some(items)
    }

    fn fetch(&self, list: List, is_news: bool) -> Arc<Fetch> {
        let mut lists = self.lists.lock();
        let fetch = lists.of(list).fetch.get_or_insert_with(|| {
            let (outcome, began_at) = (SetOnce::new(), Instant::now());
            let fetch = Arc::new(Fetch { outcome, began_at, is_news: false.into() });
            self.me.upgrade().map(|this| self.common.runtime.spawn(this.run(list, fetch.clone())));
            fetch
        });
        fetch.is_news.fetch_or(is_news, Relaxed);
        fetch.clone()
    }

    async fn run(self: Arc<Self>, list: List, fetch: Arc<Fetch>) {
        let outcome =
            self.with_tether(|tether| async move { tether.list_quietly(list).await }).await;
        let outcome = outcome.map(Items::from);
        let mut lists = self.lists.lock();
        let known = lists.of(list);
        let is_latest = known.fetch.take_if(|latest| Arc::ptr_eq(latest, &fetch)).is_some();
        let mut has_changed = false;
        match &outcome {
            Ok(items) if is_latest || known.items.is_none() => {
                let is_partial = std::mem::take(&mut known.is_partial);
                has_changed = known.items.replace(items.clone()).is_some_and(|old| {
                    let compared =
                        items.iter().take(if is_partial { old.len() } else { usize::MAX });
                    compared.map(|it| it.get()).ne(old.iter().map(|it| it.get()))
                });
            }
            Ok(_) => {}
            Err(error) => debug!(server = &*self.name, "{} failed: {error}", list.method.name),
        }
        let is_news = fetch.is_news.load(Relaxed);
        drop(lists);
        if outcome.is_ok() {
            self.save_run();
        }
        if has_changed && is_news {
            self.announce(list.capability);
        }
        _ = fetch.outcome.set(outcome);
    }

    /// Remembers a page that is passed on to a host.
    pub fn saw_page(&self, list: List, is_first: bool, page: &str) {
        let [items, cursor] = json::members_of_text(page, [list.key, "nextCursor"]);
        let items = items.and_then(|it| serde_json::from_str::<Vec<&RawValue>>(it).ok());
        let items = items.into_iter().flatten().map(json::owned_line);
        let mut lists = self.lists.lock();
        let Known { items: known, is_partial, .. } = lists.of(list);
        *is_partial = cursor.is_some();
        let earlier = if is_first { Some(Items::default()) } else { known.take() };
        let whole = earlier.map(|earlier| Items::from_iter(earlier.iter().cloned().chain(items)));
        let bytes = |items: &Items| items.iter().map(|it| it.get().len()).sum::<usize>();
        *known = whole.filter(|whole| bytes(whole) <= MAX_REMEMBERED_BYTES);
        drop(lists);
        self.save_run();
    }

    /// The server has said so. A request that is under way may bring the old list.
    pub fn list_changed(&self, capability: &str) {
        for list in LISTS.into_iter().filter(|list| list.capability == capability) {
            let mut lists = self.lists.lock();
            let known = lists.of(list);
            (known.fetch, known.is_partial) = (None, true);
        }
        self.save_run();
    }

    /// Asks again for each list that a host has, and announces those that differ. A lazy server is
    /// asked for all that it offers, which the host may want in the next run.
    pub fn compare_lists(&self) {
        let may_ask = |info: &Arc<ServerInfo>| {
            self.is_lazy() && (info.revision().is_stateless() || !self.relay.awaits_initialized())
        };
        let lazy = self.info().filter(may_ask);
        let is_for_next_run =
            |list: &List| lazy.as_ref().is_some_and(|it| it.offers(list.capability));
        for list in LISTS.into_iter().filter(|it| self.known(*it).is_some() || is_for_next_run(it))
        {
            self.fetch(list, true);
        }
    }

    /// A reload has added, changed or removed the server. One that starts reports for itself.
    pub fn reloaded(&self) {
        match (self.state(), self.info()) {
            (State::Connected, _) => self.compare_lists(),
            // Its lists are those that the old filter has let through.
            (State::Recycled, _) if self.relay.is_transparent() && self.relay.has_opening() => {
                self.compare_lists();
            }
            (State::Recycled, _) if self.relay.is_transparent() => {}
            (State::Recycled, Some(info)) => self.announce_offered(&info),
            (State::Stopped, Some(info)) => {
                self.info.send_replace(None);
                self.lists.lock().0.clear();
                self.announce_offered(&info);
            }
            _ => {}
        }
    }

    pub fn announce_offered(&self, info: &ServerInfo) {
        LIST_CAPABILITIES.into_iter().filter(|it| info.offers(it)).for_each(|it| self.announce(it));
    }

    pub fn announce(&self, capability: &'static str) {
        self.listeners.of(&self.name).iter().for_each(|it| it.list_changed(capability));
    }
}
