use std::{env, fs};

use serde_json::{Value, json};

use super::*;
use crate::config::{ConfigErrorKind, Dialect};
use crate::transports::auth::OAuth;

const URL: &str = "https://tracker.example/mcp";
const INSTALLED: &str = "/home/someone/.claude/plugins/cache/team.tools/notes/1.2.0";

/// A file of this host with one entry, named `s`.
fn in_dialect(dialect: Dialect, entry: Value) -> Config {
    loader().dialect(dialect).parse(&json!({ "mcpServers": { "s": entry } }).to_string()).unwrap()
}

fn only_server(config: &Config) -> &Server {
    let [entry] = config.entries() else { panic!("{config:?}") };
    entry.server().unwrap()
}

fn args(config: &Config) -> Vec<&str> {
    only_server(config).settings.stdio.args.iter().map(|arg| arg.to_str().unwrap()).collect()
}

fn env_value<'a>(config: &'a Config, name: &str) -> &'a str {
    only_server(config).settings.stdio.env[name].expose()
}

#[test]
fn a_reference_that_has_a_value_expands_in_every_dialect() {
    let entry =
        json!({ "command": "run", "args": ["${PORT} ${env:PORT} ${NONE:-1} ${input:api-key}"] });
    for &dialect in Dialect::ALL {
        let config = in_dialect(dialect, entry.clone());
        assert_eq!(args(&config), ["8080 8080 1 key-from-an-input"], "{dialect}");
        assert_eq!(config.warnings(), []);
    }
}

#[test]
fn an_unset_variable_stays_or_becomes_empty_as_in_the_host_with_a_warning() {
    for (dialect, written, in_args, in_env) in [
        (Dialect::ClaudeCode, "<${NONE}>", "<${NONE}>", "<${NONE}>"),
        (Dialect::Cline, "<${env:NONE}>", "<${env:NONE}>", "<${env:NONE}>"),
        (Dialect::Codex, "<${NONE}>", "<${NONE}>", "<${NONE}>"),
        (Dialect::VsCode, "<${NONE}>", "<${NONE}>", "<${NONE}>"),
        (Dialect::VsCode, "<${env:NONE}>", "<>", "<>"),
        (Dialect::Opencode, "<${NONE}>", "<${NONE}>", "<${NONE}>"),
        (Dialect::Opencode, "<{env:NONE}>", "<>", "<>"),
        (Dialect::Gemini, "<$NONE>", "<$NONE>", "<>"),
        (Dialect::Gemini, "<${NONE}>", "<${NONE}>", "<>"),
    ] {
        let config = in_dialect(
            dialect,
            json!({ "command": "run", "args": [written], "env": { "A": written } }),
        );
        assert_eq!((args(&config)[0], env_value(&config, "A")), (in_args, in_env), "{dialect}");
        let said = [in_args, in_env].map(|result| {
            let outcome = if result == "<>" { "becomes empty" } else { "stays as it is written" };
            format!("the variable `NONE` is not set, so the reference {outcome}")
        });
        assert_eq!(messages(&config), said, "{dialect}");
    }
}

#[test]
fn an_unset_variable_still_fails_where_no_host_would_let_it_pass() {
    use Dialect::*;
    let strict = [ClaudeDesktop, Cursor, Windsurf, Zed, Hermes, Goose];
    let strict = strict.map(|dialect| (dialect, json!({ "command": "run", "args": ["${NONE}"] })));
    for (dialect, entry) in strict.into_iter().chain([
        (VsCode, json!({ "command": "run", "args": ["${input:NONE}"] })),
        (VsCode, json!({ "command": "run", "args": ["${command:NONE}"] })),
        (VsCode, json!({ "command": "${env:NONE}" })),
        (ClaudeCode, json!({ "url": "${NONE}/mcp" })),
        (Opencode, json!({ "url": "{env:NONE}" })),
        (Codex, json!({ "command": "run", "tool_timeout_sec": "${NONE}" })),
    ]) {
        let config = in_dialect(dialect, entry);
        let error = config.entries()[0].server().unwrap_err();
        assert_eq!(error.kind(), ConfigErrorKind::Variable, "{dialect}: {error}");
        assert!(error.message().contains("NONE`"), "{dialect}: {error}");
    }
}

#[test]
fn a_disabled_server_draws_no_warning_about_its_variables() {
    let entry = json!({ "command": "run", "env": { "A": "${NONE}" }, "disabled": true });
    assert_eq!(in_dialect(Dialect::Cline, entry).warnings(), []);
}

