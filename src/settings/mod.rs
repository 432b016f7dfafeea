//! A server's settings, as plain data.

#[cfg(feature = "http")]
pub(crate) mod http;
mod identity;
#[cfg(feature = "oauth")]
pub(crate) mod oauth;
#[cfg(feature = "stdio")]
pub(crate) mod stdio;

use std::time::Duration;

pub use identity::Identity;

use crate::{policy::Policy, protocol::Revision, util::redaction::Secret};

/// The variables in which Claude Code tells a server its project, and its plugin's root and data.
/// They are neither secret nor part of the identity.
pub(crate) const CLAUDE_DIRECTORIES: [&str; 3] =
    ["CLAUDE_PROJECT_DIR", "CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA"];

/// Everything that a config entry can say. Equal settings can keep one connection over a reload.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Settings {
    pub name: String,
    #[cfg(feature = "stdio")]
    pub stdio: stdio::StdioSettings,
    #[cfg(feature = "http")]
    pub http: http::HttpSettings,
    #[cfg(feature = "oauth")]
    pub oauth: oauth::OAuthSettings,
    pub protocol: ProtocolMode,
    pub sampling: SamplingLimits,
    pub elicitation: ElicitationLimits,
    pub max_message_bytes: usize,
    pub connect_timeout: Duration,
    pub timeout: Duration,
    pub keepalive_timeout: Duration,
    pub max_concurrent_calls: usize,
    pub policy: Policy,
    pub enabled: bool,
    pub lazy: bool,
    pub isolate: bool,
    /// Globs. `None` lets every tool in; an empty list, none.
    pub include_tools: Option<Vec<String>>,
    pub exclude_tools: Vec<String>,
    /// Values to scrub besides those that the transports know, such as expanded variables.
    pub secrets: Vec<Secret>,
}

impl Settings {
    pub fn new(name: String) -> Self {
        Self {
            name,
            #[cfg(feature = "stdio")]
            stdio: Default::default(),
            #[cfg(feature = "http")]
            http: Default::default(),
            #[cfg(feature = "oauth")]
            oauth: Default::default(),
            protocol: ProtocolMode::Auto,
            sampling: SamplingLimits {
                enabled: true,
                timeout: Duration::from_secs(30),
                max_rpm: 10,
                max_tokens_cap: 4096,
            },
            elicitation: ElicitationLimits { enabled: true, timeout: Duration::from_secs(300) },
            max_message_bytes: 32 << 20,
            connect_timeout: Duration::from_secs(60),
            timeout: Duration::from_secs(300),
            keepalive_timeout: Duration::from_secs(30),
            max_concurrent_calls: 1024,
            policy: Policy::new(),
            enabled: true,
            lazy: false,
            isolate: false,
            include_tools: None,
            exclude_tools: Vec::new(),
            secrets: Vec::new(),
        }
    }
}

/// Which era or revision of the protocol to try first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ProtocolMode {
    /// `initialize`, then `server/discover` if that is refused.
    #[default]
    Auto,
    /// `server/discover`, then `initialize` if the server is not a stateless one.
    Stateless,
    /// `initialize` alone.
    Legacy,
    /// Opens with this revision, and never offers a newer one. The server may still choose another.
    Revision(Revision),
}

impl ProtocolMode {
    /// The revision to open with.
    pub(crate) fn first(self) -> Revision {
        if self == Self::Auto { Revision::NEWEST_HANDSHAKE } else { self.newest() }
    }

    /// The newest revision that may be offered.
    pub(crate) fn newest(self) -> Revision {
        match self {
            Self::Auto | Self::Stateless => Revision::NEWEST_STATELESS,
            Self::Legacy => Revision::NEWEST_HANDSHAKE,
            Self::Revision(revision) => revision,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SamplingLimits {
    pub enabled: bool,
    pub timeout: Duration,
    pub max_rpm: u32,
    pub max_tokens_cap: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ElicitationLimits {
    pub enabled: bool,
    pub timeout: Duration,
}
