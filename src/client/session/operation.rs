//! What a host can ask of a session. Each is an owned value that can be run again in the next one.

use std::sync::{Arc, Weak};

use serde_json::value::RawValue;

use super::{Connection, Request, tools::add_page};
use crate::{
    client::error::Error,
    protocol::{LazyRaw, List, LogLevel, Method, Pages, RequestBuilder, Tool},
    transports::Ticket,
    util::clock::Deadline,
};

pub(crate) trait Operation: Send {
    type Output: Send;

    /// Whether it may be sent again although it may have run.
    fn is_repeatable(&self) -> bool {
        false
    }

    /// Whether a task that the server makes of it is followed.
    fn takes_tasks(&self) -> bool {
        false
    }

    fn run(
        &mut self,
        session: &Arc<Connection>,
        deadline: &mut Deadline,
    ) -> impl Future<Output = Result<Self::Output, Error>> + Send;
}

impl Operation for Request {
    type Output = LazyRaw;

    fn is_repeatable(&self) -> bool {
        self.may_be_repeated()
    }

    async fn run(
        &mut self,
        session: &Arc<Connection>,
        deadline: &mut Deadline,
    ) -> Result<Self::Output, Error> {
        let result = session.call(self, deadline).await?;
        // Its own buffer goes first, so that a lone large call leaves nothing behind.
        session.keep_buffers_for(self.builder.release().max(result.read(str::len)));
        Ok(result)
    }
}

/// Reads a list, one page at each run. A cursor is only sent to the session that gave it.
pub(crate) struct Listing {
    list: List,
    begun: Option<Begun>,
}

struct Begun {
    session: Weak<Connection>,
    tool_changes: u64,
    pages: Pages,
}

impl Listing {
    pub fn new(list: List) -> Self {
        Self { list, begun: None }
    }
}

/// A whole list, and the session that gave it.
pub(crate) struct Listed {
    pub session: Arc<Connection>,
    pub tool_changes: u64,
    pub pages: Pages,
}

impl Operation for Listing {
    /// `None` while pages remain.
    type Output = Option<Listed>;

    fn is_repeatable(&self) -> bool {
        self.list.method.is_repeatable
    }

    async fn run(
        &mut self,
        session: &Arc<Connection>,
        deadline: &mut Deadline,
    ) -> Result<Self::Output, Error> {
        self.begun.take_if(|begun| begun.session.as_ptr() != Arc::as_ptr(session));
        let Begun { pages, .. } = self.begun.get_or_insert_with(|| Begun {
            session: Arc::downgrade(session),
            tool_changes: session.changes(),
            pages: session.begin_list(self.list),
        });
        if let Some(builder) = pages.next_request() {
            let reply = session.call(&mut Request::new(builder), deadline).await;
            add_page(pages, reply.map(LazyRaw::into_raw))?;
        }
        let whole = self.begun.take_if(|begun| begun.pages.is_complete());
        Ok(whole.map(|Begun { tool_changes, pages, .. }| Listed {
            session: session.clone(),
            tool_changes,
            pages,
        }))
    }
}

/// Something that lasts for this session and all later ones.
pub(crate) enum Setting {
    Subscribe(String),
    Unsubscribe(String),
    LogLevel(LogLevel),
}

impl Setting {
    pub fn uri(&self) -> Option<&str> {
        match self {
            Self::Subscribe(uri) | Self::Unsubscribe(uri) => Some(uri),
            Self::LogLevel(_) => None,
        }
    }

    pub fn request(&self) -> RequestBuilder {
        match self {
            Self::Subscribe(uri) => RequestBuilder::new(Method::SUBSCRIBE).with("uri", uri),
            Self::Unsubscribe(uri) => RequestBuilder::new(Method::UNSUBSCRIBE).with("uri", uri),
            Self::LogLevel(level) => {
                RequestBuilder::new(Method::SET_LOG_LEVEL).with("level", level)
            }
        }
    }
}

impl Operation for Setting {
    type Output = ();

    async fn run(
        &mut self,
        session: &Arc<Connection>,
        deadline: &mut Deadline,
    ) -> Result<(), Error> {
        match &*self {
            _ if !session.is_stateless() => {
                _ = session.call(&mut Request::new(self.request()), deadline).await?
            }
            Self::Subscribe(uri) => {
                session.with_deadline(deadline, session.update_listener(Some(uri))).await?
            }
            Self::Unsubscribe(_) => {
                session.with_deadline(deadline, session.update_listener(None)).await?
            }
            Self::LogLevel(_) => {}
        }
        match self {
            Self::Subscribe(uri) => session.server.remember_subscription(uri, true),
            Self::Unsubscribe(uri) => session.server.remember_subscription(uri, false),
            Self::LogLevel(level) => session.server.remember_log_level(*level),
        }
        Ok(())
    }
}

/// Finds a tool in a list that is up to date. It sends nothing of the call.
pub(crate) struct ResolveTool<'a>(pub &'a str);

impl Operation for ResolveTool<'_> {
    type Output = Option<Tool>;

    fn is_repeatable(&self) -> bool {
        true
    }

    async fn run(
        &mut self,
        session: &Arc<Connection>,
        deadline: &mut Deadline,
    ) -> Result<Option<Tool>, Error> {
        if session.has_stale_tools() {
            session.with_deadline(deadline, session.relist(true)).await?;
        }
        Ok(session.tool(self.0))
    }
}

/// Waits for a session, and sends nothing.
pub(crate) struct AnySession;

impl Operation for AnySession {
    type Output = Arc<Connection>;

    async fn run(
        &mut self,
        session: &Arc<Connection>,
        _: &mut Deadline,
    ) -> Result<Arc<Connection>, Error> {
        Ok(session.clone())
    }
}

pub(crate) struct Notification {
    pub method: String,
    pub params: Box<RawValue>,
}

impl Operation for Notification {
    type Output = ();

    async fn run(
        &mut self,
        session: &Arc<Connection>,
        deadline: &mut Deadline,
    ) -> Result<(), Error> {
        let ticket = Ticket::default();
        let sending = session.send_notification(&self.method, &self.params, ticket.clone(), true);
        let sent = session.with_deadline(deadline, sending).await;
        sent.map_err(|error| error.may_have_run(ticket.abandon()))
    }
}