#[test]
fn gemini_expands_a_bare_variable_in_every_string() {
    let local = json!({ "command": "$HOME/run", "args": ["-p$PORT"], "cwd": "$HOME" });
    let expected = Server::stdio("/home/someone/run").arg("-p8080").cwd("/home/someone");
    assert_lists(&in_dialect(Dialect::Gemini, local), [("s", expected)]);
    let remote = in_dialect(Dialect::Gemini, json!({ "httpUrl": "http://localhost:$PORT/mcp" }));
    assert_lists(&remote, [("s", Server::http("http://localhost:8080/mcp"))]);
}

#[test]
fn a_warning_does_not_repeat_the_end_of_a_password_with_a_dollar_in_it() {
    let config =
        in_dialect(Dialect::Gemini, json!({ "command": "run", "args": ["x9$QZ7", "$tail"] }));
    assert_eq!(args(&config), ["x9$QZ7", "$tail"]);
    assert_eq!(config.warnings().len(), 2);
    assert!(messages(&config).iter().all(|said| !said.contains("QZ7") && !said.contains("tail")));
}

#[test]
fn a_plugin_lists_its_servers_at_the_top_level_under_any_name() {
    let plugin = json!({ "_comment": "c", "mcp": { "command": "run" }, "b": { "url": URL } });
    let expected = || [("b", Server::http(URL)), ("mcp", Server::stdio("run"))];
    for path in ["/plugin/.mcp.json", "/plugin/.MCP.JSON"] {
        assert_lists(&file(path, plugin.clone()), expected());
    }
    let chosen = loader().dialect(Dialect::ClaudeCode).parse(&plugin.to_string()).unwrap();
    assert_lists(&chosen, expected());
}

#[test]
fn no_other_file_has_servers_at_the_top_level() {
    let text = r#"{"statusLine": {"command": "run"}}"#;
    for path in ["/project/mcp.json", "/project/.claude/settings.json"] {
        let error = loader().read(text.as_bytes(), Some(Path::new(path).into())).unwrap_err();
        assert_eq!(error.kind(), ConfigErrorKind::NoServers);
    }
}

fn with_claude_directories() -> Value {
    let args = ["${CLAUDE_PLUGIN_ROOT:-.}", "${CLAUDE_PLUGIN_DATA}", "${CLAUDE_PROJECT_DIR}"];
    json!({ "mcpServers": { "s": { "command": "run", "args": args } } })
}

#[test]
fn a_plugin_knows_its_root_its_data_and_a_project_that_is_not_itself() {
    let here = env::current_dir().unwrap();
    for (root, data) in [
        (INSTALLED, "/home/someone/.claude/plugins/data/notes-team-tools"),
        ("/src/notes", "/no/such/home/plugins/data/notes-inline"),
    ] {
        let config = file(format!("{root}/.mcp.json"), with_claude_directories());
        assert_eq!(args(&config), [root, data, here.to_str().unwrap()]);
        assert_eq!(config.warnings(), []);
    }
}

#[test]
fn a_manifest_marks_the_root_of_a_plugin() {
    let root = tempfile::tempdir().unwrap();
    let manifest = root.path().join(".claude-plugin/plugin.json");
    fs::create_dir(manifest.parent().unwrap()).unwrap();
    fs::write(&manifest, with_claude_directories().to_string()).unwrap();
    let config = loader().workspace("/project").load(manifest).unwrap();
    assert_eq!([args(&config)[0], args(&config)[2]], [root.path().to_str().unwrap(), "/project"]);
}

#[test]
fn outside_a_plugin_the_project_is_the_workspace_and_a_default_wins() {
    let entry =
        json!({ "command": "run", "args": ["${CLAUDE_PROJECT_DIR}", "${CLAUDE_PROJECT_DIR:-.}"] });
    let config = file("/project/.mcp.json", json!({ "mcpServers": { "s": entry } }));
    assert_eq!(args(&config), ["/project", "."]);
}

#[test]
fn a_variable_that_is_set_wins_over_claude_codes_directory() {
    let host = Host::default().variables(|name| Some(format!("/no/such/{name}")));
    let text = with_claude_directories().to_string();
    let path = Some(Path::new("/plugin/.mcp.json").into());
    let config = Loader::new().host(host).read(text.as_bytes(), path).unwrap();
    assert_eq!(args(&config)[0], "/no/such/CLAUDE_PLUGIN_ROOT");
}

