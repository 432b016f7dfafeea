//! Lists that switch servers or tools off, in the config itself or in its host's other settings files.

use std::collections::HashSet;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};

use super::claude_code::{self, ClaudeCode, project_settings};
use super::document::{self, Format, MAX_FILE_BYTES, Node};
use super::error::Warning;
use super::restrictions::Restrictions;
use super::server_rules::ServerRules;
use super::variables::Variables;
use super::workspace::{Workspace, path_in};
use crate::util::host_env::{HostEnv, home_dir};
use crate::util::{printable::printable, storage};

/// Where an administrator's settings are.
const CLAUDE_SYSTEM_DIR: &str = by_system(
    "/etc/claude-code",
    "/Library/Application Support/ClaudeCode",
    r"C:\Program Files\ClaudeCode",
);
const GEMINI_SYSTEM_DIR: &str = by_system(
    "/etc/gemini-cli",
    "/Library/Application Support/GeminiCli",
    r"C:\ProgramData\gemini-cli",
);

pub(super) const fn by_system(
    linux: &'static str,
    mac: &'static str,
    windows: &'static str,
) -> &'static str {
    match (cfg!(target_os = "macos"), cfg!(windows)) {
        (true, _) => mac,
        (_, true) => windows,
        _ => linux,
    }
}

#[derive(Default)]
pub(super) struct Switches {
    switches: Vec<Switch>,
    pub(super) server_rules: ServerRules,
    pub(super) restrictions: Restrictions,
    /// About files that could not be read.
    pub(super) warnings: Vec<Warning>,
}

pub(super) struct Switch {
    off: Servers,
    /// Names the other file that says so. `None` if it is the config itself.
    pub(super) source: Option<String>,
}

enum Servers {
    Named(HashSet<String>),
    NamedInLowerCase(HashSet<String>),
    AllBut(HashSet<String>),
}

/// One of a host's other files.
struct SettingsFile {
    shown: String,
    root: Node,
}

impl Switches {
    /// The lists in the config itself, which are understood in any host's file.
    pub(super) fn of_config(file: &Node, workspace: &Path) -> Self {
        let mut switches = Self::default();
        switches.add_gemini_lists(file, None);
        switches.restrictions.read(file);
        for settings in [Some(file), project_settings(file, workspace)].into_iter().flatten() {
            let disabled = names(settings.get("disabledMcpServers")).map(str::to_owned);
            switches.add(Servers::Named(disabled.collect()), None);
        }
        switches
    }

    /// The first switch that turns this server off.
    pub(super) fn against(&self, server: &str) -> Option<&Switch> {
        self.switches.iter().find(|switch| match &switch.off {
            Servers::Named(names) => names.contains(server),
            Servers::NamedInLowerCase(names) => names.contains(&server.trim().to_lowercase()),
            Servers::AllBut(names) => !names.contains(server),
        })
    }

    pub(super) fn read_gemini_files(&mut self, workspace: &Path, host: &HostEnv) {
        let user = path_in("GEMINI_CLI_HOME", host).or_else(home_dir).map(|it| it.join(".gemini"));
        let system = path_in("GEMINI_CLI_SYSTEM_SETTINGS_PATH", host)
            .unwrap_or_else(|| Path::new(GEMINI_SYSTEM_DIR).join("settings.json"));
        let defaults = path_in("GEMINI_CLI_SYSTEM_DEFAULTS_PATH", host)
            .unwrap_or_else(|| system.with_file_name("system-defaults.json"));
        let mut project = workspace.join(".gemini");
        // A home that `GEMINI_CLI_HOME` has moved looks like a project.
        if Some(&project) == user.as_ref() {
            project = Workspace::find(None, None, host).path.join(".gemini");
        }
        let project = project.join("settings.json");
        let of_user = |name| user.iter().map(move |user| user.join(name));
        for file in self.read(of_user("settings.json").chain([project, system, defaults])) {
            self.add_gemini_lists(&file.root, Some(&file));
            self.restrictions.read(&file.root);
        }
        if of_user("policies").any(|it| it.read_dir().is_ok_and(|mut it| it.next().is_some())) {
            let message =
                "Gemini CLI's `policies` are not applied: approving calls is up to the host";
            self.warnings.push(Warning::new(None, message.into()));
        }
        for file in self.read(of_user("mcp-server-enablement.json")) {
            let servers = file.root.fields().iter();
            let off = servers.filter(|server| is_false(server.node.get("enabled")));
            let off = off.map(|server| server.key.clone()).collect();
            self.add(Servers::NamedInLowerCase(off), Some(&file));
        }
    }

