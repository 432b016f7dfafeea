//! Puts `mcp-tether serve` in front of the local servers of a host's file, and takes it out again.
//!
//! This is the command's `wrap` and `unwrap`, and no part of the library's API. It lives here
//! because it needs the parser's positions and the loader's knowledge of hosts. It all blocks.
//!
//! `servers` lists the file's entries as its host would. For each, `plan` decides which words of
//! its command line change, unless `command_rules` or the entry itself forbids it. `command_line`
//! turns that into splices at the parser's positions, and `source` makes them in the file's own
//! bytes. `verify` parses the result and compares it with the original. That gives an [`Edit`],
//! with a `diff` for each entry, and `save` writes it.

mod command_line;
mod command_rules;
mod diff;
mod plan;
mod save;
mod servers;
mod source;
mod verify;

use std::io;
use std::path::{Path, PathBuf};

use self::command_line::CommandLine;
use self::plan::Plan;
use self::servers::Listed;
use self::source::Source;
use self::verify::Change;
use super::{ConfigError, Dialect, Loader, locations};
use crate::util::host_env::{HostEnv, home_dir};

const UNSAFE_FORM: &str = "its command or arguments cannot be edited safely, as with a YAML \
    anchor, a string of several lines or `args` that is no list of strings; edit it by hand";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Wrap,
    Unwrap,
}

/// What to do to a file.
#[derive(Clone, Debug)]
pub struct Editor {
    pub direction: Direction,
    pub loader: Loader,
    /// The entries to change. Empty means all.
    pub names: Vec<String>,
    /// The absolute path of `mcp-tether`.
    pub program: String,
    pub lazy: bool,
    /// The value for `--idle`.
    pub idle: Option<String>,
}

/// A file as it would be after wrapping or unwrapping. Nothing is written until it is saved.
#[expect(missing_debug_implementations, reason = "the file's contents may hold secrets")]
pub struct Edit {
    pub dialect: Option<Dialect>,
    /// The name of each server in the file, chosen or not.
    pub listed: Vec<String>,
    /// The chosen entries, in the file's order.
    pub entries: Vec<EditedEntry>,
    path: PathBuf,
    before: Vec<u8>,
    after: Vec<u8>,
}

#[derive(Debug)]
pub struct EditedEntry {
    pub name: String,
    /// The project's folder, for an entry under `projects` in Claude Code's own file.
    pub project: Option<String>,
    pub outcome: Outcome,
    /// `None` unless the entry changes.
    pub diff: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Wrapped,
    /// It was wrapped before, and gets new flags or the program's new path.
    Updated,
    Unwrapped,
    /// It is already as it was asked to be.
    Unchanged,
    /// It cannot be changed, for this reason.
    Left(String),
}

/// As [`Loader::find_files`], without the files of a project.
pub fn user_files() -> Vec<(Dialect, PathBuf)> {
    locations::existing(home_dir().as_deref(), None, &HostEnv::default())
}

impl Editor {
    /// Fails as [`Loader::load`] does. An entry that cannot be changed is no error.
    pub fn edit(&self, path: &Path) -> Result<Edit, ConfigError> {
        let source = Source::read(path, &self.loader)?;
        let mut servers = servers::list(&source, path, &self.loader)?;
        let dialect = servers.first().and_then(|server| server.dialect);
        let listed = servers.iter().map(|server| server.name.clone()).collect();
        servers.retain(|server| self.names.is_empty() || self.names.contains(&server.name));

        let (mut entries, mut changes) = (Vec::new(), Vec::new());
        for (index, server) in servers.iter().enumerate() {
            let outcome = match self.change(server, index, &source) {
                Ok(change) => {
                    changes.push(change);
                    // Until the change has been verified.
                    Outcome::Left(UNSAFE_FORM.into())
                }
                Err(outcome) => outcome,
            };
            let (name, project) = (server.name.clone(), server.project.map(str::to_owned));
            entries.push(EditedEntry { name, project, outcome, diff: None });
        }
        let (after, made) = verify::make_safe_changes(&source, &changes);
        for Change { index, plan, .. } in made {
            entries[*index].outcome = plan.outcome.clone();
            entries[*index].diff = Some(diff::of(plan));
        }
        Ok(Edit { dialect, listed, entries, path: path.into(), before: source.bytes, after })
    }

    /// The error is what becomes of an entry that does not change.
    fn change<'a>(
        &self,
        server: &Listed<'a>,
        index: usize,
        source: &'a Source,
    ) -> Result<Change<'a>, Outcome> {
        let line = CommandLine::of(server.node, source);
        let plan = Plan::new(self, server, line.as_ref().map(CommandLine::words))?;
        let edit = line.and_then(|line| Some((line.splices(&plan.steps)?, line.place)));
        let (splices, place) = edit.ok_or_else(|| Outcome::Left(UNSAFE_FORM.into()))?;
        Ok(Change { index, plan, place, splices })
    }
}

impl Edit {
    /// Replaces the file atomically, if any entry changes. After an error it is untouched.
    pub fn save(&self) -> io::Result<()> {
        if self.after == self.before {
            return Ok(());
        }
        save::replace(&self.path, &self.before, &self.after)
    }
}
