//! Many servers as one: a catalog, a stream of events, and a config that can be reloaded.
//!
//! `members` compares a config with what is running, by the rule in `reload`, and starts or stops
//! each `member`, which holds a `Tether`. Before that, `lookup` reads what is known of the server
//! from its `cache`, and `launch` spaces the launches out.
//!
//! Each tether reports its events to `state`, which keeps the `catalog` and tells the listeners. A
//! call's name is resolved in the catalog, by the rules of `names`, and then goes straight to that
//! member's tether. `lists` finds the server of a resource or a prompt.

pub(crate) mod cache;
mod catalog;
mod launch;
mod lists;
mod lookup;
mod member;
mod members;
mod names;
mod reload;
#[cfg(feature = "tower")]
pub(crate) mod service;
mod state;

use std::{fmt, panic::AssertUnwindSafe, sync::Arc};

use serde::Serialize;
use tokio::runtime::{EnterGuard, Handle};

#[cfg(feature = "gateway")]
pub(crate) use self::names::Naming;
pub use self::{catalog::CatalogTool, member::Member, members::Reloaded, state::FleetEvent};
use self::{member::PreparedMember, members::Members, state::FleetState};
use crate::{
    client::{
        endpoint::perform,
        error::{Delivery, Error, ErrorKind},
        events::Events,
        host::Host,
        server::Server,
        session::{CallOptions, Request},
        snapshot::Snapshot,
        task::{Task, TaskHandle},
    },
    config::Config,
    protocol::{Method, ToolResult},
    util::{lock::Lock, printable::shortened_name},
};

/// The servers of a [`Config`], each on a [`Tether`](crate::Tether) of its own.
///
/// A server that is slow, broken or misconfigured affects no other. Clones are cheap and share the
/// servers. Dropping the last one stops them in the background; [`shutdown`](Self::shutdown) also
/// waits for that.
///
/// ```no_run
/// use mcp_tether::{Config, Fleet};
///
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// let fleet = Fleet::start(Config::load("mcp.json")?);
/// fleet.settled().await;
/// for tool in fleet.tools().iter() {
///     println!("{}", tool.name());
/// }
/// let path = serde_json::json!({ "path": "a.txt" });
/// println!("{}", fleet.call_tool("mcp__files__read_file", path).await?.text());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Fleet(Arc<Parts>);

/// Locks are taken in this order: `members`, a tether's own, `fleet_state`.
struct Parts {
    members: Lock<Members>,
    fleet_state: Arc<FleetState>,
    /// Neither of these changes, so a panic cannot leave them broken.
    host: AssertUnwindSafe<Option<Host>>,
    /// Where servers start and stop when the host calls from outside any runtime.
    runtime: AssertUnwindSafe<Option<Handle>>,
}

impl Fleet {
    /// A fleet without servers. Listen to it first, to hear every event of those that follow.
    pub fn new() -> Self {
        Self::build(None)
    }

    /// As [`new`](Self::new), and every server that is added without a [`Host`] gets this one.
    ///
    /// Its [approval hooks](Host::on_tool_call) hold for all servers, whatever host they come with.
    pub fn with_host(host: Host) -> Self {
        Self::build(Some(host))
    }

    fn build(host: Option<Host>) -> Self {
        let fleet_state = Arc::new(FleetState::new());
        let members = Lock::new(Members::new(fleet_state.clone()));
        let (host, runtime) =
            (AssertUnwindSafe(host), AssertUnwindSafe(Handle::try_current().ok()));
        Self(Arc::new(Parts { members, fleet_state, host, runtime }))
    }

    /// Starts every enabled server, side by side, and waits for none.
    ///
    /// The cached tools of lazy servers are published when it returns. Their files are read on
    /// another thread, and a disk that stalls for a second is not waited for.
    /// An invalid entry becomes a stopped [`Member`] with the reason, and so does every entry if
    /// there is no tokio runtime.
    pub fn start(config: Config) -> Self {
        let fleet = Self::new();
        fleet.reload(config);
        fleet
    }

    /// Makes the fleet match `config`, and waits for no server.
    ///
    /// A server whose launch and connection are unchanged takes its new settings as it runs, and keeps
    /// its [`Host`](crate::Host). The others are replaced, added or stopped, those from
    /// [`add`](Self::add) too. One that stops first lets its calls and tasks finish, for at most its
    /// [`timeout`](Server::timeout). Its replacement launches once it is gone, and new calls wait for
    /// that. After shutdown this does nothing.
    pub fn reload(&self, config: Config) -> Reloaded {
        let prepared_members =
            PreparedMember::from_entries(config.into_entries(), |server| self.adopt(server));
        let _runtime = self.enter_runtime();
        self.0.members.lock().reload(prepared_members)
    }