    fn add_gemini_lists(&mut self, settings: &Node, source: Option<&SettingsFile>) {
        let allowed = settings.find(&["mcp", "allowed"]).or(settings.get("allowMCPServers"));
        // Gemini CLI takes an empty list of allowed servers for no list.
        if allowed.is_some_and(|list| !list.items().is_empty()) {
            self.add(Servers::AllBut(names(allowed).map(str::to_owned).collect()), source);
        }
        let excluded = names(settings.find(&["mcp", "excluded"]))
            .chain(names(settings.get("excludeMCPServers")));
        self.add(Servers::Named(excluded.map(str::to_owned).collect()), source);
    }

    pub(super) fn read_copilot_files(&mut self, workspace: &Path, host: &HostEnv) {
        let user = path_in("COPILOT_HOME", host).or_else(|| Some(home_dir()?.join(".copilot")));
        let folders = user.into_iter().chain([workspace.join(".github/copilot")]);
        for file in self.read(folders.map(|folder| folder.join("settings.json"))) {
            let disabled = names(file.root.get("disabledMcpServers")).map(str::to_owned);
            self.add(Servers::Named(disabled.collect()), Some(&file));
        }
    }

    pub(super) fn read_claude_files(
        &mut self,
        config: &Path,
        claude: &ClaudeCode,
        variables: &Variables<'_>,
    ) {
        let host = variables.host;
        let project = claude.project.canonicalize().unwrap_or_else(|_| claude.project.clone());
        let user_file = claude_code::user_file(host).filter(|file| file != config);
        let mut files = self.read(user_file.into_iter().chain(claude_settings(&project, host)));
        let (first_managed, unreadable) = (files.len(), self.warnings.len());
        files.extend(self.read(claude_managed_settings(host).into_iter()));
        // What an administrator has written fails closed, as it does in Claude Code.
        if self.warnings.len() > unreadable {
            let source = Some("a managed settings file that cannot be read".to_owned());
            self.switches.push(Switch { off: Servers::AllBut(HashSet::new()), source });
        }
        let is_locked = files[first_managed..].iter().any(|file| {
            let lock = file.root.get("allowManagedMcpServersOnly");
            lock.is_some() && !is_false(lock)
        });
        for (index, file) in files.iter().enumerate() {
            let scopes = [Some(&file.root), project_settings(&file.root, &project)];
            for settings in scopes.into_iter().flatten() {
                self.add(Servers::Named(rejected(settings, config, claude)), Some(file));
            }
            self.restrictions.read(&file.root);
            if let Some(list) = file.root.get("deniedMcpServers") {
                self.server_rules.deny(list, &file.shown, variables);
            }
            if let Some(list) = file.root.get("allowedMcpServers")
                && (index >= first_managed || (!is_locked && list.is_list()))
            {
                self.server_rules.allow(list, &file.shown, variables);
            }
        }
        let last_word = claude.plugin.as_ref().and_then(|plugin| {
            let mut files = files.iter().rev();
            files.find_map(|file| Some((file, file.root.find(&["enabledPlugins", &plugin.id])?)))
        });
        if let Some((file, _)) = last_word.filter(|(_, enabled)| is_false(Some(enabled))) {
            self.add(Servers::AllBut(HashSet::new()), Some(file));
        }
    }

