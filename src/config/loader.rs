//! From a file to a [`Config`].

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::claude_code::{ClaudeCode, Plugin};
use super::document::{self, Format, MAX_FILE_BYTES, Node};
use super::error::LineIndex;
use super::error::{ConfigError, ConfigErrorKind, Diagnostic, MAX_WARNINGS, Warning};
use super::server_list::ServerList;
use super::switches::Switches;
use super::variables::{Dotenv, Variables};
use super::workspace::Workspace;
use super::{Config, Dialect, Entry, entry, locations, restrictions};
use crate::util::host_env::{HostEnv, home_dir};
use crate::{
    client::{host::Host, server::Server},
    util::storage,
};

/// Reads config files, with options. Keep one to read the same file again for a reload.
///
/// ```no_run
/// use mcp_tether::Host;
/// use mcp_tether::config::{Dialect, Loader};
///
/// let host = Host::default().variables(|name| match name {
///     "input:api-key" => Some("from the keyring".to_owned()),
///     _ => std::env::var(name).ok(),
/// });
/// let config = Loader::new().host(host).dialect(Dialect::VsCode).load("servers.json")?;
/// # Ok::<(), mcp_tether::config::ConfigError>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Loader {
    pub(super) host: Option<Host>,
    pub(super) dialect: Option<Dialect>,
    pub(super) format: Option<Format>,
    pub(super) workspace: Option<PathBuf>,
}

impl Loader {
    /// A loader that works out the format and the dialect, and takes variables from the environment.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives every server this host.
    ///
    /// Its [resolver](Host::variables) is asked for `NAME` to expand `${NAME}`, and for `input:id`
    /// to expand `${input:id}`.
    pub fn host(self, host: Host) -> Self {
        Self { host: Some(host), ..self }
    }

    /// Says which host the file is for. By default its name and keys tell.
    pub fn dialect(self, dialect: Dialect) -> Self {
        Self { dialect: Some(dialect), ..self }
    }

    /// Says which syntax the file has. By default its extension tells, or else its first line.
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Sets `${workspaceFolder}`. By default it is the project that holds the file, or else the
    /// working directory.
    pub fn workspace(self, directory: impl Into<PathBuf>) -> Self {
        Self { workspace: Some(directory.into()), ..self }
    }

    /// The config files of known hosts that exist for this user and in the
    /// [workspace](Self::workspace), with each host's user file first. This blocks, and opens none.
    ///
    /// Most hold other settings too, so [`ConfigErrorKind::NoServers`] is no fault in one.
    pub fn find_files(&self) -> Vec<(Dialect, PathBuf)> {
        let host = self.host.clone().unwrap_or_default();
        let host_env = &host.parts().host_env;
        let workspace = Workspace::find(self.workspace.as_deref(), None, host_env);
        locations::existing(home_dir().as_deref(), Some(&workspace.path), host_env)
    }

    /// Reads a file, the env files that it names or its host loads, and the other files in which its host switches
    /// servers off. This blocks while it reads. It starts nothing, and writes nothing.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is too large, does not parse or has no list of servers. A bad
    /// entry is no error here: see [`Entry::server`].
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Config, ConfigError> {
        let path: Arc<Path> = path.as_ref().into();
        // Not `storage::read_capped`: a config may come through a pipe, such as `/dev/stdin`.
        let file = File::open(&path).map_err(|error| unreadable(error, Some(path.clone())))?;
        self.read(file, Some(path))
    }

    /// Reads a file's text, and the env files that it names.
    ///
    /// # Errors
    ///
    /// If the text is too large, does not parse or has no list of servers.
    pub fn parse(&self, text: &str) -> Result<Config, ConfigError> {
        self.read(text.as_bytes(), None)
    }

    pub(crate) fn read(
        &self,
        source: impl Read,
        path: Option<Arc<Path>>,
    ) -> Result<Config, ConfigError> {
        let bytes = storage::read_to_limit(source, MAX_FILE_BYTES as u64)
            .map_err(|error| unreadable(error, path.clone()))?;
        let text = document::decode(&bytes).map_err(|start| {
            let message = format!("cannot read the config: {}", document::NOT_TEXT);
            let error = ConfigError::new(ConfigErrorKind::Syntax, message).at(start.len());
            Reporter::new(&start, path.clone()).error(error, None)
        })?;
        let mut reporter = Reporter::new(&text, path.clone());
        let format = self.format.unwrap_or_else(|| Format::of(path.as_deref(), &text));
        let file = document::parse(&text, format);
        match file.and_then(|file| self.entries(&file, format, path.as_deref(), &mut reporter)) {
            Ok(entries) => Ok(Config { path, entries, warnings: reporter.into_warnings() }),
            Err(error) => Err(reporter.error(error, None)),
        }
    }

