//! The settings of a server that runs as a child process.

use std::{collections::BTreeMap, ffi::OsString, fmt, path::PathBuf};

use crate::util::redaction::Secret;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct StdioSettings {
    pub command: OsString,
    pub args: Vec<OsString>,
    pub env: BTreeMap<String, Secret>,
    /// The names of the host's variables to pass on.
    pub env_vars: Vec<String>,
    /// The values of those `CLAUDE_DIRECTORIES` that the child is told.
    pub claude_directories: Vec<(&'static str, PathBuf)>,
    pub cwd: Option<PathBuf>,
    pub malware_check: MalwareCheck,
}

/// Whom to ask about a package before it is launched.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum MalwareCheck {
    #[default]
    Osv,
    At(Secret),
    Off,
}

/// Leaves out the arguments, which may hold secrets.
impl fmt::Debug for StdioSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StdioSettings")
            .field("command", &self.command)
            .field("env", &self.env)
            .field("env_vars", &self.env_vars)
            .field("cwd", &self.cwd)
            .field("malware_check", &self.malware_check)
            .finish_non_exhaustive()
    }
}