    /// Adds a server under its [name](Server::name), as [`reload`](Self::reload) would.
    ///
    /// # Errors
    ///
    /// If its settings can never work, or the fleet has been shut down. Nothing is changed then.
    pub fn add(&self, server: Server) -> Result<Member, Error> {
        let prepared = PreparedMember::checked(self.adopt(server))?;
        let _runtime = self.enter_runtime();
        self.0.members.lock().add(prepared)
    }

    /// Forgets a server, and stops it as [`reload`](Self::reload) would. False if there is none of that name.
    pub fn remove(&self, server: &str) -> bool {
        let _runtime = self.enter_runtime();
        self.0.members.lock().remove(server)
    }

    /// Every server, disabled and invalid ones too, in the order of their names.
    pub fn members(&self) -> Vec<Member> {
        self.0.members.lock().members().cloned().collect()
    }

    /// The server with this name.
    pub fn member(&self, server: &str) -> Option<Member> {
        self.0.members.lock().member(server).cloned()
    }

    /// Waits until each server has connected or has failed once. Cancel safe.
    ///
    /// A server that hangs takes its whole `connect_timeout`, so a host in a hurry sets a timeout
    /// of its own, and follows [`events`](Self::events) for the rest.
    pub async fn settled(&self) {
        self.0.fleet_state.settled().await;
    }

    /// The published tools of all servers, in the order of the server's name and then the tool's.
    /// Those that are not [for a model](crate::Tool::is_visible_to_model) are left out.
    ///
    /// Like [`Tether::tools`](crate::Tether::tools), it refreshes stale lists in the background.
    pub fn tools(&self) -> Arc<[CatalogTool]> {
        for tether in self.members().iter().filter_map(Member::tether) {
            tether.tools();
        }
        self.0.fleet_state.catalog()
    }

    /// The published tool with this name in the catalog.
    pub fn tool(&self, name: &str) -> Option<CatalogTool> {
        self.0.fleet_state.tool(name)
    }

    /// How each server is doing, in the order of their names.
    pub fn snapshot(&self) -> Vec<Snapshot> {
        self.members().iter().map(Member::snapshot).collect()
    }

    /// The present tools and state of each server; then all that happens to any of them.
    pub fn events(&self) -> Events<FleetEvent> {
        self.0.fleet_state.listen()
    }

    /// As [`events`](Self::events) without [`Event::Notice`](crate::Event::Notice), so that
    /// [`FleetEvent::Missed`] always means a missed change, and never a flood of log messages.
    pub fn events_without_notices(&self) -> Events<FleetEvent> {
        self.0.fleet_state.listen_without_notices()
    }

    /// Calls a tool by its name in the catalog.
    ///
    /// The name of a withdrawn tool still reaches its server, and wakes it. Dropping the future
    /// cancels the call at the server, which may still have run it.
    ///
    /// # Errors
    ///
    /// If the name leads nowhere or a filter hides the tool, and as
    /// [`Tether::call_tool`](crate::Tether::call_tool).
    pub async fn call_tool(
        &self,
        name: &str,
        arguments: impl Serialize,
    ) -> Result<ToolResult, Error> {
        self.call_tool_with(name, arguments, CallOptions::new()).await
    }

    /// [`call_tool`](Self::call_tool) with its own timeout, `_meta` or progress callback.
    ///
    /// Dropping the future cancels the call at the server, which may still have run it.
    ///
    /// # Errors
    ///
    /// As `call_tool`.
    pub async fn call_tool_with(
        &self,
        name: &str,
        arguments: impl Serialize,
        options: CallOptions,
    ) -> Result<ToolResult, Error> {
        let (server, tool) = self.resolve(name)?;
        self.call_server_tool_with(&server, &tool, arguments, options).await
    }

    /// Calls a tool by its server's name and the server's own name for it.
    ///
    /// Dropping the future cancels the call at the server, which may still have run it.
    ///
    /// # Errors
    ///
    /// If there is no such server, it is disabled or invalid, or a filter hides the tool, and as
    /// [`Tether::call_tool`](crate::Tether::call_tool).
    pub async fn call_server_tool(
        &self,
        server: &str,
        tool: &str,
        arguments: impl Serialize,
    ) -> Result<ToolResult, Error> {
        self.call_server_tool_with(server, tool, arguments, CallOptions::new()).await
    }

