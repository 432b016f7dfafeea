use std::{
    collections::BTreeSet,
    sync::{Arc, Weak},
};

use rand::{SeedableRng, rngs::SmallRng};
use tokio::{runtime::Handle, sync::Notify};
use tracing::Span;

use super::{Connection, Request, relay::Relay, task::OpenTasks};
use crate::{
    client::{
        error::{Error, ErrorKind},
        filter::Filter,
        handlers::{Client, Direction, Handlers},
        snapshot::CallCounts,
    },
    policy::{Failure, download::DownloadTime},
    protocol::{LogLevel, Notice, Revision, Tool},
    settings::{Identity, Settings},
    transports::Context,
    util::{lock::Lock, printable::shortened_name, unwind::catch},
};

/// What all the sessions with one server have in common.
pub(crate) struct ServerContext {
    pub context: Context,
    pub span: Span,
    pub runtime: Handle,
    /// Wakes whoever waits for a change of the state or of a gate, oldest first.
    pub changed: Arc<Notify>,
    pub jitter: Lock<SmallRng>,
    pub handlers: Handlers,
    pub relay: Option<Arc<Relay>>,
    pub tasks: OpenTasks,
    pub filter: Lock<Arc<Filter>>,
    pub calls: Arc<Lock<CallCounts>>,
    /// The newest session that was established. It may have ended.
    pub latest: Lock<Weak<Connection>>,
    /// The newest session that was begun.
    pub begun: Lock<Weak<Connection>>,
    pub(super) event_sink: Weak<dyn EventSink>,
    pub(super) carryover: Lock<Carryover>,
}

/// What one session leaves for the next.
#[derive(Default)]
pub(super) struct Carryover {
    /// The opening that worked last time.
    pub opening: Option<Revision>,
    pub identity: Option<Identity>,
    pub sessions: u64,
    pub subscriptions: BTreeSet<String>,
    pub log_level: Option<LogLevel>,
    /// The server has refused the stateless revision, so asking again would only restart it.
    pub lacks_stateless: bool,
    pub download_time: DownloadTime,
}

/// Receives a server's notifications and changes of its tools.
pub(crate) trait EventSink: Send + Sync {
    fn notice(&self, notice: Notice);
    fn tools_changed(&self, session: &Connection);
}

impl ServerContext {
    pub fn new(
        context: Context,
        filter: Filter,
        client: Arc<Client>,
        event_sink: Weak<dyn EventSink>,
        jitter_seed: u64,
        runtime: Handle,
    ) -> Self {
        Self {
            jitter: Lock::new(SmallRng::seed_from_u64(jitter_seed)),
            span: tracing::warn_span!("server", name = context.settings.name),
            handlers: Handlers::new(client, context.clone()),
            relay: None,
            tasks: OpenTasks::default(),
            filter: Lock::new(Arc::new(filter)),
            calls: Arc::default(),
            latest: Lock::default(),
            begun: Lock::default(),
            context,
            runtime,
            changed: Arc::default(),
            event_sink,
            carryover: Lock::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.context.settings.name
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.context.latest()
    }

    /// The tools that the host may see.
    pub fn visible(&self, tools: &Arc<[Tool]>) -> Arc<[Tool]> {
        let filter = self.filter.lock().clone();
        filter.apply(self.name(), tools)
    }

    /// Whether a tool call has a filter or an approval hook to pass.
    pub fn checks_tool_calls(&self) -> bool {
        !self.handlers.client.approvers.is_empty() || !self.filter.lock().is_empty()
    }

    /// Takes over the subscriptions and the log level of a server that this one replaces.
    pub fn take_over(&self, predecessor: &Self) {
        let theirs = predecessor.carryover.lock();
        let ours = &mut *self.carryover.lock();
        (ours.subscriptions, ours.log_level) = (theirs.subscriptions.clone(), theirs.log_level);
    }

    /// Refuses a call to a tool that the filter hides.
    pub fn check_filter(&self, request: &Request) -> Result<(), Error> {
        if !request.builder.is(crate::protocol::Method::CALL_TOOL) {
            return Ok(());
        }
        let filter = self.filter.lock();
        // A server may make a name out of what is not a string.
        if request.tool().map_or(filter.is_empty(), |tool| filter.allows(tool)) {
            return Ok(());
        }
        let (tool, server) = (shortened_name(request.tool().unwrap_or_default()), self.name());
        let message = format!("the tool `{tool}` is hidden by the tool filter of `{server}`");
        Err(Error::new(ErrorKind::UnknownTool, message))
    }

    /// Resolves with the first answer that `look` gives, now or after a change.
    pub async fn until<T>(&self, mut look: impl FnMut() -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(answer) = look() {
                return answer;
            }
            changed.await;
        }
    }

    pub fn live_session(&self) -> Option<Arc<Connection>> {
        self.latest.lock().upgrade().filter(|session| !session.has_ended())
    }

    /// The identity of the newest session, which outlives it.
    pub fn latest_identity(&self) -> Option<Identity> {
        self.carryover.lock().identity
    }

    /// Shows a message to the host's tap, if it has one.
    pub(super) fn tap(&self, direction: Direction, message: &[u8]) -> Result<(), Failure> {
        let Some(tap) = &self.handlers.client.tap else { return Ok(()) };
        let text = self.context.secrets.scrub(&String::from_utf8_lossy(message));
        catch(|| tap(self.name(), direction, &text))
            .map_err(|panic| self.context.panicked("showing a message", &panic))
    }

    /// Records a subscription for later sessions to restore.
    pub fn remember_subscription(&self, uri: &str, subscribed: bool) {
        let subscriptions = &mut self.carryover.lock().subscriptions;
        if subscribed {
            subscriptions.insert(uri.to_owned());
        } else {
            subscriptions.remove(uri);
        }
    }

    /// Whether anyone waits for updates of a resource, which a server that is stopped cannot send.
    pub fn has_subscribers(&self) -> bool {
        let is_subscribed = !self.carryover.lock().subscriptions.is_empty();
        is_subscribed || self.relay.as_ref().is_some_and(|relay| relay.has_subscribers())
    }

    #[cfg(feature = "gateway")]
    pub fn is_subscribed(&self, uri: &str) -> bool {
        self.carryover.lock().subscriptions.contains(uri)
    }

    pub fn remember_log_level(&self, level: LogLevel) {
        self.carryover.lock().log_level = Some(level);
    }
}
