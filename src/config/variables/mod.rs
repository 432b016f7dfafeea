//! The values that references such as `${NAME}` stand for.
//!
//! `template` splits a string into text and references, in the syntax of the file's dialect. This
//! file finds the value of each reference, also in the host's `dotenv` file.

mod dotenv;
mod template;

use std::cell::Cell;
use std::collections::HashMap;
use std::io;
use std::path::{MAIN_SEPARATOR_STR, Path};

pub(super) use dotenv::Dotenv;
#[cfg(any(feature = "stdio", feature = "http"))]
pub(super) use template::is_name;
pub(super) use template::{Syntax, Token, tokenize};

use super::claude_code::ClaudeCode;
use super::document::{self, MAX_FILE_BYTES, Node};
use super::error::{ConfigError, ConfigErrorKind, Result, quoted};
use super::workspace::Workspace;
use crate::util::host_env::{HostEnv, expand_home, home_dir};
use crate::util::storage;

/// Env files and token files hold a few lines.
const MAX_INCLUDED_FILE_BYTES: u64 = 1024 * 1024;

/// Where the values of one file's references come from.
pub(super) struct Variables<'a> {
    pub(super) host: &'a HostEnv,
    dotenv: Dotenv,
    pub(super) file: &'a Node,
    pub(super) workspace: &'a Workspace,
    /// `None` in any other host's file.
    pub(super) claude_code: Option<&'a ClaudeCode>,
    folder: &'a Path,
    input_defaults: HashMap<&'a str, &'a str>,
    /// How much more references and env files may add. A short file can repeat a long value.
    remaining_bytes: Cell<usize>,
}

impl<'a> Variables<'a> {
    pub(super) fn new(
        host: &'a HostEnv,
        dotenv: Dotenv,
        file: &'a Node,
        workspace: &'a Workspace,
        path: Option<&'a Path>,
        claude_code: Option<&'a ClaudeCode>,
    ) -> Self {
        let inputs = file.get("inputs").or(file.find(&["mcp", "inputs"]));
        let input_defaults = (inputs.into_iter().flat_map(Node::items))
            .filter_map(|input| Some((input.get("id")?.scalar()?, input.get("default")?.scalar()?)))
            .collect();
        let folder = path.and_then(Path::parent).unwrap_or(&workspace.path);
        let remaining_bytes = Cell::new(MAX_FILE_BYTES);
        Self { host, dotenv, file, workspace, claude_code, folder, input_defaults, remaining_bytes }
    }

    pub(super) fn variable(&self, name: &str) -> Option<String> {
        self.in_dotenv(name).or_else(|| self.host.variable(name))
    }

    /// For a key that names a variable to be read later, when only the host's can be.
    pub(super) fn in_dotenv(&self, name: &str) -> Option<String> {
        self.dotenv.get(name, self.host)
    }

    /// The variables that editors define, such as `workspaceFolder`. They are not secrets.
    pub(super) fn editor_variable(&self, name: &str) -> Option<String> {
        let place = match name {
            "workspaceFolder" | "workspaceRoot" | "workspacePath" => self.workspace.path.clone(),
            "workspaceFolderBasename" => self.workspace.path.file_name()?.into(),
            "extensionPath" => self.folder.to_owned(),
            "userHome" => home_dir()?,
            "pathSeparator" | "/" => MAIN_SEPARATOR_STR.into(),
            _ => return None,
        };
        Some(place.to_string_lossy().into_owned())
    }

    /// A directory that Claude Code names, such as `CLAUDE_PLUGIN_ROOT`. Outside a plugin it lets
    /// the reference's own default win.
    pub(super) fn claude_directory(&self, name: &str, has_default: bool) -> Option<String> {
        let claude = self.claude_code.filter(|claude| claude.plugin.is_some() || !has_default)?;
        let (_, directory) = claude.directories().find(|(known, _)| *known == name)?;
        Some(directory.to_string_lossy().into_owned())
    }

    pub(super) fn input(&self, id: &str) -> Result<String> {
        let plain = id.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let variable = format!("MCP_INPUT_{plain}");
        (self.variable(&format!("input:{id}")))
            .or_else(|| self.variable(&variable))
            .or_else(|| self.input_defaults.get(id).map(|default| (*default).to_owned()))
            .ok_or_else(|| {
                let (id, variable) = (quoted(id), quoted(&variable));
                let message = format!("the input {id} has no value; set the variable {variable}");
                ConfigError::new(ConfigErrorKind::Variable, message)
            })
    }

    /// The text of a file that `{file:path}` names, relative to the config.
    pub(super) fn file(&self, path: &str) -> Result<String> {
        Ok(self.read(self.folder, path, &quoted(path))?.trim().to_owned())
    }

    /// `shown` names the file in an error.
    pub(super) fn read(&self, base: &Path, path: &str, shown: &str) -> Result<String> {
        self.count_bytes(0)?;
        let text = read_text(&base.join(expand_home(path))).map_err(|error| {
            let message = format!("cannot read {shown}: {error}");
            ConfigError::new(ConfigErrorKind::Unreadable, message).caused_by(error)
        })?;
        self.count_bytes(text.len())?;
        Ok(text)
    }

    pub(super) fn count_bytes(&self, bytes: usize) -> Result<()> {
        self.remaining_bytes.set(self.remaining_bytes.get().saturating_sub(bytes));
        if self.remaining_bytes.get() > 0 {
            return Ok(());
        }
        let message =
            format!("the file's variables expand to more than {} MiB", MAX_FILE_BYTES >> 20);
        Err(ConfigError::new(ConfigErrorKind::TooLarge, message))
    }
}

fn read_text(path: &Path) -> io::Result<String> {
    // A fuzzer must not wander through the machine's files.
    if cfg!(fuzzing) {
        return Err(io::ErrorKind::NotFound.into());
    }
    let bytes = storage::read_capped(path, MAX_INCLUDED_FILE_BYTES)?;
    document::decode(&bytes).map_err(|_| io::Error::other(document::NOT_TEXT))
}
