//! The stdio methods of the builder.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use super::{Server, TransportConfig};
use crate::{settings::stdio::MalwareCheck, util::redaction::Secret};

impl Server {
    /// A server that runs as a child process. Its name starts as the program's.
    ///
    /// `command` is one program, looked up on the child's `PATH` after a leading `~` is expanded.
    /// No shell is involved, so its arguments go to [`args`](Self::args).
    pub fn stdio(command: impl AsRef<OsStr>) -> Self {
        let command = command.as_ref();
        let program = Path::new(command).file_stem().unwrap_or(command).to_string_lossy();
        let mut server =
            Self::new(TransportConfig::Stdio, program.split(' ').next().unwrap_or_default());
        server.settings.stdio.command = command.to_owned();
        server
    }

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

    /// The child's working directory. Default: the [host's choice](crate::Host::default_cwd).
    pub fn cwd(mut self, directory: impl Into<PathBuf>) -> Self {
        self.settings.stdio.cwd = Some(directory.into());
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
}
