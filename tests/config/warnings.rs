use mcp_tether::config::Config;

use crate::{loader, names, with_entry};

#[track_caller]
fn only_warning(config: &Config) -> &str {
    assert!(config.entries().iter().all(|entry| entry.server().is_ok()), "{config:?}");
    let [warning] = config.warnings() else { panic!("{:?}", config.warnings()) };
    warning.message()
}

fn local(keys: &str) -> Config {
    with_entry(&format!(r#"{{"command": "run", {keys}}}"#))
}

fn remote(keys: &str) -> Config {
    with_entry(&format!(r#"{{"url": "https://example.com", {keys}}}"#))
}

#[test]
fn an_unknown_key_suggests_the_nearest_known_one() {
    for (config, suggestion) in [
        (local(r#""timout": 1"#), "timeout"),
        (local(r#""connectTimeout": 1"#), "connect_timeout"),
        (local(r#""arguments": []"#), "args"),
        (local(r#""evn": {}"#), "env"),
        (local(r#""idle_timeout": 1"#), "idle_timeout_seconds"),
        (local(r#""keepalive": 1"#), "keepalive_timeout"),
        (local(r#""retry": {"max_reconects": 1}"#), "max_reconnects"),
        (local(r#""tools": {"exlude": []}"#), "exclude"),
        (remote(r#""header": {}"#), "headers"),
        (remote(r#""oauth": {"client-id": "a"}"#), "client_id"),
    ] {
        let warning = only_warning(&config);
        assert!(warning.ends_with(&format!("did you mean `{suggestion}`?")), "{warning}");
    }
    assert_eq!(only_warning(&local(r#""zzyzx": 1"#)), "`zzyzx` is an unknown key, and is ignored");
}

#[test]
fn a_warning_gives_its_place_and_its_server() {
    let config = loader().parse("mcp_servers:\n  s:\n    command: run\n    lazzy: true").unwrap();
    assert_eq!(
        config.warnings()[0].to_string(),
        "line 4, column 5: server `s`: `lazzy` is an unknown key, and is ignored; did you mean `lazy`?"
    );
}

#[test]
fn other_hosts_keys_and_remarks_pass_in_silence() {
    let keys = r#""description": "d", "alwaysAllow": ["a"], "trust": true, "gallery": true,
                  "sandboxEnabled": false, "_comment": "c", "//": "c", "//": "d""#;
    assert_eq!(local(keys).warnings(), []);
}

#[test]
fn a_foreign_key_with_credentials_or_limits_is_never_passed_over() {
    for (config, key) in [
        (remote(r#""headersHelper": "get-token""#), "headersHelper"),
        (remote(r#""authProviderType": "google_credentials""#), "authProviderType"),
        (remote(r#""auth": "chatgpt""#), "auth"),
        (remote(r#""oauth": {"tokenUrl": "https://example.com/token"}"#), "oauth.tokenUrl"),
        (remote(r#""env_http_headers": {"X-Key": "NONE"}"#), "env_http_headers.X-Key"),
        (remote(r#""envFile": ".env""#), "envFile"),
        (local(r#""identity_header": {"name": "X-User", "value": "a"}"#), "identity_header"),
        (local(r#""sandboxEnabled": true"#), "sandboxEnabled"),
        (local(r#""trust": "untrusted""#), "trust"),
        (local(r#""tools": {"erase": {"approval_mode": "prompt"}}"#), "tools.erase"),
    ] {
        assert!(only_warning(&config).starts_with(&format!("`{key}` ")), "{config:?}");
    }
}

#[test]
fn limits_on_tools_that_need_a_person_are_never_passed_over() {
    for (setting, key) in [
        (r#""permission": "ask""#, "ask"),
        (r#""permission": {"bash": "ask", "n*": "ask"}"#, "ask"),
        (r#""agent": {"profiles": {"ask": {"context_servers": {"notes": {}}}}}"#, "agent.profiles"),
    ] {
        let text = format!(r#"{{{setting}, "mcp": {{"notes": {{"command": ["run"]}}}}}}"#);
        let config = loader().parse(&text).unwrap();
        assert!(
            only_warning(&config).starts_with(&format!("`{key}` is not applied")),
            "{config:?}"
        );
    }
}

#[test]
fn an_extension_that_only_zed_can_start_is_skipped_with_a_warning() {
    let text = r#"{"context_servers": {"own": {"settings": {}}, "s": {"command": "run"}}}"#;
    let config = loader().parse(text).unwrap();
    assert_eq!(names(&config), ["s"]);
    assert!(only_warning(&config).contains("only Zed can start"));
}

#[test]
fn servers_under_a_second_root_are_not_lost_in_silence() {
    let text = r#"{"servers": {"a": {"command": "run"}}, "mcpServers": {"b": {"command": "run"}}}"#;
    let config = loader().parse(text).unwrap();
    assert_eq!(names(&config), ["b"]);
    assert_eq!(
        only_warning(&config),
        "the servers under `servers` are ignored; move them to `mcpServers`"
    );
}

#[test]
fn no_server_is_lost_in_silence_wherever_the_file_lists_it() {
    let with = |more| {
        loader()
            .parse(&format!(r#"{{"mcpServers": {{"b": {{"command": "run"}}}}, {more}}}"#))
            .unwrap()
    };
    for (more, named) in [
        (r#""amp.mcpServers": {"a": {"command": "run"}}"#, "`amp.mcpServers`"),
        (
            r#""settings": {"mcp": {"servers": {"a": {"url": "http://a"}}}}"#,
            "`settings.mcp.servers`",
        ),
        (
            r#""agents": [{"mcp_servers": [{"name": "a", "command": "run"}]}]"#,
            "`agents.mcp_servers`",
        ),
        (r#""astray": {"command": "run"}"#, "`astray`"),
        (r#""mcp": {"serverCommand": "run"}"#, "`mcp.serverCommand`"),
    ] {
        assert!(only_warning(&with(more)).contains(named), "{more}");
    }
    let others = r#""statusLine": {"type": "command", "command": "run"}, "lsp": {"servers": {"a": {"command": "run"}}}"#;
    assert_eq!(with(others).warnings(), []);
}

#[test]
fn a_repeated_key_and_a_windows_path_with_single_backslashes_are_noticed() {
    assert!(only_warning(&local(r#""lazy": true, "lazy": false"#)).contains("defined twice"));
    assert!(only_warning(&local(r#""args": ["C:\temp\new"]"#)).contains("each backslash"));
}
