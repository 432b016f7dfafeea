//! The machine that the servers run on: its variables and directories, and the host's overrides.
//!
//! `inherited` lists the variables that every child process gets.

pub(crate) mod inherited;

use std::path::{Path, PathBuf};
use std::{fmt, sync::Arc};

pub(crate) type Resolver = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// What the host decides about the machine that its servers run on.
#[derive(Clone, Default)]
pub(crate) struct HostEnv {
    pub state_dir: StateDir,
    /// For stdio servers that name no `cwd`.
    pub default_cwd: Option<PathBuf>,
    pub resolver: Option<Resolver>,
}

/// Where pid files, tokens and the tool cache live.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum StateDir {
    /// The user's, as the operating system defines it.
    #[default]
    OsDefault,
    At(PathBuf),
    /// Nothing is written to disk.
    Off,
}

impl HostEnv {
    /// A variable that a server's settings name: from the host's resolver, else the environment.
    pub fn variable(&self, name: &str) -> Option<String> {
        match &self.resolver {
            Some(resolve) => resolve(name),
            None => std::env::var(name).ok(),
        }
    }
}

impl fmt::Debug for HostEnv {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostEnv")
            .field("state_dir", &self.state_dir)
            .field("default_cwd", &self.default_cwd)
            .finish_non_exhaustive()
    }
}

pub(crate) fn home_dir() -> Option<PathBuf> {
    std::env::home_dir().filter(|home| home.is_absolute())
}

/// Replaces a leading `~` with the home directory. `~name` stays as it is.
pub(crate) fn expand_home(path: impl AsRef<Path>) -> PathBuf {
    match (path.as_ref().strip_prefix("~"), home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.as_ref().to_owned(),
    }
}
