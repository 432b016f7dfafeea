use std::fs;

use super::*;

const GEMINI: &str = r#"{"mcpServers": {"s": {"command": "run", "env": {"A": "$A", "B": "$B"}}}}"#;
const HERMES: &str = "mcp_servers: {s: {command: run, env: {A: '${A:-}', B: '${B}'}}}";
const CODEX: &str = "[mcp_servers.s]\ncommand = 'run'\nenv_vars = ['A', 'B']";
const CRUSH: &str = r#"{"mcp": {"s": {"command": "run", "env": {"A": "$A", "B": "$B"}}}}"#;

/// Loads the config at `path` from `project`, in a home with these env files. Each sets `A` and `B`
/// to its own path. The host has only `B`.
fn load(path: &str, text: &str, env_files: &[&str]) -> Config {
    let directory = tempfile::tempdir().unwrap();
    let home = directory.path().to_owned();
    let env_files =
        env_files.iter().map(|file| (*file, format!("# Keys\r\nA={file}\r\nexport B='{file}'")));
    for (path, text) in env_files.chain([(path, text.to_owned())]) {
        fs::create_dir_all(home.join(path).parent().unwrap()).unwrap();
        fs::write(home.join(path), text).unwrap();
    }
    let config = home.join(path);
    let host =
        Host::default().default_cwd(home.join("project")).variables(move |name| match name {
            "B" => Some("host".to_owned()),
            "GEMINI_CLI_HOME" => Some(home.display().to_string()),
            "CODEX_HOME" => Some(home.join("codex").display().to_string()),
            _ => None,
        });
    Loader::new().host(host).load(config).unwrap()
}

#[test]
fn each_host_takes_variables_from_the_env_file_that_it_would_load() {
    for (path, text, env_files, expected) in [
        (".gemini/settings.json", GEMINI, &[".gemini/.env", ".env"][..], [".gemini/.env", "host"]),
        (
            ".gemini/settings.json",
            GEMINI,
            &[".gemini/.env", "project/.env"],
            ["project/.env", "host"],
        ),
        ("other/.gemini/settings.json", GEMINI, &[".env", "project/.env"], [".env", "host"]),
        ("x/gemini-extension.json", GEMINI, &["x/.env", ".env"], ["x/.env", "host"]),
        (".hermes/config.yaml", HERMES, &[".hermes/.env"], [".hermes/.env"; 2]),
        ("project/config.yaml", HERMES, &["project/.env"], ["", "host"]),
        (
            "project/.codex/config.toml",
            CODEX,
            &["codex/.env", "project/.codex/.env"],
            ["codex/.env"; 2],
        ),
        ("project/crush.json", CRUSH, &["project/.env"], ["project/.env", "host"]),
    ] {
        let config = load(path, text, env_files);
        let env = &config.entries()[0].server().unwrap().settings.stdio.env;
        assert_eq!(["A", "B"].map(|name| env[name].expose()), expected, "{path}");
        assert_eq!(config.warnings(), []);
    }
}

#[test]
fn a_bearer_token_can_come_from_an_env_file_and_is_a_secret() {
    let text = "[mcp_servers.s]\nurl = 'https://tracker.example'\nbearer_token_env_var = 'A'";
    let config = load("codex/config.toml", text, &["codex/.env"]);
    let expected =
        Server::http("https://tracker.example").header("authorization", "Bearer codex/.env");
    assert_lists(&config, [("s", expected)]);
    assert_eq!(config.entries()[0].server().unwrap().settings.secrets.len(), 1);
}
