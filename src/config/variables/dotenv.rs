//! The `.env` file that a host loads into its own environment, unasked.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::read_text;
use crate::config::workspace::{Workspace, path_in};
use crate::config::{Dialect, document::Node, env_file, error::Warning, locations};
use crate::util::host_env::{HostEnv, home_dir};
use crate::util::printable::printable;

const NAME: &str = ".env";

#[derive(Default)]
pub(in crate::config) struct Dotenv {
    values: HashMap<String, String>,
    /// Whether its values win over variables that are set.
    overrides: bool,
}

impl Dotenv {
    /// That of the host whose config is at `path`. A file that only borrows a host's keys has none.
    pub fn load(
        dialect: Dialect,
        path: &Path,
        file: &Node,
        workspace: &Workspace,
        host: &HostEnv,
    ) -> Result<Self, Warning> {
        let is_named = |names: &[&str]| names.iter().any(|name| path.ends_with(name));
        let users = home_dir().map(|home| locations::user_files(dialect, &home, host));
        let users = users.into_iter().flatten().next();
        let is_users = users.as_deref() == Some(path);
        let is_profile = path.ancestors().nth(2).is_some_and(|it| it.ends_with("profiles"));
        let candidates = match dialect {
            Dialect::Gemini if Dialect::of_path(path) == Some(dialect) => {
                // A home that `GEMINI_CLI_HOME` has moved looks like a project.
                let working = is_users.then(|| Workspace::find(None, None, host).path);
                gemini_files(path, file, working.as_ref().unwrap_or(&workspace.path), host)
            }
            Dialect::Hermes
                if is_users
                    || is_profile
                    || is_named(&[".hermes/config.yaml", "hermes/config.yaml"]) =>
            {
                vec![path.with_file_name(NAME)]
            }
            Dialect::Codex if is_users || is_named(&[".codex/config.toml"]) => {
                Vec::from_iter(users.map(|config| config.with_file_name(NAME)))
            }
            Dialect::Crush if is_named(&["crush.json", ".crush.json"]) => {
                vec![workspace.path.join(NAME)]
            }
            _ => Vec::new(),
        };
        let Some(found) = candidates.iter().find(|it| it.is_file()) else {
            return Ok(Self::default());
        };
        let text = read_text(found).map_err(|error| {
            let shown = printable(found.display().to_string());
            Warning::new(None, format!("cannot read the variables in {shown}: {error}"))
        })?;
        let values = env_file::parse(&text, true).variables.into_iter().collect();
        Ok(Self { values, overrides: matches!(dialect, Dialect::Hermes | Dialect::Codex) })
    }

    /// The value of `name`, if this file is what decides it.
    pub fn get(&self, name: &str, host: &HostEnv) -> Option<String> {
        self.values.get(name).filter(|_| self.overrides || host.variable(name).is_none()).cloned()
    }
}

/// Gemini CLI loads only the first that exists.
fn gemini_files(config: &Path, file: &Node, workspace: &Path, host: &HostEnv) -> Vec<PathBuf> {
    let home = path_in("GEMINI_CLI_HOME", host).or_else(home_dir);
    let ignores_local =
        file.find(&["advanced", "ignoreLocalEnv"]).and_then(Node::scalar) == Some("true");
    let mut files = Vec::from_iter(
        config.ends_with("gemini-extension.json").then(|| config.with_file_name(NAME)),
    );
    for folder in workspace.ancestors().chain(home.as_deref()) {
        files.push(folder.join(".gemini").join(NAME));
        files
            .extend((!ignores_local || Some(folder) == home.as_deref()).then(|| folder.join(NAME)));
    }
    files
}
