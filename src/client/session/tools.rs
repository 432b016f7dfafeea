//! A session's list of tools, and keeping it current.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use serde_json::value::RawValue;
use tokio::time::{Instant, sleep};
use tracing::{debug, warn};

use super::{
    Connection,
    exchange::Sending,
    pending::{Reply, Role},
};
use crate::{
    client::error::{Error, ErrorKind},
    policy::{Failure, liveness::Liveness},
    protocol::{List, Pages, ParamHeader, RpcError, Tool},
    util::printable::printable,
};

/// The pause after a refresh. It doubles while notifications keep coming, so a storm costs a few lists.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(60);
/// Reading a list that is always stale refreshes it no more often than this.
const SHORTEST_FRESHNESS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct ToolList {
    tools: Arc<[Tool]>,
    param_headers: HashMap<Box<str>, Vec<ParamHeader>>,
    /// The tools that can run as a task of revision 2025-11-25, and whether they must.
    task_tools: HashMap<Box<str>, bool>,
    is_private: bool,
    stale_at: Option<Instant>,
    /// How many times the list was said to have changed, and how many of those it takes in.
    changes: u64,
    listed_changes: Option<u64>,
    refreshing: bool,
}

impl ToolList {
    fn is_behind(&self) -> bool {
        self.listed_changes.is_some_and(|listed| listed < self.changes)
    }
}

impl Connection {
    pub fn tools(&self) -> Arc<[Tool]> {
        self.tool_list.lock().tools.clone()
    }

    pub fn visible_tools(&self) -> Arc<[Tool]> {
        self.server.visible(&self.tools())
    }

    pub fn tool(&self, name: &str) -> Option<Tool> {
        self.tool_list.lock().tools.iter().find(|tool| tool.name() == name).cloned()
    }

    pub(super) fn takes_tasks(&self) -> bool {
        self.negotiated.get().is_some_and(|it| it.takes_tasks)
    }

    /// `None` for a tool that cannot run as a task.
    pub(super) fn requires_task(&self, tool: &str) -> Option<bool> {
        self.tool_list.lock().task_tools.get(tool).copied()
    }

    /// Whether the server has said, or its `ttlMs` says, that the list is out of date. A
    /// transparent relay begins without one.
    pub(super) fn has_stale_tools(&self) -> bool {
        let tool_list = self.tool_list.lock();
        tool_list.listed_changes.is_none()
            || tool_list.is_behind()
            || tool_list.stale_at.is_some_and(|at| at <= Instant::now())
    }

    pub(super) fn has_private_tools(&self) -> bool {
        self.tool_list.lock().is_private
    }

    /// Marks the start of a listing, for [`publish_tools`](Self::publish_tools).
    pub fn changes(&self) -> u64 {
        self.tool_list.lock().changes
    }

    pub(super) fn argument_headers(&self, tool: &str, arguments: &[u8]) -> Vec<(String, String)> {
        let tool_list = self.tool_list.lock();
        let Some(param_headers) = tool_list.param_headers.get(tool) else { return Vec::new() };
        let arguments = serde_json::from_slice(arguments).unwrap_or(RawValue::NULL);
        param_headers.iter().filter_map(|argument| argument.header(arguments)).collect()
    }

    /// A list that the server does not offer is complete at once, and empty.
    pub(super) fn begin_list(&self, list: List) -> Pages {
        let mut pages = Pages::new(list, self.server.settings().max_message_bytes);
        if !self.offers(list) {
            pages.finish();
        }
        pages
    }

    pub(super) fn offers(&self, list: List) -> bool {
        self.negotiated.get().is_some_and(|negotiated| negotiated.info.offers(list.capability))
    }

    /// Lists the tools of our own accord, and publishes them.
    pub(super) async fn relist(&self, attended: bool) -> Result<(), Error> {
        let changes = self.changes();
        self.publish_tools(self.read_list(List::TOOLS, attended).await?, changes);
        Ok(())
    }

