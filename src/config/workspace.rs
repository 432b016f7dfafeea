//! The project that a config file belongs to.

use std::path::{Path, PathBuf};

use crate::util::host_env::{HostEnv, home_dir};

/// Folders in which hosts keep a project's settings. In the home directory they hold the user's.
const SETTINGS_FOLDERS: &[&str] =
    &[".vscode", ".cursor", ".gemini", ".zed", ".codex", ".opencode", ".github", ".kiro/settings"];
const PROJECT_FILES: &[&str] =
    &[".mcp.json", "opencode.json", "opencode.jsonc", "crush.json", ".crush.json"];

pub(super) struct Workspace {
    /// Absolute, where the working directory is known.
    pub(super) path: PathBuf,
    /// False if no project is known, so that the working directory stands in.
    #[cfg_attr(not(feature = "stdio"), allow(dead_code))]
    pub(super) is_project: bool,
}

impl Workspace {
    /// `path` is the config's, and absolute.
    pub(super) fn find(chosen: Option<&Path>, path: Option<&Path>, host: &HostEnv) -> Self {
        let project = chosen.or_else(|| project_of(path?));
        let found = project.or(host.default_cwd.as_deref()).unwrap_or(Path::new("."));
        let path = std::path::absolute(found).unwrap_or_else(|_| found.to_owned());
        Self { path, is_project: project.is_some() }
    }
}

/// The path in a variable with which a user moves a host's files.
pub(super) fn path_in(variable: &str, host: &HostEnv) -> Option<PathBuf> {
    host.variable(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

fn project_of(path: &Path) -> Option<&Path> {
    let folder = path.parent()?;
    let project = if let Some(name) = SETTINGS_FOLDERS.iter().find(|name| folder.ends_with(name)) {
        folder.ancestors().nth(name.split('/').count())?
    } else if PROJECT_FILES.iter().any(|name| path.ends_with(name)) {
        folder
    } else {
        return None;
    };
    let is_the_users = home_dir().is_some_and(|home| home == project)
        || [".config/opencode", ".config/crush"].iter().any(|it| project.ends_with(it));
    (!is_the_users).then_some(project)
}