    /// [`call_server_tool`](Self::call_server_tool) with its own timeout, `_meta` or progress callback.
    ///
    /// Dropping the future cancels the call at the server, which may still have run it.
    ///
    /// # Errors
    ///
    /// As `call_server_tool`.
    pub async fn call_server_tool_with(
        &self,
        server: &str,
        tool: &str,
        arguments: impl Serialize,
        options: CallOptions,
    ) -> Result<ToolResult, Error> {
        let mut request = Request::with_arguments(Method::CALL_TOOL, tool, arguments, options)?;
        let mut member = self.known(server)?;
        loop {
            match perform::call_tool(member.running()?.route(), &mut request).await {
                Err(error) => member = self.successor(&member, error)?,
                result => return result,
            }
        }
    }

    /// Starts a call to a tool of the catalog, as [`Tether::start_tool`](crate::Tether::start_tool) does.
    ///
    /// Dropping the future cancels the call at the server, which may still have run it.
    ///
    /// # Errors
    ///
    /// As [`call_tool`](Self::call_tool).
    pub async fn start_tool(
        &self,
        name: &str,
        arguments: impl Serialize,
        options: CallOptions,
    ) -> Result<Task, Error> {
        let (server, tool) = self.resolve(name)?;
        let mut request = Request::with_arguments(Method::CALL_TOOL, &tool, arguments, options)?;
        let mut member = self.known(&server)?;
        loop {
            match Task::start(member.running()?.into(), &mut request).await {
                Err(error) => member = self.successor(&member, error)?,
                task => return task,
            }
        }
    }

    /// Takes up a task on the server that it belongs to. The tool is not called again. Cancel safe.
    ///
    /// # Errors
    ///
    /// If no server has the task's [identity](crate::Identity), or that one has no session.
    pub async fn resume_task(
        &self,
        handle: TaskHandle,
        options: CallOptions,
    ) -> Result<Task, Error> {
        let is_owner = |it: &Member| it.is_enabled() && handle.belongs_to(it.identity(), it.name());
        let Some(member) = self.members().into_iter().find(is_owner) else {
            let message = "the task belongs to no server of the fleet";
            return Err(Error::new(ErrorKind::Task, message).may_have_run(true));
        };
        member.running()?.resume_task(handle, options).await
    }

    /// Asks one server for a new session now.
    ///
    /// # Errors
    ///
    /// If there is no such server, or it is disabled or invalid.
    pub fn reconnect(&self, server: &str) -> Result<(), Error> {
        self.known(server)?.running()?.reconnect();
        Ok(())
    }

    /// Asks one server for a new session once its calls and tasks have ended: see
    /// [`Tether::reconnect_gracefully`](crate::Tether::reconnect_gracefully).
    ///
    /// # Errors
    ///
    /// If there is no such server, or it is disabled or invalid.
    pub fn reconnect_gracefully(&self, server: &str) -> Result<(), Error> {
        self.known(server)?.running()?.reconnect_gracefully();
        Ok(())
    }

    /// Stops all servers side by side, and waits until nothing is left of them: 10 s at most.
    ///
    /// Calls in flight fail, and the streams of events end. Once polled, the servers stop even if
    /// the future is dropped.
    pub async fn shutdown(&self) {
        let shutdowns = {
            let _runtime = self.enter_runtime();
            self.0.members.lock().close()
        };
        for shutdown in shutdowns {
            shutdown.complete().await;
        }
        self.0.fleet_state.close();
    }

    fn adopt(&self, server: Server) -> Server {
        match (&*self.0.host, server.host.clone()) {
            (Some(host), Some(own)) => server.host(own.approved_by(host)),
            (Some(host), None) => server.host(host.clone()),
            (None, _) => server,
        }
    }

    fn enter_runtime(&self) -> Option<EnterGuard<'_>> {
        self.0.runtime.as_ref().filter(|_| Handle::try_current().is_err()).map(Handle::enter)
    }

    fn resolve(&self, name: &str) -> Result<(String, String), Error> {
        self.0.fleet_state.resolve(name).ok_or_else(|| {
            let message = format!("the catalog has no tool `{}`", shortened_name(name));
            Error::new(ErrorKind::UnknownTool, message)
        })
    }

    /// The server that takes over a call which was still waiting when `member` was replaced.
    pub(crate) fn successor(&self, member: &Member, error: Error) -> Result<Member, Error> {
        let was_waiting =
            error.kind() == ErrorKind::Stopped && error.delivery() == Delivery::NotRun;
        let successor = self.member(member.name()).filter(|it| !it.is_same_server_as(member));
        successor.filter(|_| was_waiting).ok_or(error)
    }

    fn known(&self, server: &str) -> Result<Member, Error> {
        self.member(server).ok_or_else(|| {
            let message = format!("there is no server named `{}`", shortened_name(server));
            Error::new(ErrorKind::UnknownServer, message)
        })
    }
}

impl Default for Fleet {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Fleet").field(&self.members()).finish()
    }
}
