//! The directories that Claude Code gives a file: its project and, for a plugin, the plugin's own.

use std::path::{Path, PathBuf};

use super::{document::Node, workspace::path_in};
use crate::settings::CLAUDE_DIRECTORIES;
use crate::util::host_env::{HostEnv, home_dir};

const USER_FILE: &str = ".claude.json";
const MANIFEST: &str = ".claude-plugin/plugin.json";

pub(super) struct ClaudeCode {
    pub(super) project: PathBuf,
    pub(super) plugin: Option<Plugin>,
}

pub(super) struct Plugin {
    pub(super) root: PathBuf,
    pub(super) name: String,
    /// `name@marketplace`.
    pub(super) id: String,
    data: Option<PathBuf>,
}

impl ClaudeCode {
    /// False also for whoever writes a plugin, and has it open as their project.
    pub(super) fn is_only_a_plugin(&self) -> bool {
        self.plugin.as_ref().is_some_and(|plugin| plugin.root != self.project)
    }

    /// The variables that Claude Code defines for this file, with their values.
    pub(super) fn directories(&self) -> impl Iterator<Item = (&'static str, &Path)> {
        let plugin = self.plugin.as_ref();
        let (root, data) = (plugin.map(|it| &it.root), plugin.and_then(|it| it.data.as_ref()));
        let directories = CLAUDE_DIRECTORIES.into_iter().zip([Some(&self.project), root, data]);
        directories.filter_map(|(name, directory)| Some((name, directory?.as_path())))
    }
}

impl Plugin {
    /// The plugin that the file at `path` is part of, if any. A plugin needs no manifest.
    pub(super) fn find(
        path: &Path,
        file: &Node,
        lists_servers_at_top: bool,
        host: &HostEnv,
    ) -> Option<Self> {
        let folder = path.parent().filter(|_| !path.ends_with(USER_FILE))?;
        // A manifest may name a file anywhere in its plugin, but `.mcp.json` is at the root.
        let levels = if is_mcp_json(path) { 1 } else { usize::MAX };
        let with_manifest = folder.ancestors().take(levels).find(|it| it.join(MANIFEST).is_file());
        let is_plugins = || lists_servers_at_top || file.mentions("${CLAUDE_PLUGIN_");
        Some(Self::at(with_manifest.or_else(|| is_plugins().then_some(folder))?, host))
    }

    fn at(root: &Path, host: &HostEnv) -> Self {
        let parts: Vec<_> = root.iter().map(|part| part.to_string_lossy()).collect();
        let (name, marketplace, plugins) = match &parts[..] {
            [.., plugins, cache, marketplace, name, _version]
                if plugins == "plugins" && cache == "cache" =>
            {
                (&**name, &**marketplace, root.ancestors().nth(4).map(Path::to_owned))
            }
            // As `claude --plugin-dir` names a plugin that is not installed.
            _ => (parts.last().map_or("", |name| name), "inline", plugins_dir(host)),
        };
        let id = format!("{name}@{marketplace}");
        let folder = id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
        let data = plugins.map(|plugins| plugins.join("data").join(folder));
        Self { root: root.to_owned(), name: name.to_owned(), id, data }
    }
}

/// In any case, as Windows and macOS would find it.
pub(super) fn is_mcp_json(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".mcp.json"))
}

fn plugins_dir(host: &HostEnv) -> Option<PathBuf> {
    path_in("CLAUDE_CODE_PLUGIN_CACHE_DIR", host).or_else(|| Some(user_dir(host)?.join("plugins")))
}

/// Where the user's settings and plugins are.
pub(super) fn user_dir(host: &HostEnv) -> Option<PathBuf> {
    path_in("CLAUDE_CONFIG_DIR", host).or_else(|| Some(home_dir()?.join(".claude")))
}

pub(super) fn user_file(host: &HostEnv) -> Option<PathBuf> {
    Some(path_in("CLAUDE_CONFIG_DIR", host).or_else(home_dir)?.join(USER_FILE))
}

/// What `~/.claude.json` says about this project alone.
pub(super) fn project_settings<'a>(file: &'a Node, workspace: &Path) -> Option<&'a Node> {
    let projects = file.get("projects")?.fields();
    projects.iter().find(|project| Path::new(&project.key) == workspace).map(|found| &found.node)
}
