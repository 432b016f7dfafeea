//! Where hosts read the same text differently: one row for each.

use super::Dialect;

/// How one host reads its file. A spelling that clashes with no other needs no rule.
#[cfg_attr(not(all(feature = "stdio", feature = "oauth")), allow(dead_code))]
pub(super) struct Rules {
    pub(super) timeout_unit: TimeoutUnit,
    /// Whether a bare `timeout` limits connecting, and not a call.
    pub(super) timeout_is_for_connecting: bool,
    pub(super) bare_variables: BareVariables,
    /// Whether the host passes each string through a shell.
    pub(super) shell_references: bool,
    /// Whether `{env:NAME}` and `{file:path}` are references without a `$`.
    pub(super) brace_references: bool,
    pub(super) unset_variable: UnsetVariable,
    pub(super) cwd: Cwd,
    pub(super) expands_home_in_args: bool,
    /// Whether `env.PATH` goes after the inherited `PATH`, and not in its place.
    pub(super) appends_path: bool,
    /// Whether an env file may have lines that are not `NAME=value`.
    pub(super) lenient_env_file: bool,
    /// Whether an entry with an empty `url` is waiting to be filled in, and so is disabled.
    pub(super) empty_url_is_placeholder: bool,
    pub(super) redirect: Option<Redirect>,
}

/// The unit of a `timeout` that is a bare number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TimeoutUnit {
    /// The size of the number decides.
    Guessed,
    Seconds,
    Milliseconds,
    /// Less than a second counts as left out.
    MillisecondsFromOneSecond,
}

/// Where `$NAME` is a reference.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BareVariables {
    Nowhere,
    /// As the whole of an `env` value, which was most likely copied from a Gemini CLI file.
    WholeEnvValue,
    Headers,
    EnvAndHeaders,
    Everywhere,
}

/// What becomes of a reference to a variable that is not set and has no default.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum UnsetVariable {
    FailsServer,
    Stays,
    Empty,
    /// Empty if it is written with `env:`. Any other stays.
    EmptyIfPrefixed,
    /// Empty in `env` and `headers`. Elsewhere it stays.
    EmptyInEnvAndHeaders,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cwd {
    AsWritten,
    RelativeToWorkspace,
    /// Relative to the workspace, which is also the default.
    InWorkspace,
}

/// The redirect URI with which an OAuth client was registered for this host.
#[cfg_attr(not(feature = "oauth"), allow(dead_code))]
pub(super) struct Redirect {
    /// The keys of an entry, in the host's own spelling, that name such a client or its port.
    pub(super) keys: &'static [&'static [&'static str]],
    /// Without its port.
    pub(super) uri: &'static str,
    pub(super) default_port: Port,
}

#[cfg_attr(not(feature = "oauth"), allow(dead_code))]
pub(super) enum Port {
    Any,
    Fixed(u16),
    /// The one in this variable, or else any.
    Variable(&'static str),
}

const CAMEL_CASE: &[&[&str]] = &[&["oauth", "clientId"], &["oauth", "callbackPort"]];

const OUR_OWN: Rules = Rules {
    timeout_unit: TimeoutUnit::Seconds,
    timeout_is_for_connecting: false,
    bare_variables: BareVariables::Nowhere,
    shell_references: false,
    brace_references: false,
    unset_variable: UnsetVariable::FailsServer,
    cwd: Cwd::AsWritten,
    expands_home_in_args: false,
    appends_path: false,
    lenient_env_file: false,
    empty_url_is_placeholder: false,
    redirect: None,
};

impl Rules {
    /// `None` is a file that shows no host.
    pub(super) fn of(dialect: Option<Dialect>) -> Self {
        let Some(dialect) = dialect else {
            return Self {
                timeout_unit: TimeoutUnit::Guessed,
                bare_variables: BareVariables::WholeEnvValue,
                ..OUR_OWN
            };
        };
        match dialect {
            Dialect::ClaudeCode => Self {
                timeout_unit: TimeoutUnit::MillisecondsFromOneSecond,
                unset_variable: UnsetVariable::Stays,
                empty_url_is_placeholder: true,
                redirect: Some(Redirect {
                    keys: CAMEL_CASE,
                    uri: "http://localhost/callback",
                    default_port: Port::Any,
                }),
                ..OUR_OWN
            },
            Dialect::Gemini => Self {
                timeout_unit: TimeoutUnit::Milliseconds,
                bare_variables: BareVariables::Everywhere,
                unset_variable: UnsetVariable::EmptyInEnvAndHeaders,
                redirect: Some(Redirect {
                    keys: CAMEL_CASE,
                    uri: "http://localhost/oauth/callback",
                    default_port: Port::Variable("OAUTH_CALLBACK_PORT"),
                }),
                ..OUR_OWN
            },
            Dialect::VsCode => Self {
                unset_variable: UnsetVariable::EmptyIfPrefixed,
                cwd: Cwd::InWorkspace,
                expands_home_in_args: true,
                appends_path: true,
                lenient_env_file: true,
                redirect: Some(Redirect {
                    keys: CAMEL_CASE,
                    uri: "http://127.0.0.1/",
                    default_port: Port::Fixed(33418),
                }),
                ..OUR_OWN
            },
            Dialect::Cline => Self {
                bare_variables: BareVariables::WholeEnvValue,
                unset_variable: UnsetVariable::Stays,
                redirect: Some(Redirect {
                    keys: &[&["oauthClient", "clientId"], &["oauthClient", "callbackPort"]],
                    uri: "http://127.0.0.1/mcp/oauth/callback",
                    default_port: Port::Fixed(1456),
                }),
                ..OUR_OWN
            },
            Dialect::Opencode => Self {
                timeout_unit: TimeoutUnit::Milliseconds,
                brace_references: true,
                unset_variable: UnsetVariable::EmptyIfPrefixed,
                cwd: Cwd::RelativeToWorkspace,
                redirect: Some(Redirect {
                    keys: CAMEL_CASE,
                    uri: "http://127.0.0.1/mcp/oauth/callback",
                    default_port: Port::Fixed(19876),
                }),
                ..OUR_OWN
            },
            Dialect::Crush => Self {
                timeout_is_for_connecting: true,
                bare_variables: BareVariables::Everywhere,
                shell_references: true,
                unset_variable: UnsetVariable::Empty,
                redirect: Some(Redirect {
                    keys: &[&["oauth_client_id"], &["oauth_callback_port"]],
                    uri: "http://localhost/callback",
                    default_port: Port::Fixed(40704),
                }),
                ..OUR_OWN
            },
            Dialect::Kiro => Self {
                timeout_unit: TimeoutUnit::Milliseconds,
                bare_variables: BareVariables::WholeEnvValue,
                unset_variable: UnsetVariable::Stays,
                ..OUR_OWN
            },
            Dialect::Copilot => Self {
                timeout_unit: TimeoutUnit::Milliseconds,
                bare_variables: BareVariables::EnvAndHeaders,
                unset_variable: UnsetVariable::Stays,
                ..OUR_OWN
            },
            Dialect::Codex => Self { unset_variable: UnsetVariable::Stays, ..OUR_OWN },
            Dialect::Windsurf => Self { bare_variables: BareVariables::WholeEnvValue, ..OUR_OWN },
            Dialect::Goose => Self { bare_variables: BareVariables::Headers, ..OUR_OWN },
            Dialect::ClaudeDesktop | Dialect::Cursor | Dialect::Zed | Dialect::Hermes => OUR_OWN,
        }
    }
}
