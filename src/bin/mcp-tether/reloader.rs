//! Applies the config file again when it has changed.

use std::{
    fs, mem,
    time::{Duration, SystemTime},
};

use mcp_tether::{Config, Reloaded};

use crate::arguments::Target;

/// What changed and the file's warnings, or why nothing was changed.
pub type ReloadResult<T = Reloaded> = Result<(T, Vec<String>), String>;

/// How often to poll.
pub const TICK: Duration = Duration::from_millis(250);

/// Polls the path, so it follows an editor that saves by renaming.
pub struct Reloader<'a> {
    target: &'a Target,
    applied: FileVersion,
    seen: FileVersion,
}

/// `None` while there is no file.
type FileVersion = Option<(SystemTime, u64)>;

impl<'a> Reloader<'a> {
    /// Make it before the file is first read, or a change in between is missed.
    pub fn new(target: &'a Target) -> Self {
        let file_version = file_version(target);
        Self { target, applied: file_version, seen: file_version }
    }

    /// Waits until two polls see the same version, so that a file is not read while half written.
    pub fn poll<T>(&mut self, apply: impl FnOnce(Config) -> T) -> Option<ReloadResult<T>> {
        let file_version = file_version(self.target);
        if mem::replace(&mut self.seen, file_version) != file_version
            || self.applied == file_version
        {
            return None;
        }
        self.applied = file_version;
        Some(match self.target.read() {
            Ok(config) => {
                let warnings = config.warnings().iter().map(ToString::to_string).collect();
                Ok((apply(config), warnings))
            }
            Err(problem) => Err(format!("not reloaded: {problem}")),
        })
    }
}

fn file_version(target: &Target) -> FileVersion {
    let file = fs::metadata(target.source.config.as_ref()?).ok()?;
    Some((file.modified().ok()?, file.len()))
}

pub fn summary(changes: &Reloaded) -> String {
    format!(
        "reloaded: {} added, {} updated, {} replaced, {} removed, {} kept",
        changes.added().len(),
        changes.updated().len(),
        changes.replaced().len(),
        changes.removed().len(),
        changes.kept().len(),
    )
}