#[test]
fn an_empty_url_is_a_placeholder_in_claude_code_alone() {
    for url in ["", "${NONE:-}"] {
        let entry = json!({ "type": "http", "url": url, "headers": { "X-Key": "${NONE}" } });
        let config = file("/plugin/.mcp.json", json!({ "s": entry }));
        assert!(!config.entries()[0].is_enabled() && config.warnings().is_empty(), "{config:?}");
        assert!(in_dialect(Dialect::Cursor, entry).entries()[0].server().is_err());
    }
    let broken = json!({ "url": "", "command": "run", "lazy": "perhaps" });
    assert!(in_dialect(Dialect::ClaudeCode, broken).entries()[0].server().is_err());
}

#[test]
fn vs_code_starts_a_server_in_its_project() {
    let servers = json!({ "servers": { "s": { "command": "run" } } });
    let config = file("/project/.vscode/mcp.json", servers.clone());
    assert_lists(&config, [("s", Server::stdio("run").cwd("/project"))]);
    assert_lists(&file("/Code/User/mcp.json", servers), [("s", Server::stdio("run"))]);
}

#[test]
fn vs_code_expands_a_leading_tilde_in_args() {
    let entry = json!({ "command": "run", "args": ["~", "~/a//b/", "~other", "--in=~/a"] });
    let home = env::home_dir().unwrap().display().to_string();
    let config = in_dialect(Dialect::VsCode, entry.clone());
    assert_eq!(args(&config), [&home, &format!("{home}/a//b/"), "~other", "--in=~/a"]);
    assert_eq!(args(&in_dialect(Dialect::Cursor, entry))[..2], ["~", "~/a//b/"]);
}

#[cfg(unix)]
#[test]
fn vs_code_appends_to_the_path() {
    let with_path = |dialect, path: &str| {
        let config = in_dialect(dialect, json!({ "command": "run", "env": { "PATH": path } }));
        env_value(&config, "PATH").to_owned()
    };
    let longer = format!("{}:/more", env::var("PATH").unwrap());
    assert_eq!(with_path(Dialect::VsCode, "/more"), longer);
    assert_eq!(with_path(Dialect::VsCode, &longer), longer);
    assert_eq!(with_path(Dialect::Cursor, "/more"), "/more");
}

#[cfg(unix)]
#[test]
fn vs_code_skips_the_odd_lines_of_an_env_file_with_a_warning() {
    let entry = json!({ "command": "run", "envFile": samples().join("odd.env"), "env": { "PATH": "/more" } });
    let config = in_dialect(Dialect::VsCode, entry.clone());
    let expected = Server::stdio("run").env("PATH", "/opt/bin:/more").env("REGION", "eu");
    assert_eq!(all_settings(&config), [settings(&expected.named("s"))]);
    let said = "`envFile` has lines that set nothing, and are skipped: 1 and 1 more";
    assert_eq!(messages(&config), [said]);
    let strict = in_dialect(Dialect::Cursor, entry);
    assert!(strict.entries()[0].server().unwrap_err().message().starts_with("line 1 of"));
}

#[test]
fn clines_saved_login_neither_warns_nor_turns_oauth_on() {
    let state = json!({ "tokens": { "access_token": "t" }, "lastError": "e", "codeVerifier": "v" });
    let remote = in_dialect(Dialect::Cline, json!({ "url": URL, "oauth": state }));
    assert_lists(&remote, [("s", Server::http(URL))]);
    let local = in_dialect(Dialect::Cline, json!({ "command": "run", "oauth": state }));
    assert_lists(&local, [("s", Server::stdio("run"))]);
}

