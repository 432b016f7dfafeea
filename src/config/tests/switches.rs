use std::fs;

use serde_json::{Value, json};

use super::*;

/// A home directory, with a project in it.
struct Machine {
    _directory: tempfile::TempDir,
    home: PathBuf,
}

impl Machine {
    fn with<const N: usize>(files: [(&str, Value); N]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let machine =
            Self { home: directory.path().canonicalize().unwrap(), _directory: directory };
        files.iter().for_each(|(path, json)| machine.write(path, &json.to_string()));
        machine
    }

    /// `PROJECT` in the text stands for the project's path.
    fn write(&self, path: &str, text: &str) {
        let (path, project) = (self.home.join(path), json!(self.home.join("project")).to_string());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.replace("\"PROJECT\"", &project)).unwrap();
    }

    /// Loads a file that lists the servers `E`, `a`, `b`, `c` and `d`.
    fn load(&self, path: &str) -> Config {
        let run = json!({ "command": "run", "trust": false });
        let servers = json!({ "E": run, "a": run, "b": run, "c": run, "d": run });
        self.write(path, &json!({ "mcpServers": servers }).to_string());
        let home = self.home.clone();
        let host = Host::default().default_cwd(home.join("project")).variables(move |name| {
            let path = match name {
                "CLAUDE_CONFIG_DIR" => ".claude",
                "COPILOT_HOME" => ".copilot",
                "GEMINI_CLI_HOME" => "",
                "GEMINI_CLI_SYSTEM_SETTINGS_PATH" => "etc/settings.json",
                _ => return None,
            };
            Some(home.join(path).display().to_string())
        });
        Loader::new().host(host).load(self.home.join(path)).unwrap()
    }
}

fn enabled(config: &Config) -> String {
    config.entries().iter().filter(|entry| entry.is_enabled()).map(|entry| entry.name()).collect()
}

#[test]
fn copilots_settings_switch_its_servers_off() {
    let off = json!({ "disabledMcpServers": ["b"] });
    let config = Machine::with([("project/.github/copilot/settings.json", off)])
        .load("project/.github/mcp.json");
    let enabled = config.entries().iter().map(|entry| entry.server().unwrap().settings.enabled);
    assert_eq!(Vec::from_iter(enabled), [true, true, false, true, true]);
}

#[test]
fn claude_codes_settings_switch_a_projects_servers_off_and_the_warning_says_where() {
    let projects = json!({
        "PROJECT": { "disabledMcpServers": ["a"] },
        "/elsewhere": { "disabledMcpServers": ["E"] },
    });
    let machine = Machine::with([
        (".claude/.claude.json", json!({ "projects": projects })),
        (".claude/settings.json", json!({ "deniedMcpServers": [{ "serverName": "b" }] })),
        ("project/.claude/settings.json", json!({ "disabledMcpjsonServers": ["c"] })),
        ("project/.claude/settings.local.json", json!({ "disabledMcpjsonServers": ["d"] })),
    ]);
    let config = machine.load("project/.mcp.json");
    assert_eq!(enabled(&config), "E");
    let said = config.warnings().iter().find(|warning| warning.server() == Some("d")).unwrap();
    assert!(said.message().ends_with("settings.local.json switches it off"), "{said}");
    assert_eq!(enabled(&machine.load("project/../project/.mcp.json")), "E");
    // `disabledMcpjsonServers` is about the project's file alone.
    assert_eq!(enabled(&machine.load(".claude/.claude.json")), "Eacd");
}

#[test]
fn a_plugins_servers_are_switched_off_by_their_scoped_names_or_with_the_plugin() {
    let root = ".claude/plugins/cache/team/notes/1.0";
    let disabled = json!({ "disabledMcpServers": ["plugin:notes:a", "b", "plugin:other:c"] });
    let machine = Machine::with([
        (&format!("{root}/.claude-plugin/plugin.json"), json!({ "name": "notes" })),
        (".claude/.claude.json", json!({ "projects": { "PROJECT": disabled } })),
        (".claude/settings.json", json!({ "enabledPlugins": { "notes@team": false } })),
    ]);
    let path = format!("{root}/.mcp.json");
    assert_eq!(enabled(&machine.load(&path)), "");
    machine.write("project/.claude/settings.json", r#"{"enabledPlugins": {"notes@team": true}}"#);
    assert_eq!(enabled(&machine.load(&path)), "Ebcd");
}

#[test]
fn a_policy_or_a_settings_file_that_cannot_be_applied_is_never_passed_over() {
    let policy = json!({ "allowedMcpServers": [], "deniedMcpServers": [{ "serverUrl": "*" }] });
    let machine = Machine::with([(".claude/settings.json", policy)]);
    machine.write("project/.claude/settings.json", r#"{"disabledMcpjsonServers": ["a""#);
    let config = machine.load("project/.mcp.json");
    assert_eq!(enabled(&config), "Eabcd");
    let starts: Vec<_> = messages(&config).iter().map(|said| &said[..19]).collect();
    assert_eq!(starts, ["cannot tell whether", "`allowedMcpServers`", "of `deniedMcpServer"]);
}

#[test]
fn geminis_files_switch_servers_off_in_its_own_files_alone() {
    let enablement = json!({ "e": { "enabled": false }, "b": { "enabled": true } });
    let machine = Machine::with([
        (".gemini/settings.json", json!({ "mcp": { "excluded": ["a"] } })),
        (".gemini/mcp-server-enablement.json", enablement),
        ("etc/settings.json", json!({ "mcp": { "allowed": ["a", "b", "d", "E"] } })),
        ("etc/system-defaults.json", json!({ "mcp": { "allowed": [], "excluded": ["d"] } })),
    ]);
    assert_eq!(enabled(&machine.load("project/.gemini/settings.json")), "b");
    assert_eq!(enabled(&machine.load("project/mcp.json")), "Eabcd");
    machine.write("project/.gemini/settings.json", r#"{"mcp": {"excluded": ["b"]}}"#);
    assert_eq!(enabled(&machine.load(".gemini/settings.json")), "a");
}