    /// Leaves out the files that do not exist, and warns of those that cannot be read.
    fn read(&mut self, paths: impl Iterator<Item = PathBuf>) -> Vec<SettingsFile> {
        let mut seen = HashSet::new();
        let mut files = Vec::new();
        for path in paths.filter(|path| seen.insert(path.clone())) {
            let shown = printable(path.display().to_string());
            match read_settings(&path, Format::Json) {
                Ok(root) => files.extend(root.map(|root| SettingsFile { shown, root })),
                Err(why) => {
                    let message =
                        format!("cannot tell whether {shown} switches servers off: {why}");
                    self.warnings.push(Warning::new(None, message));
                }
            }
        }
        files
    }

    fn add(&mut self, off: Servers, source: Option<&SettingsFile>) {
        self.switches.push(Switch { off, source: source.map(|file| file.shown.clone()) });
    }
}

/// The servers of `config` that these settings of Claude Code turn off.
fn rejected(settings: &Node, config: &Path, claude: &ClaudeCode) -> HashSet<String> {
    let is_only_a_plugin = claude.is_only_a_plugin();
    let is_projects = claude_code::is_mcp_json(config) && !is_only_a_plugin;
    let denied = items(settings.get("deniedMcpServers"));
    let listed = names(settings.get("disabledMcpServers"))
        .chain(names(settings.get("disabledMcpjsonServers").filter(|_| is_projects)))
        .chain(denied.filter_map(|rule| rule.get("serverName")?.scalar()));
    let prefix = claude.plugin.as_ref().map(|plugin| format!("plugin:{}:", plugin.name));
    let own = listed.filter_map(|name| {
        let in_plugin = prefix.as_ref().and_then(|prefix| name.strip_prefix(prefix));
        in_plugin.or((!is_only_a_plugin).then_some(name))
    });
    own.map(str::to_owned).collect()
}

/// The user's and the project's settings of Claude Code, from the lowest precedence to the highest.
pub(super) fn claude_settings(project: &Path, host: &HostEnv) -> Vec<PathBuf> {
    let of_user = claude_code::user_dir(host).map(|it| it.join("settings.json"));
    let of_project =
        ["settings.json", "settings.local.json"].map(|it| project.join(".claude").join(it));
    of_user.into_iter().chain(of_project).collect()
}

/// An administrator's settings, which override those. The last is Claude Code's copy of the ones
/// that the organisation's server delivers.
pub(super) fn claude_managed_settings(host: &HostEnv) -> Vec<PathBuf> {
    let system = Path::new(CLAUDE_SYSTEM_DIR);
    let parts = system.join("managed-settings.d").read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> = parts.map(|part| part.path()).collect();
    paths.retain(|part| part.extension().is_some_and(|it| it == "json"));
    paths.sort();
    paths.insert(0, system.join("managed-settings.json"));
    paths.extend(claude_code::user_dir(host).map(|it| it.join("remote-settings.json")));
    paths
}

/// `None` if the file does not exist.
pub(super) fn read_settings(path: &Path, format: Format) -> Result<Option<Node>, String> {
    let bytes = match storage::read_capped(path, MAX_FILE_BYTES as u64) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(None),
        read => read.map_err(|error| error.to_string())?,
    };
    let text = document::decode(&bytes).map_err(|_| document::NOT_TEXT)?;
    document::parse(&text, format).map(Some).map_err(|error| error.message().to_owned())
}

fn items(list: Option<&Node>) -> impl Iterator<Item = &Node> {
    list.into_iter().flat_map(Node::items)
}

pub(super) fn names(list: Option<&Node>) -> impl Iterator<Item = &str> {
    items(list).filter_map(Node::scalar)
}

fn is_false(flag: Option<&Node>) -> bool {
    flag.and_then(Node::scalar) == Some("false")
}