    pub(super) fn entries(
        &self,
        file: &Node,
        format: Format,
        path: Option<&Path>,
        reporter: &mut Reporter<'_>,
    ) -> Result<Vec<Entry>, ConfigError> {
        let host = self.host.clone().unwrap_or_default();
        let host_env = &host.parts().host_env;
        let path = path.and_then(|path| std::path::absolute(path).ok());
        let path = path.as_deref();
        let workspace = Workspace::find(self.workspace.as_deref(), path, host_env);
        let list = ServerList::find(file, format, path, &workspace.path, self.dialect)?;
        let claude = (list.dialect == Some(Dialect::ClaudeCode))
            .then(|| self.claude_code(path, file, &list, &workspace, host_env));
        let dotenv = list
            .dialect
            .zip(path)
            .map(|(dialect, path)| Dotenv::load(dialect, path, file, &workspace, host_env));
        let dotenv =
            dotenv.and_then(|it| it.map_err(|warning| reporter.warn(vec![warning], None)).ok());
        let variables = Variables::new(
            host_env,
            dotenv.unwrap_or_default(),
            file,
            &workspace,
            path,
            claude.as_ref(),
        );

        let mut switches = Switches::of_config(file, &workspace.path);
        if list.dialect == Some(Dialect::Opencode) {
            switches.restrictions.read_opencode(file);
        }
        // A file that only borrows a host's keys is not subject to that host's settings.
        let owner = path.and_then(Dialect::of_path).filter(|owner| list.dialect == Some(*owner));
        match (owner, path, &claude) {
            (Some(Dialect::Gemini), ..) => switches.read_gemini_files(&workspace.path, host_env),
            (Some(Dialect::Copilot), ..) => switches.read_copilot_files(&workspace.path, host_env),
            (Some(_), Some(path), Some(claude)) => {
                switches.read_claude_files(path, claude, &variables)
            }
            _ => {}
        }
        reporter.warn(list.warnings, None);
        reporter.warn(std::mem::take(&mut switches.warnings), None);
        reporter.warn(restrictions::unapplied(file), None);

        let mut entries = Vec::new();
        for raw in &list.servers {
            let (server, warnings) = entry::read(raw, &switches, list.dialect, &variables);
            reporter.warn(warnings, Some(&raw.name));
            let Some(server) = server.transpose() else { continue };
            let server = server.map_err(|error| reporter.error(error, Some(&raw.name)));
            let server = server.map(|server| self.host.iter().cloned().fold(server, Server::host));
            let (path, raw_value) = (reporter.path.clone(), Some(Arc::new(raw.node.to_json())));
            entries.push(Entry { name: raw.name.clone(), server, path, raw: raw_value });
        }
        Ok(entries)
    }

    fn claude_code(
        &self,
        path: Option<&Path>,
        file: &Node,
        list: &ServerList<'_>,
        workspace: &Workspace,
        host_env: &HostEnv,
    ) -> ClaudeCode {
        let plugin = path.and_then(|path| Plugin::find(path, file, list.is_at_top_level, host_env));
        // A plugin's folder is not the project that it works on.
        let project = match plugin {
            Some(_) => Workspace::find(self.workspace.as_deref(), None, host_env).path,
            None => workspace.path.clone(),
        };
        ClaudeCode { project, plugin }
    }
}

pub(super) fn unreadable(error: io::Error, path: Option<Arc<Path>>) -> ConfigError {
    let kind = match error.kind() {
        io::ErrorKind::FileTooLarge => ConfigErrorKind::TooLarge,
        _ => ConfigErrorKind::Unreadable,
    };
    let error = ConfigError::new(kind, format!("cannot read the config: {error}")).caused_by(error);
    Reporter::new("", path).error(error, None)
}

/// Gives errors and warnings their file, line and column.
pub(super) struct Reporter<'a> {
    path: Option<Arc<Path>>,
    lines: LineIndex<'a>,
    warnings: Vec<Warning>,
    overflowed: bool,
}

impl<'a> Reporter<'a> {
    pub(super) fn new(text: &'a str, path: Option<Arc<Path>>) -> Self {
        Self { path, lines: LineIndex::new(text), warnings: Vec::new(), overflowed: false }
    }

    fn locate(&self, diagnostic: &mut Diagnostic, server: Option<&str>) {
        diagnostic.path = self.path.clone();
        diagnostic.position = diagnostic.offset.take().map(|offset| self.lines.position(offset));
        diagnostic.server = server.map(str::to_owned);
    }

    pub(super) fn error(&self, mut error: ConfigError, server: Option<&str>) -> ConfigError {
        self.locate(&mut error.diagnostic, server);
        error
    }

    fn warn(&mut self, warnings: Vec<Warning>, server: Option<&str>) {
        let room = MAX_WARNINGS - self.warnings.len();
        self.overflowed |= warnings.len() > room;
        for mut warning in warnings.into_iter().take(room) {
            self.locate(&mut warning.diagnostic, server);
            self.warnings.push(warning);
        }
    }

    fn into_warnings(mut self) -> Vec<Warning> {
        self.warnings.sort_by_key(|warning| (warning.line(), warning.column()));
        if self.overflowed {
            let mut last = Warning::new(None, "there are more warnings than are shown".into());
            last.diagnostic.path = self.path;
            self.warnings.push(last);
        }
        self.warnings
    }
}
