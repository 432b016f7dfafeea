//! The keys that apply to every transport.

use std::time::Duration;

use crate::{
    policy::{Failure, FailureKind, Policy},
    protocol::Revision,
    util::redaction::Secret,
};

/// More calls than any server takes, and fewer than a semaphore can count.
pub(crate) const MOST_CALLS: usize = 1 << 24;

/// Everything that a config entry can say.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Settings {
    pub name: String,
    #[cfg(feature = "stdio")]
    pub stdio: super::stdio::StdioSettings,
    #[cfg(feature = "http")]
    pub http: super::http::HttpSettings,
    #[cfg(feature = "oauth")]
    pub oauth: super::oauth::OAuthSettings,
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
    /// From outside the entry. They hide tools as `exclude_tools` does.
    pub tool_rules: Vec<super::ToolRules>,
    /// Values to scrub besides those that the transports know, such as expanded variables.
    pub secrets: Vec<Secret>,
    pub chosen: Chosen,
}

/// The limits that the user has set. A gateway applies no others, since its host has its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Chosen {
    pub connect_timeout: bool,
    pub timeout: bool,
    pub sampling_timeout: bool,
    pub max_rpm: bool,
    pub max_tokens_cap: bool,
    pub elicitation_timeout: bool,
    pub idle_timeout: bool,
    pub lazy: bool,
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
            tool_rules: Vec::new(),
            secrets: Vec::new(),
            chosen: Chosen::default(),
        }
    }

    /// Whether a server that runs with these settings can take `new` without a new connection.
    ///
    /// A key counts as one of the connection unless it is named here, so a new key fails safe.
    pub fn connects_as(&self, new: &Self) -> bool {
        let mut applied = self.clone();
        applied.sampling = SamplingLimits { enabled: self.sampling.enabled, ..new.sampling };
        applied.elicitation.timeout = new.elicitation.timeout;
        applied.connect_timeout = new.connect_timeout;
        applied.timeout = new.timeout;
        applied.max_concurrent_calls = new.max_concurrent_calls;
        applied.policy = new.policy;
        (applied.lazy, applied.isolate) = (new.lazy, new.isolate);
        applied.include_tools.clone_from(&new.include_tools);
        applied.exclude_tools.clone_from(&new.exclude_tools);
        applied.tool_rules.clone_from(&new.tool_rules);
        applied.secrets.clone_from(&new.secrets);
        applied.chosen = new.chosen;
        applied == *new
    }

    /// Whether the user has limited sampling or elicitation, or turned either off.
    pub fn limits_input(&self) -> bool {
        let Chosen { sampling_timeout, max_rpm, max_tokens_cap, elicitation_timeout, .. } =
            self.chosen;
        let is_enabled = self.sampling.enabled && self.elicitation.enabled;
        sampling_timeout || max_rpm || max_tokens_cap || elicitation_timeout || !is_enabled
    }

    /// Lifts those limits on sampling and elicitation that are only defaults.
    #[cfg(feature = "gateway")]
    pub fn lift_default_input_limits(&mut self) {
        fn lift<T>(is_chosen: bool, limit: &mut T, none: T) {
            if !is_chosen {
                *limit = none;
            }
        }
        let (chosen, never) = (self.chosen, crate::policy::LONGEST);
        lift(chosen.sampling_timeout, &mut self.sampling.timeout, never);
        lift(chosen.max_rpm, &mut self.sampling.max_rpm, u32::MAX);
        lift(chosen.max_tokens_cap, &mut self.sampling.max_tokens_cap, u32::MAX);
        lift(chosen.elicitation_timeout, &mut self.elicitation.timeout, never);
    }

    pub fn check_limits(&self) -> Result<(), Failure> {
        let limits = [
            ("connect_timeout", self.connect_timeout.is_zero()),
            ("timeout", self.timeout.is_zero()),
            ("keepalive_timeout", self.keepalive_timeout.is_zero()),
            ("max_concurrent_calls", self.max_concurrent_calls == 0),
            ("max_message_bytes", self.max_message_bytes == 0),
        ];
        match limits.into_iter().find(|(_, is_zero)| *is_zero) {
            Some((key, _)) => Err(Failure::new(
                FailureKind::InvalidSettings,
                format!("`{key}` is zero, so nothing could succeed; raise it or leave it out"),
            )),
            None => Ok(()),
        }
    }
}