#[test]
fn a_client_that_was_registered_for_a_host_keeps_that_hosts_redirect_uri() {
    use Dialect::*;
    let (app, by_id) = (|| OAuth::new().client_id("app"), json!({ "clientId": "app" }));
    let claude = "http://localhost/callback";
    let cline = app().client_secret("s").redirect_uri("http://127.0.0.1/mcp/oauth/callback");
    for (dialect, key, block, expected) in [
        (ClaudeCode, "oauth", &by_id, app().redirect_uri(claude)),
        (
            ClaudeCode,
            "oauth",
            &json!({ "callbackPort": 81 }),
            OAuth::new().redirect_uri(claude).redirect_port(81),
        ),
        (
            Gemini,
            "oauth",
            &by_id,
            app().redirect_uri("http://localhost/oauth/callback").redirect_port(7777),
        ),
        (
            Cline,
            "oauthClient",
            &json!({ "clientId": "app", "clientSecret": "s" }),
            cline.redirect_port(1456),
        ),
        (VsCode, "oauth", &by_id, app().redirect_uri("http://127.0.0.1/").redirect_port(33418)),
        (
            Opencode,
            "oauth",
            &by_id,
            app().redirect_uri("http://127.0.0.1/mcp/oauth/callback").redirect_port(19876),
        ),
        // These were registered with our own.
        (
            ClaudeCode,
            "oauth",
            &json!({ "client_id": "app", "redirect_port": 81 }),
            app().redirect_port(81),
        ),
        (Cline, "oauth", &json!({ "clientId": "app", "tokens": { "access_token": "t" } }), app()),
        (Hermes, "oauth", &by_id, app()),
    ] {
        let config = in_dialect(dialect, json!({ "url": URL, key: block }));
        assert_lists(&config, [("s", Server::http(URL).oauth(expected))]);
    }
}

#[test]
fn codex_has_one_callback_port_for_its_file_and_a_path_for_each_registered_client() {
    let read = |top: &str, entry: &str| {
        let text = format!("{top}\n[mcp_servers.s]\nurl = '{URL}'\n{entry}");
        only_server(&loader().format(Format::Toml).parse(&text).unwrap()).settings.oauth.clone()
    };
    let (port, client) = ("mcp_oauth_callback_port = 5555", "oauth.client_id = 'app'");
    let unregistered = read(port, "");
    assert_eq!(unregistered.options, OAuth::new().redirect_port(5555));
    assert_eq!(unregistered.mode, Default::default());
    let app = |uri: &str| OAuth::new().client_id("app").redirect_uri(uri);
    let expected = app("http://127.0.0.1/callback/0sfEYc5aXbs2").redirect_port(5555);
    assert_eq!(read(port, client).options, expected);
    let url = "mcp_oauth_callback_url = 'https://box.example/back?a=b'";
    assert_eq!(read(url, client).options, app("https://box.example/back/0sfEYc5aXbs2?a=b"));
    let own = format!("{client}\noauth.callback_url = 'http://127.0.0.1/own'");
    assert_eq!(read(url, &own).options, app("http://127.0.0.1/own"));
}

#[test]
fn crush_is_told_from_opencode_by_its_name_its_schema_or_its_types() {
    let (untyped, typed) = (
        json!({ "command": "run", "timeout": 9000 }),
        json!({ "type": "stdio", "command": "run", "timeout": 9000 }),
    );
    let crush = Server::stdio("run").connect_timeout(seconds(9000.0));
    let opencode = Server::stdio("run").timeout(seconds(9.0));
    for (path, schema, entry, expected) in [
        ("/p/.crush.json", "", &untyped, &crush),
        ("/p/a.json", "https://charm.land/crush.json", &untyped, &crush),
        ("/p/a.json", "", &typed, &crush),
        ("/p/opencode.json", "", &typed, &opencode),
        ("/p/a.json", "", &untyped, &opencode),
    ] {
        let config = file(path, json!({ "$schema": schema, "mcp": { "s": entry } }));
        assert_lists(&config, [("s", expected.clone())]);
    }
}

#[test]
fn what_only_crushs_shell_could_supply_is_never_sent_as_it_is_written() {
    let with_key =
        |key: &str| in_dialect(Dialect::Crush, json!({ "command": "run", "env": { "KEY": key } }));
    for (key, kind) in [
        ("$(pass show key)", ConfigErrorKind::Unsupported),
        ("${EMPTY:?set it}", ConfigErrorKind::Variable),
    ] {
        assert_eq!(with_key(key).entries()[0].server().unwrap_err().kind(), kind);
    }
    let unset = with_key("<$NONE>");
    assert_eq!((env_value(&unset, "KEY"), unset.warnings().len()), ("<>", 1));
}

/// The tool cache is named by the identity.
#[test]
fn an_entry_that_runs_as_it_is_written_has_the_identity_of_its_command() {
    let entry = json!({ "s": { "command": "run", "args": ["a"] } });
    let here = env::current_dir().unwrap();
    let plain = Server::stdio("run").arg("a").identity();
    for (path, root) in [(".mcp.json", "mcpServers"), (".vscode/mcp.json", "servers")] {
        for path in [path.into(), here.join(path), Path::new(".").join(path)] {
            assert_eq!(only_server(&file(path, json!({ root: entry }))).identity(), plain);
        }
    }
}
