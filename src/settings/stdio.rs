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
    pub inherit_env: bool,
    /// The values of those `CLAUDE_DIRECTORIES` that the child is told.
    pub claude_directories: Vec<(&'static str, PathBuf)>,
    pub cwd: Option<PathBuf>,
    pub end_detached: bool,
    /// Another host's key that asks for a sandbox or another machine, which only a launch hook can give.
    pub needs_wrapper: Option<String>,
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
            .field("end_detached", &self.end_detached)
            .field("malware_check", &self.malware_check)
            .finish_non_exhaustive()
    }
}

/// The methods of `Server` that set these keys.
macro_rules! setters {
    () => {
        /// Adds an argument.
        pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
            self.args([arg])
        }

        /// Adds arguments.
        pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
            self.settings.stdio.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
            self
        }

        /// Sets a variable for the child. Its value is hidden in errors and logs.
        ///
        /// Otherwise the child gets only the variables that every program needs, such as `PATH`.
        pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
            self.settings.stdio.env.insert(name.into(), Secret::new(value));
            self
        }

        /// Passes these variables of the host on to the child. One that is not set is left out.
        pub fn env_vars(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
            self.settings.stdio.env_vars.extend(names.into_iter().map(Into::into));
            self
        }

        /// Gives the child the host's whole environment, as a shell would. Default: false.
        ///
        /// Of these variables, those whose names say that they are secret are hidden in errors and logs.
        pub fn inherit_env(mut self, inherit: bool) -> Self {
            self.settings.stdio.inherit_env = inherit;
            self
        }

        /// The child's working directory. Default: the [host's choice](crate::Host::default_cwd).
        pub fn cwd(mut self, directory: impl Into<PathBuf>) -> Self {
            self.settings.stdio.cwd = Some(directory.into());
            self
        }

        /// Whether descendants that have left the server's process group end with it. Default: false.
        ///
        /// Turn it on for a server whose browser would keep its profile locked after a crash. Leave
        /// it off for one that opens the user's own browser or editor, which would be ended too.
        pub fn end_detached(mut self, enabled: bool) -> Self {
            self.settings.stdio.end_detached = enabled;
            self
        }

        /// Whether to ask OSV about the package of a launcher, such as `npx` or `uvx`. Default: true.
        ///
        /// The check sends the package's name and version to `api.osv.dev`, and refuses to launch known
        /// malware. It needs the `http` feature.
        pub fn malware_check(mut self, enabled: bool) -> Self {
            self.settings.stdio.malware_check =
                if enabled { MalwareCheck::Osv } else { MalwareCheck::Off };
            self
        }

        /// Sends the [malware check](Self::malware_check) to the full URL of another query endpoint.
        pub fn malware_check_url(mut self, url: impl Into<String>) -> Self {
            self.settings.stdio.malware_check = MalwareCheck::At(Secret::new(url));
            self
        }
    };
}
pub(crate) use setters;