    pub(super) async fn read_list(&self, list: List, attended: bool) -> Result<Pages, Error> {
        let mut pages = self.begin_list(list);
        while let Some(mut builder) = pages.next_request() {
            let sending = Sending { attended, ..self.sending(&mut builder, Role::Internal) };
            let reply = self.ask(sending).await;
            if reply.is_ok() && list.method == List::TOOLS.method {
                self.gate.report(Liveness::listed_tools);
            }
            add_page(&mut pages, reply)?;
        }
        Ok(pages)
    }

    /// Publishes a list that was begun at `changes`, unless one that was begun later has been.
    pub fn publish_tools(&self, pages: Pages, changes: u64) {
        let usable = self.usable_tools(&pages);
        let mut tool_list = self.tool_list.lock();
        if tool_list.listed_changes > Some(changes) {
            return;
        }
        let fresh_for = pages.fresh_for.max(SHORTEST_FRESHNESS);
        *tool_list = ToolList {
            is_private: pages.is_private,
            stale_at: self.is_stateless().then(|| Instant::now() + fresh_for),
            listed_changes: Some(changes),
            changes: tool_list.changes,
            refreshing: tool_list.refreshing,
            ..usable
        };
        drop(tool_list);
        if let Some(event_sink) = self.server.event_sink.upgrade() {
            event_sink.tools_changed(self);
        }
        self.refresh_if_behind();
    }

    fn usable_tools(&self, pages: &Pages) -> ToolList {
        /// More warnings than this about one list would bury the log.
        const MAX_WARNINGS: usize = 10;
        let (mut list, mut tools, mut names) = (ToolList::default(), Vec::new(), HashSet::new());
        let (needs_headers, mut skipped) = (self.is_stateless_http(self.revision()), 0);
        for item in &pages.items {
            let read = Tool::read(item).and_then(|tool| {
                let headers = needs_headers.then(|| ParamHeader::in_schema(tool.input_schema()));
                Ok((tool, headers.transpose()?.unwrap_or_default()))
            });
            match read {
                Ok((tool, arguments)) if names.insert(tool.name().to_owned()) => {
                    if !arguments.is_empty() {
                        list.param_headers.insert(tool.name().into(), arguments);
                    }
                    if self.takes_tasks()
                        && let Some(is_required) = tool.requires_task()
                    {
                        list.task_tools.insert(tool.name().into(), is_required);
                    }
                    tools.push(tool);
                }
                Ok(_) => {}
                Err(problem) if skipped < MAX_WARNINGS => {
                    skipped += 1;
                    let item = printable(self.server.context.secrets.excerpt(item.get(), 100));
                    warn!("a tool is skipped because {problem}: {item}");
                }
                Err(_) => {}
            }
        }
        ToolList { tools: tools.into(), ..list }
    }

    pub(super) fn tools_may_have_changed(&self) {
        self.tool_list.lock().changes += 1;
        self.refresh_if_behind();
    }

    /// The list is being used: if its `ttlMs` has passed, fetch a new one in the background.
    pub fn refresh_if_stale(&self) {
        let was_stale =
            self.tool_list.lock().stale_at.take_if(|at| *at <= Instant::now()).is_some();
        if was_stale {
            self.tools_may_have_changed();
        }
    }

    fn refresh_if_behind(&self) {
        let mut tool_list = self.tool_list.lock();
        if tool_list.is_behind() && !std::mem::replace(&mut tool_list.refreshing, true) {
            drop(tool_list);
            self.spawn(|session| async move { session.refresh().await });
        }
    }

    /// Goes on until a list has taken in the last change, however often listing fails.
    async fn refresh(&self) {
        let (clock, settings) = (&self.server.context.clock, self.server.settings());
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
            let mut tool_list = self.tool_list.lock();
            if !tool_list.is_behind() {
                tool_list.refreshing = false;
                return;
            }
        }
    }
}

/// A server that does not know a list has nothing in it.
pub(super) fn add_page(pages: &mut Pages, reply: Reply) -> Result<(), Error> {
    match reply {
        Ok(page) => {
            pages.add(&page).map_err(|failure| Error::connection(failure).may_have_run(true))?
        }
        Err(error) if error.has_code(RpcError::METHOD_NOT_FOUND) && pages.is_on_first_page() => {
            pages.finish()
        }
        Err(error) => return Err(error),
    }
    Ok(())
}
