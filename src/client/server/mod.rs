//! [`Server`]: the builder with which a host describes one server that it connects to.
//!
//! It holds the server's [`settings`], and makes the connector of its transport from them. `target`
//! shows what it would run or reach, and `login` logs in to it.

#[cfg(feature = "oauth")]
mod login;
mod target;

#[cfg(any(feature = "stdio", feature = "http"))]
use std::path::PathBuf;
#[cfg(feature = "stdio")]
use std::{ffi::OsStr, path::Path};
use std::{fmt, io, sync::Arc, time::Duration};

use tokio::io::{AsyncRead, AsyncWrite};

pub use self::target::Target;
#[cfg(feature = "stdio")]
use crate::settings::stdio::MalwareCheck;
use crate::{
    client::{host::Host, session::relay::Relay},
    policy::{Failure, LONGEST, Policy},
    settings::{self, Identity, ProtocolMode, Settings, common::MOST_CALLS},
    transports::{Connector, Context, Factory, Inbox, RecentLog, Transport},
    util::{
        clock::Clock,
        lock::Lock,
        redaction::{Secret, Secrets},
    },
};
#[cfg(feature = "http")]
use crate::{
    settings::http::{IdentityHeader, IdentityValue, Trust},
    transports::net::Url,
};

/// How to reach one server, and how to treat it.
///
/// Every key of a config entry has a method here. Nothing runs until it is given to a
/// [`Tether`](crate::Tether) or a [`Fleet`](crate::Fleet), which also check it.
#[derive(Clone)]
#[must_use]
pub struct Server {
    pub(crate) transport: TransportConfig,
    pub(crate) settings: Settings,
    /// `None` until the host gives one, so that a fleet can lend its own.
    pub(crate) host: Option<Host>,
    pub(crate) jitter_seed: Option<u64>,
    /// Behind a gateway.
    pub(crate) relay: Option<Arc<Relay>>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum TransportConfig {
    #[cfg(feature = "stdio")]
    Stdio,
    #[cfg(feature = "http")]
    Http,
    Custom(Factory),
}

impl Server {
    pub(crate) fn new(transport: TransportConfig, name: impl Into<String>) -> Self {
        let settings = Settings::new(name.into());
        Self { transport, settings, host: None, jitter_seed: None, relay: None }
    }

    /// A server that runs as a child process. Its name starts as the program's.
    ///
    /// `command` is one program, looked up on the child's `PATH` after a leading `~` is expanded.
    /// No shell is involved, so its arguments go to [`args`](Self::args).
    #[cfg(feature = "stdio")]
    pub fn stdio(command: impl AsRef<OsStr>) -> Self {
        let command = command.as_ref();
        let program = Path::new(command).file_stem().unwrap_or(command).to_string_lossy();
        let mut server =
            Self::new(TransportConfig::Stdio, program.split(' ').next().unwrap_or_default());
        server.settings.stdio.command = command.to_owned();
        server
    }

    /// A server on Streamable HTTP. If it turns out to speak only the legacy HTTP+SSE, that is used.
    ///
    /// It is named after the URL's host. A user and password in the URL are sent as basic
    /// authentication.
    #[cfg(feature = "http")]
    pub fn http(url: impl Into<String>) -> Self {
        let url = url.into();
        let name = Url::parse(&url).map_or_else(|_| "http".into(), |url| url.host().to_owned());
        let mut server = Self::new(TransportConfig::Http, name);
        server.settings.http.url = Secret::new(url);
        server
    }

    /// A server on the legacy HTTP+SSE transport: `transport: sse`.
    #[cfg(feature = "http")]
    pub fn sse(url: impl Into<String>) -> Self {
        let mut server = Self::http(url);
        server.settings.http.legacy_sse = true;
        server
    }

    /// A server that speaks one message a line on a byte stream, such as a socket.
    ///
    /// `open` is called once for each attempt.
    pub fn stream<S, F>(open: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        S: AsyncRead + AsyncWrite + Send + 'static,
        F: Future<Output = io::Result<S>> + Send + 'static,
    {
        Self::new(TransportConfig::Custom(Factory::of_streams(open)), "stream")
    }

    /// A server behind the host's own [`Transport`].
    ///
    /// `open` is called once for each attempt, with the inbox of the new session.
    pub fn custom<T, F>(open: impl Fn(Inbox) -> F + Send + Sync + 'static) -> Self
    where
        T: Transport,
        F: Future<Output = Result<T, Failure>> + Send + 'static,
    {
        Self::new(TransportConfig::Custom(Factory::of_transports(open)), "custom")
    }

    /// Who is connecting: the host's name, handlers and hooks.
    pub fn host(mut self, host: Host) -> Self {
        self.host = Some(host);
        self
    }

    /// Makes the jitter repeatable, for tests.
    pub fn jitter_seed(mut self, seed: u64) -> Self {
        self.jitter_seed = Some(seed);
        self
    }

    settings::common::setters!();
    #[cfg(feature = "stdio")]
    settings::stdio::setters!();
    #[cfg(feature = "http")]
    settings::http::setters!();

    /// The name in logs, in events and in the catalog.
    pub fn name(&self) -> &str {
        &self.settings.name
    }

    /// Whether [`isolate`](Self::isolate) is set.
    pub fn is_isolated(&self) -> bool {
        self.settings.isolate
    }

    /// The identity that a connection would have now.
    ///
    /// `None` for the host's own stream or transport, and for inputs that cannot be resolved.
    pub fn identity(&self) -> Option<Identity> {
        self.connector(self.context()).ok()?.identity()
    }

    pub(crate) fn host_or_default(&self) -> Host {
        self.host.clone().unwrap_or_default()
    }

    pub(crate) fn context(&self) -> Context {
        let secrets = Secrets::default();
        for secret in &self.settings.secrets {
            secrets.keep(secret.expose());
        }
        let settings = Arc::new(self.settings.clone());
        Context {
            latest: Arc::new(Lock::new(settings.clone())),
            settings,
            log: RecentLog::default(),
            host_env: self.host_or_default().parts().host_env.clone(),
            secrets,
            clock: Clock::new(),
        }
    }

    /// Recycling frees a process, and a remote server has none here.
    pub(crate) fn lifecycle_policy(&self) -> Policy {
        match self.transport {
            #[cfg(feature = "http")]
            TransportConfig::Http => {
                Policy { idle_timeout: None, max_lifetime: None, ..self.settings.policy }
            }
            _ => self.settings.policy,
        }
    }

    /// Refuses settings that can never work.
    pub(crate) fn connector(&self, context: Context) -> Result<Box<dyn Connector>, Failure> {
        self.settings.check_limits()?;
        match &self.transport {
            #[cfg(feature = "stdio")]
            TransportConfig::Stdio => {
                crate::transports::stdio::connector(context, &self.host_or_default().parts().stdio)
            }
            #[cfg(feature = "http")]
            TransportConfig::Http => {
                crate::transports::http::connector(context, &self.host_or_default().parts().http)
            }
            TransportConfig::Custom(factory) => Ok(factory.connector(context)),
        }
    }
}

/// Shows the name alone: a command's arguments and a URL may hold secrets.
impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("name", &self.name()).finish_non_exhaustive()
    }
}
