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
        self.load_servers(path, servers)
    }

    fn load_servers(&self, path: &str, servers: Value) -> Config {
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
fn a_settings_file_that_cannot_be_read_is_never_passed_over() {
    let machine = Machine::with([]);
    machine.write("project/.claude/settings.json", r#"{"disabledMcpjsonServers": ["a""#);
    let config = machine.load("project/.mcp.json");
    assert_eq!(enabled(&config), "Eabcd");
    assert!(matches!(messages(&config)[..], [said] if said.starts_with("cannot tell whether")));
}

/// Which of two local and three remote servers these settings of Claude Code leave on.
fn allowed_by<const N: usize>(files: [(&str, Value); N]) -> String {
    let servers = json!({
        "a": { "command": "npx", "args": ["-y", "notes"] },
        "b": { "command": "${COPILOT_HOME}/run" },
        "c": { "url": "https://MCP.example.com./api" },
        "d": { "url": "https://other.test/.example.com/" },
        "e": { "url": "http://localhost:8080/mcp" },
    });
    enabled(&Machine::with(files).load_servers("project/.mcp.json", servers))
}

#[test]
fn claude_codes_rules_deny_a_server_by_its_whole_command_or_by_its_url() {
    for (rule, left) in [
        (json!({ "serverCommand": ["npx", "-y", "notes"] }), "bcde"),
        (json!({ "serverCommand": ["npx", "notes"] }), "abcde"),
        (json!({ "serverCommand": ["${COPILOT_HOME}/run"] }), "acde"),
        (json!({ "serverUrl": "https://*.example.com/*" }), "abde"),
        (json!({ "serverUrl": "*://mcp.Example.com" }), "abde"),
        (json!({ "serverUrl": "https://mcp.example.com/API" }), "abcde"),
        (json!({ "serverUrl": "http://localhost:*/**" }), "abcd"),
        (json!({ "serverUrl": "http://localhost/*" }), "abcde"),
        (json!({ "serverUrl": "http://local*" }), "abcd"),
        (json!({ "serverUrl": "https://mcp.example.com:443" }), "abde"),
        (json!({ "serverUrl": "https://mcp.example.com:*/*" }), "abde"),
        (json!({ "serverUrl": "*" }), "ab"),
    ] {
        let settings = json!({ "deniedMcpServers": [rule] });
        assert_eq!(allowed_by([(".claude/settings.json", settings)]), left, "{rule}");
    }
}

#[test]
fn no_spelling_of_an_entry_hides_it_from_a_rule_that_denies_it() {
    let servers = json!({
        "wrapped": { "command": "/bin/mcp-tether", "args": ["serve", "--lazy", "--", "run", "x"] },
        "file": { "url": "https://fine.test", "endpoint_file": "endpoint.json" },
        "idn": { "url": "https://bücher.test/mcp" },
        "other": { "command": "run" },
    });
    let rules =
        json!([{ "serverCommand": ["run", "x"] }, { "serverUrl": "https://bücher.test/mcp" }]);
    let machine = Machine::with([(".claude/settings.json", json!({ "deniedMcpServers": rules }))]);
    assert_eq!(enabled(&machine.load_servers("project/.mcp.json", servers)), "other");
}

#[test]
fn an_administrators_settings_fail_closed() {
    let own = json!({ "allowedMcpServers": [{ "serverName": "a" }] });
    for managed in ["{", r#"{"allowedMcpServers": {}, "allowManagedMcpServersOnly": "yes"}"#] {
        let machine = Machine::with([(".claude/settings.json", own.clone())]);
        machine.write(".claude/remote-settings.json", managed);
        assert_eq!(enabled(&machine.load("project/.mcp.json")), "", "{managed}");
    }
}

#[test]
fn a_server_that_is_denied_whole_is_not_confused_with_a_namesake() {
    let run = json!({ "command": "run" });
    let denies = |machine: Machine, path: &str| {
        let config = machine.load_servers(path, json!({ "a": run, "a__b": run, "a_c": run }));
        let rules = config.entries().iter().map(|it| &it.server().unwrap().settings.tool_rules);
        Vec::from_iter(rules.map(|rules| rules.iter().any(|it| it.deny("read"))))
    };
    let claudes = |rule| (".claude/settings.json", json!({ "permissions": { "deny": [rule] } }));
    let geminis = (".gemini/settings.json", json!({ "tools": { "exclude": ["mcp_a_*"] } }));
    assert_eq!(
        denies(Machine::with([claudes("mcp__a")]), "project/.mcp.json"),
        [true, false, false]
    );
    assert_eq!(
        denies(Machine::with([geminis]), "project/.gemini/settings.json"),
        [true, false, false]
    );
    let root = ".claude/plugins/cache/team/notes/1.0";
    for (rule, is_denied) in [("mcp__a", false), ("mcp__plugin_notes_a", true)] {
        let manifest = (&*format!("{root}/.claude-plugin/plugin.json"), json!({}));
        let machine = Machine::with([claudes(rule), manifest]);
        assert_eq!(denies(machine, &format!("{root}/.mcp.json"))[0], is_denied, "{rule}");
    }
}

#[test]
fn a_name_allows_a_server_only_if_no_rule_is_about_its_transport() {
    let (a, c) = (json!({ "serverName": "a" }), json!({ "serverName": "c" }));
    for (rules, left) in [
        (json!([]), ""),
        (json!([a, c]), "ac"),
        (json!([a, c, { "serverCommand": ["${COPILOT_HOME}/run"] }]), "bc"),
        (json!([a, c, { "serverUrl": "http://localhost:*" }]), "ae"),
    ] {
        let settings = json!({ "allowedMcpServers": rules });
        assert_eq!(allowed_by([(".claude/settings.json", settings)]), left, "{rules}");
    }
}

#[test]
fn the_lists_of_allowed_servers_merge_unless_an_administrator_forbids_it() {
    for (is_locked, left) in [(false, "ab"), (true, "a")] {
        let managed = json!({
            "allowManagedMcpServersOnly": is_locked,
            "allowedMcpServers": [{ "serverName": "a" }, { "serverName": "c" }],
        });
        let own = json!({
            "allowedMcpServers": [{ "serverName": "b" }],
            "deniedMcpServers": [{ "serverUrl": "https://*" }],
        });
        let files = [(".claude/remote-settings.json", managed), (".claude/settings.json", own)];
        assert_eq!(allowed_by(files), left);
    }
}

/// Those of two tools on the servers `a` and `b` that the rules from outside the entries deny.
fn denied(config: &Config) -> String {
    let servers = config.entries().iter().filter(|entry| ["a", "b"].contains(&entry.name()));
    let tools = servers.flat_map(|entry| {
        let rules = &entry.server().unwrap().settings.tool_rules;
        let tools = ["read", "erase.all"].into_iter();
        let tools = tools.filter(|tool| rules.iter().any(|rules| rules.deny(tool)));
        tools.map(|tool| format!("{}/{tool}", entry.name()))
    });
    Vec::from_iter(tools).join(" ")
}

const EVERY_TOOL: &str = "a/read a/erase.all b/read b/erase.all";

#[test]
fn claude_codes_settings_deny_tools() {
    for (rule, expected) in [
        ("mcp__a__erase_all", "a/erase.all"),
        ("mcp__a", "a/read a/erase.all"),
        ("mcp__b__*", "b/read b/erase.all"),
        ("mcp__*", EVERY_TOOL),
        ("mcp__a__erase", ""),
        ("read", ""),
        ("Bash(*)", ""),
    ] {
        let settings = json!({ "permissions": { "deny": [rule] } });
        let machine = Machine::with([("project/.claude/settings.local.json", settings)]);
        assert_eq!(denied(&machine.load("project/.mcp.json")), expected, "{rule}");
        assert_eq!(denied(&machine.load("project/mcp.json")), "");
    }
}

#[test]
fn geminis_settings_exclude_tools_with_or_without_their_server() {
    for (rule, expected) in [
        ("mcp_a_erase.all", "a/erase.all"),
        ("b__read", "b/read"),
        ("read", "a/read b/read"),
        ("mcp_b_*", "b/read b/erase.all"),
        ("run_shell_command(rm)", ""),
    ] {
        let settings = json!({ "tools": { "exclude": [rule] } });
        let machine = Machine::with([(".gemini/settings.json", settings)]);
        assert_eq!(denied(&machine.load("project/.gemini/settings.json")), expected, "{rule}");
    }
}

#[test]
fn the_last_of_opencodes_permissions_that_matches_decides() {
    for (settings, expected) in [
        (r#""tools": {"bash": false, "a_erase_all": false}"#, "a/erase.all"),
        (r#""permission": {"*": "deny", "?_read": "allow"}"#, "a/erase.all b/erase.all"),
        (r#""permission": {"a_read": "allow", "a*": "deny"}"#, "a/read a/erase.all"),
        (r#""permission": {"b_read": true}, "tools": {"b_**": false}"#, "b/erase.all"),
        (r#""permission": {"a_read": {"*": "deny"}, "bash": {"rm *": "deny"}}"#, "a/read"),
        (r#""permission": "deny""#, EVERY_TOOL),
        (r#""permissions": [{"action": "b_r*", "resource": "*", "effect": "deny"}]"#, "b/read"),
    ] {
        let servers = r#""mcp": {"a": {"command": ["run"]}, "b": {"command": ["run"]}}"#;
        let config = loader().parse(&format!("{{{settings}, {servers}}}")).unwrap();
        assert_eq!(
            (denied(&config).as_str(), config.warnings()),
            (expected, &[][..]),
            "{settings}"
        );
    }
}

#[test]
fn a_built_in_tool_that_another_host_turns_off_is_no_servers_tool() {
    let config = loader().parse("[tools]\na_read = false\n[mcp_servers.a]\ncommand = 'run'");
    assert_eq!(denied(&config.unwrap()), "");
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
