//! A session's list of tools, and keeping it current.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use tokio::time::{Instant, sleep};
use tracing::{debug, warn};

use super::{Session, exchange::Request, table::Role};
use crate::{
    error::{Error, ErrorKind},
    policy::Failure,
    printable::{printable, shortened},
    protocol::{Draft, List, Mirrored, Pages, RpcError, Tool},
};

/// The pause after a refresh. It doubles while notices keep coming, so a storm costs a few lists.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(60);
/// Reading a list that is always stale refreshes it no more often than this.
const SHORTEST_FRESHNESS: Duration = Duration::from_secs(1);

type MirroredByTool = HashMap<Box<str>, Vec<Mirrored>>;

#[derive(Default)]
pub(super) struct Catalog {
    tools: Arc<[Tool]>,
    mirrored: MirroredByTool,
    is_private: bool,
    stale_at: Option<Instant>,
    /// How many times the list was said to have changed, and how many of those it takes in.
    changes: u64,
    listed_changes: Option<u64>,
    refreshing: bool,
}

impl Catalog {
    fn is_behind(&self) -> bool {
        self.listed_changes.is_some_and(|listed| listed < self.changes)
    }
}

impl Session {
    pub fn tools(&self) -> Arc<[Tool]> {
        self.catalog.lock().tools.clone()
    }

    pub(super) fn has_private_tools(&self) -> bool {
        self.catalog.lock().is_private
    }

    /// Marks the start of a listing, for [`adopt`](Self::adopt).
    pub fn changes(&self) -> u64 {
        self.catalog.lock().changes
    }

    pub(super) fn argument_headers(&self, tool: &str, draft: &Draft) -> Vec<(String, String)> {
        let catalog = self.catalog.lock();
        let Some(mirrored) = catalog.mirrored.get(tool) else { return Vec::new() };
        let params = draft.params();
        mirrored.iter().filter_map(|argument| argument.header(&params["arguments"])).collect()
    }

    /// Reads a whole list. A server that does not offer it, or does not know it, has nothing in it.
    pub async fn list<F>(
        &self,
        list: List,
        mut fetch: impl FnMut(Draft) -> F,
    ) -> Result<Pages, Error>
    where
        F: Future<Output = super::table::Reply>,
    {
        let mut pages = Pages::new(list, self.peer.settings().max_message_bytes);
        let is_offered =
            self.agreement.get().is_some_and(|agreed| agreed.info.offers(list.capability));
        while let Some(draft) = pages.next_request().filter(|_| is_offered) {
            match fetch(draft).await {
                Ok(page) => pages
                    .add(&page)
                    .map_err(|failure| Error::connection(failure).may_have_run(true))?,
                Err(error) if is_unknown_method(&error) && pages.is_on_first_page() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(pages)
    }

    /// Lists the tools of our own accord, and publishes them.
    pub(super) async fn relist(&self, attended: bool) -> Result<(), Error> {
        let changes = self.changes();
        let fetch = |mut draft| async move {
            let request = self.request(List::TOOLS.method, &mut draft, Role::Upkeep);
            self.ask(Request { attended, ..request }).await
        };
        self.adopt(self.list(List::TOOLS, fetch).await?, changes);
        Ok(())
    }

    /// Publishes a list that was begun at `changes`, unless one that was begun later has been.
    pub fn adopt(&self, pages: Pages, changes: u64) {
        let (tools, mirrored) = self.usable_tools(&pages);
        let mut catalog = self.catalog.lock();
        if catalog.listed_changes > Some(changes) {
            return;
        }
        let fresh_for = pages.fresh_for.max(SHORTEST_FRESHNESS);
        *catalog = Catalog {
            tools,
            mirrored,
            is_private: pages.is_private,
            stale_at: self.is_stateless().then(|| Instant::now() + fresh_for),
            listed_changes: Some(changes),
            ..*catalog
        };
        drop(catalog);
        if let Some(audience) = self.peer.audience.upgrade() {
            audience.tools_changed(self);
        }
        self.refresh_if_behind();
    }

    fn usable_tools(&self, pages: &Pages) -> (Arc<[Tool]>, MirroredByTool) {
        /// More warnings than this about one list would bury the log.
        const MAX_WARNINGS: usize = 10;
        let (mut tools, mut names, mut mirrored) = (Vec::new(), HashSet::new(), HashMap::new());
        let (is_mirrored, mut skipped) = (self.is_stateless_http(self.revision()), 0);
        for item in &pages.items {
            let read = Tool::read(item).and_then(|tool| {
                let arguments = if is_mirrored {
                    Mirrored::in_schema(tool.input_schema())?
                } else {
                    Vec::new()
                };
                Ok((tool, arguments))
            });
            match read {
                Ok((tool, arguments)) if names.insert(tool.name().to_owned()) => {
                    if !arguments.is_empty() {
                        mirrored.insert(tool.name().into(), arguments);
                    }
                    tools.push(tool);
                }
                Ok(_) => {}
                Err(problem) if skipped < MAX_WARNINGS => {
                    skipped += 1;
                    let item =
                        printable(shortened(&self.peer.context.secrets.scrub(item.get()), 100));
                    warn!("a tool is skipped because {problem}: {item}");
                }
                Err(_) => {}
            }
        }
        (tools.into(), mirrored)
    }

    pub(super) fn tools_may_have_changed(&self) {
        self.catalog.lock().changes += 1;
        self.refresh_if_behind();
    }

    /// The list is being used: if its `ttlMs` has passed, fetch a new one in the background.
    pub fn refresh_if_stale(&self) {
        let was_stale = self.catalog.lock().stale_at.take_if(|at| *at <= Instant::now()).is_some();
        if was_stale {
            self.tools_may_have_changed();
        }
    }

    fn refresh_if_behind(&self) {
        let mut catalog = self.catalog.lock();
        if catalog.is_behind() && !std::mem::replace(&mut catalog.refreshing, true) {
            drop(catalog);
            self.spawn(|session| async move { session.refresh().await });
        }
    }

    /// Goes on until a list has taken in the last change, however often listing fails.
    async fn refresh(&self) {
        let (clock, settings) = (&self.peer.context.clock, self.peer.settings());
        let mut pause = FIRST_PAUSE;
        loop {
            let listed = clock.within(settings.connect_timeout, self.relist(false)).await;
            match listed.unwrap_or_else(|| Err(Error::new(ErrorKind::Timeout, "it timed out"))) {
                Ok(()) => pause = pause.min(LONGEST_PAUSE),
                Err(error) => {
                    debug!("the old list of tools is kept, since listing failed: {error}");
                    let asked = error.failure().and_then(Failure::retry_after).unwrap_or_default();
                    pause = pause.max(asked).min(LONGEST_PAUSE_AFTER_FAILURE);
                }
            }
            sleep(pause).await;
            pause *= 2;
            let mut catalog = self.catalog.lock();
            if !catalog.is_behind() {
                catalog.refreshing = false;
                return;
            }
        }
    }
}

pub(super) fn is_unknown_method(error: &Error) -> bool {
    error.rpc().is_some_and(|refusal| refusal.code() == RpcError::METHOD_NOT_FOUND)
}
