//! Compares what a file yields with the same servers built in code.

mod dotenv;
mod hosts;
mod keys;
mod rules;
mod saved_forms;
mod switches;
mod timeouts;
mod variables;

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Config, Format, Loader};
use crate::settings::Settings;
use crate::{Host, Server};

const TOKEN: &str = "token-from-the-environment";

fn loader() -> Loader {
    Loader::new().host(Host::default().variables(|name| {
        let value = match name {
            "TOKEN" => TOKEN,
            "PORT" => "8080",
            "HOME" => "/home/someone",
            "OAUTH_CALLBACK_PORT" => "7777",
            "EMPTY" => "",
            "TRICK" => "${TOKEN}",
            "input:api-key" => "key-from-an-input",
            "MCP_INPUT_OTHER_KEY" => "key-from-a-variable",
            // The settings of whoever runs the tests must not switch a server off.
            "CLAUDE_CONFIG_DIR" | "GEMINI_CLI_HOME" | "COPILOT_HOME" => "/no/such/home",
            _ => return None,
        };
        Some(value.to_owned())
    }))
}

fn samples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/config/samples")
}

fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

/// A file with one entry, named `s`, that shows no host.
fn entry(json: &str) -> Config {
    loader().format(Format::Json).parse(&format!(r#"{{"mcpServers": {{"s": {json}}}}}"#)).unwrap()
}

/// Reads `json` as if it were the file at `path`.
fn file(path: impl AsRef<Path>, json: serde_json::Value) -> Config {
    loader().read(json.to_string().as_bytes(), Some(path.as_ref().into())).unwrap()
}

fn messages(config: &Config) -> Vec<&str> {
    config.warnings().iter().map(|warning| warning.message()).collect()
}

/// Leaves out the secrets, the rules for tools and Claude Code's directories, which have tests of their own.
fn settings(server: &Server) -> Settings {
    let mut settings = Settings { secrets: Vec::new(), ..server.settings.clone() };
    settings.tool_rules.clear();
    settings.stdio.claude_directories.clear();
    settings
}

fn all_settings(config: &Config) -> Vec<Settings> {
    config.entries().iter().map(|entry| settings(entry.server().unwrap())).collect()
}

#[track_caller]
fn assert_lists<const N: usize>(config: &Config, expected: [(&str, Server); N]) {
    assert_eq!(config.warnings(), []);
    assert_eq!(all_settings(config), all_settings(&Config::from_iter(expected)));
}

#[track_caller]
fn assert_reads(json: &str, expected: Server) {
    assert_lists(&entry(json), [("s", expected)]);
}
