//! Applies the config file again when it has changed.

use mcp_tether::{Config, Reloaded};

use crate::{arguments::Target, changes::Changes};

/// What changed and the file's warnings, or why nothing was changed.
pub type ReloadResult<T = Reloaded> = Result<(T, Vec<String>), String>;

pub struct Reloader<'a> {
    target: &'a Target,
    changes: Changes,
}

impl<'a> Reloader<'a> {
    /// Make it before the file is first read, or a change in between is missed.
    pub fn new(target: &'a Target) -> Self {
        Self { target, changes: Changes::under(Vec::from_iter(target.source.config.clone())) }
    }

    /// Never resolves if the target is no file. Cancel safe.
    pub async fn next<T>(&self, apply: impl FnOnce(Config) -> T) -> ReloadResult<T> {
        self.changes.next().await;
        let config = self.target.read().map_err(|problem| format!("not reloaded: {problem}"))?;
        let warnings = config.warnings().iter().map(ToString::to_string).collect();
        Ok((apply(config), warnings))
    }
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