/// The methods of `Server` that set these keys.
macro_rules! setters {
    () => {
        /// Sets the [name](Self::name).
        pub fn named(mut self, name: impl Into<String>) -> Self {
            self.settings.name = name.into();
            self
        }

        /// The `retry` keys, `keepalive_interval`, and the limits for recycling.
        ///
        /// A remote server is never recycled: there is no process to stop.
        pub fn policy(mut self, policy: Policy) -> Self {
            self.settings.policy = policy;
            self.settings.chosen.idle_timeout |= policy.idle_timeout.is_some();
            self
        }

        /// Hides `value` in errors and logs. Configured variables, headers and tokens already are.
        pub fn secret(mut self, value: impl Into<String>) -> Self {
            self.settings.secrets.push(Secret::new(value));
            self
        }

        /// Which era or revision of the protocol to try first.
        pub fn protocol(mut self, mode: ProtocolMode) -> Self {
            self.settings.protocol = mode;
            self
        }

        /// The deadline of one attempt, from launch to tool list. Default: 60 s.
        ///
        /// A launcher such as `npx` that has never connected gets more after a timeout: up to eight
        /// times as much, or ten minutes if that is less.
        pub fn connect_timeout(mut self, limit: Duration) -> Self {
            self.settings.connect_timeout = limit.min(LONGEST);
            self.settings.chosen.connect_timeout = true;
            self
        }

        /// The timeout of a call. Progress restarts it, up to ten times its length. Default: 300 s.
        pub fn timeout(mut self, limit: Duration) -> Self {
            self.settings.timeout = limit.min(LONGEST);
            self.settings.chosen.timeout = true;
            self
        }

        /// How long a probe waits for its answer. Default: 30 s.
        pub fn keepalive_timeout(mut self, limit: Duration) -> Self {
            self.settings.keepalive_timeout = limit.min(LONGEST);
            self
        }

        /// How many calls may be in flight. As many more may wait. Default: 1,024.
        pub fn max_concurrent_calls(mut self, calls: usize) -> Self {
            self.settings.max_concurrent_calls = calls.min(MOST_CALLS);
            self
        }

        /// The largest line, body or event that is read. A larger reply fails its call. Default: 32 MiB.
        pub fn max_message_bytes(mut self, bytes: usize) -> Self {
            self.settings.max_message_bytes = bytes.min(usize::MAX / 16);
            self
        }

        /// Whether this server may use the host's sampling handler. Default: true.
        pub fn sampling(mut self, enabled: bool) -> Self {
            self.settings.sampling.enabled = enabled;
            self
        }

        /// How long the sampling handler may take. Default: 30 s.
        pub fn sampling_timeout(mut self, limit: Duration) -> Self {
            self.settings.sampling.timeout = limit.min(LONGEST);
            self.settings.chosen.sampling_timeout = true;
            self
        }

        /// How many sampling requests are served in any minute. Default: 10.
        pub fn sampling_max_rpm(mut self, requests: u32) -> Self {
            self.settings.sampling.max_rpm = requests;
            self.settings.chosen.max_rpm = true;
            self
        }

        /// The largest `maxTokens` that the sampling handler is shown. Default: 4,096.
        pub fn sampling_max_tokens_cap(mut self, tokens: u32) -> Self {
            self.settings.sampling.max_tokens_cap = tokens;
            self.settings.chosen.max_tokens_cap = true;
            self
        }

        /// Whether this server may use the host's elicitation handlers. Default: true.
        pub fn elicitation(mut self, enabled: bool) -> Self {
            self.settings.elicitation.enabled = enabled;
            self
        }

        /// How long a person has to answer. Default: 300 s.
        pub fn elicitation_timeout(mut self, limit: Duration) -> Self {
            self.settings.elicitation.timeout = limit.min(LONGEST);
            self.settings.chosen.elicitation_timeout = true;
            self
        }

        /// Whether a fleet starts this server. Default: true.
        pub fn enabled(mut self, enabled: bool) -> Self {
            self.settings.enabled = enabled;
            self
        }

        /// Lets a fleet publish cached tools, and connect at the first call. Default: false.
        pub fn lazy(mut self, lazy: bool) -> Self {
            self.settings.lazy = lazy;
            self.settings.chosen.lazy = true;
            self
        }

        /// Asks a gateway to give each of its hosts a connection of its own to this server, as a browser
        /// needs. A tether and a fleet ignore it. Default: false.
        pub fn isolate(mut self, isolate: bool) -> Self {
            self.settings.isolate = isolate;
            self
        }

        /// Lets only the tools that match one of these globs be listed and called.
        pub fn include_tools(mut self, globs: impl IntoIterator<Item = impl Into<String>>) -> Self {
            self.settings
                .include_tools
                .get_or_insert_default()
                .extend(globs.into_iter().map(Into::into));
            self
        }

        /// Hides the tools that match one of these globs. A call to one fails, and is not sent.
        pub fn exclude_tools(mut self, globs: impl IntoIterator<Item = impl Into<String>>) -> Self {
            self.settings.exclude_tools.extend(globs.into_iter().map(Into::into));
            self
        }
    };
}
pub(crate) use setters;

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
