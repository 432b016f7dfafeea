//! Reads the files in which MCP hosts list their servers.
//!
//! ```
//! use mcp_tether::config::{Config, Format};
//!
//! let text = r#"{ "mcpServers": { "notes": { "comand": "notes-server" } } }"#;
//! let config = Config::parse(text, Format::Json)?;
//! for entry in config.entries() {
//!     match entry.server() {
//!         Ok(server) => println!("{} is ready to start", server.name()),
//!         Err(error) => eprintln!("{error}"),
//!     }
//! }
//! # assert!(config.entries()[0].server().is_err());
//! # Ok::<(), mcp_tether::config::ConfigError>(())
//! ```

// The `loader` has `document` parse the text into nodes with positions. `server_list` finds the
// entries, in the file's `dialect`, whose `rules` say how they are read. `entry` makes a `Server` of
// each, with references expanded from `variables`. `switches` reads what turns servers off from
// outside an entry, with `server_rules` for Claude Code's lists and `restrictions` for tools.
// `locations` and `workspace` find files and projects, and `wrap` edits a file for the command.

mod claude_code;
mod dialect;
mod document;
mod entry;
mod env_file;
mod error;
mod loader;
mod locations;
mod restrictions;
mod rules;
mod server_list;
mod server_rules;
mod switches;
#[cfg(all(test, feature = "stdio", feature = "oauth", feature = "toml", feature = "yaml"))]
mod tests;
mod unread_servers;
mod variables;
mod workspace;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod wrap;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub use dialect::{Dialect, UnknownDialect};
pub use document::Format;
pub use error::{ConfigError, ConfigErrorKind, Warning};
pub use loader::Loader;

use crate::client::server::Server;

/// A list of named servers, read from a host's file or built in code.
#[derive(Clone, Debug, Default)]
pub struct Config {
    path: Option<Arc<Path>>,
    entries: Vec<Entry>,
    warnings: Vec<Warning>,
}

/// One name in a [`Config`], with its server or the reason why it has none.
#[derive(Clone)]
pub struct Entry {
    name: String,
    server: Result<Server, ConfigError>,
    path: Option<Arc<Path>>,
    raw: Option<Arc<serde_json::Value>>,
}

impl Config {
    /// A config without servers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a file of any supported host. [`Loader`] has the options.
    ///
    /// # Errors
    ///
    /// As [`Loader::load`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Loader::new().load(path)
    }

    /// Reads a file's text.
    ///
    /// # Errors
    ///
    /// As [`Loader::parse`].
    pub fn parse(text: &str, format: Format) -> Result<Self, ConfigError> {
        Loader::new().format(format).parse(text)
    }

    /// Adds a server under `name`, in the place of any entry that already has it.
    #[must_use]
    pub fn with_server(mut self, name: impl Into<String>, server: Server) -> Self {
        let name = name.into();
        let entry = Entry { server: Ok(server.named(&name)), name, path: None, raw: None };
        match self.entries.iter_mut().find(|old| old.name == entry.name) {
            Some(old) => *old = entry,
            None => self.entries.push(entry),
        }
        self
    }

    /// Adds the entries and warnings of `later`, as a project's file is laid over the user's.
    ///
    /// An entry of `later`, even a disabled or invalid one, takes the place of the whole entry of
    /// its name. If the replaced one was invalid, its error becomes a warning.
    #[must_use]
    pub fn merge(mut self, later: Self) -> Self {
        let names = self.entries.iter().map(|entry| entry.name.clone());
        let indices: HashMap<String, usize> = names.zip(0..).collect();
        for entry in later.entries {
            let Some(&index) = indices.get(&entry.name) else {
                self.entries.push(entry);
                continue;
            };
            if let Err(error) = std::mem::replace(&mut self.entries[index], entry).server {
                self.warnings.push(Warning { diagnostic: *error.diagnostic });
            }
        }
        self.warnings.extend(later.warnings);
        Self { path: self.path.or(later.path), ..self }
    }

    /// Drops the entries that `keep` refuses, and the warnings about them.
    pub fn retain(&mut self, mut keep: impl FnMut(&Entry) -> bool) {
        let dropped = self.entries.extract_if(.., |entry| !keep(entry));
        let dropped: HashSet<String> = dropped.map(|entry| entry.name).collect();
        self.warnings.retain(|warning| warning.server().is_none_or(|name| !dropped.contains(name)));
    }

    /// Every entry, disabled and invalid ones too, in the file's order. No two share a name.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The entry with this name.
    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.name == name)
    }

    #[cfg(feature = "gateway")]
    pub(crate) fn map_servers(mut self, mut change: impl FnMut(&str, Server) -> Server) -> Self {
        for Entry { name, server, .. } in &mut self.entries {
            *server = server.clone().map(|server| change(name, server));
        }
        self
    }

    pub(crate) fn into_entries(self) -> Vec<Entry> {
        self.entries
    }

    /// What was skipped or guessed at, in the file's order. Nothing logs these: show them.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// The file that this was read from; after a [merge](Self::merge), the first one.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }
}

impl<N: Into<String>> FromIterator<(N, Server)> for Config {
    fn from_iter<I: IntoIterator<Item = (N, Server)>>(servers: I) -> Self {
        let add = |config: Self, (name, server)| config.with_server(name, server);
        servers.into_iter().fold(Self::new(), add)
    }
}

/// Lists each server under its own [name](Server::name).
impl FromIterator<Server> for Config {
    fn from_iter<I: IntoIterator<Item = Server>>(servers: I) -> Self {
        servers.into_iter().map(|server| (server.name().to_owned(), server)).collect()
    }
}

impl Entry {
    /// The name that the server is listed under.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether a fleet would try to start it. An invalid entry counts as enabled.
    pub fn is_enabled(&self) -> bool {
        self.server.as_ref().map_or(true, |server| server.settings.enabled)
    }

    /// The server.
    ///
    /// # Errors
    ///
    /// If this entry is invalid. The other entries are not affected.
    pub fn server(&self) -> Result<&Server, &ConfigError> {
        self.server.as_ref()
    }

    /// The entry as its file has it, for a host's own keys such as `autoApprove`.
    ///
    /// No reference is expanded, and no secret is hidden. `None` for a server added in code.
    pub fn raw(&self) -> Option<&serde_json::Value> {
        self.raw.as_deref()
    }

    /// The file that lists it, which tells a project's entries from the user's after a
    /// [merge](Config::merge).
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    pub(crate) fn into_parts(self) -> (String, Result<Server, ConfigError>) {
        (self.name, self.server)
    }
}

/// Leaves out the raw value, which may hold secrets.
impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut entry = f.debug_struct("Entry");
        entry.field("name", &self.name).field("server", &self.server).finish_non_exhaustive()
    }
}
