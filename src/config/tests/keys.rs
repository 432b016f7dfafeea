use super::*;
use crate::transports::auth::{Flow, OAuth};
use crate::{Policy, ProtocolMode};

const URL: &str = "https://example.com/mcp";

fn assert_remote(keys: &str, expected: Server) {
    assert_reads(&format!(r#"{{"url": "{URL}", {keys}}}"#), expected);
}

#[test]
fn every_key_of_a_local_server_reaches_its_setting() {
    let policy = Policy::new().idle_timeout(seconds(1800.0)).max_lifetime(seconds(7200.0));
    assert_reads(
        r#"{"command": "run", "args": ["", " a "], "env": {"A": "", "B": 1.50}, "env_vars": ["C"],
            "cwd": "/srv", "idle_timeout_seconds": "30m", "max_lifetime_seconds": 7200,
            "end_detached": true, "malware_check": "http://127.0.0.1:1/v1/query"}"#,
        (Server::stdio("run").args(["", " a "]).env("A", "").env("B", "1.50").env_vars(["C"]))
            .cwd("/srv")
            .policy(policy)
            .end_detached(true)
            .malware_check_url("http://127.0.0.1:1/v1/query"),
    );
    let unchecked = Server::stdio("run").malware_check(false);
    assert_reads(r#"{"command": "run", "malware_check": false}"#, unchecked);
}

#[test]
fn every_key_of_a_remote_server_reaches_its_setting() {
    assert_remote(
        r#""transport": "sse", "headers": {"X-A": 1}, "bearer_token_env_var": "LATER",
           "identity_header": {"name": "X-User", "value_from": "profile"}, "ssl_verify": "/ca.pem",
           "client_cert": "/cert.pem", "client_key": "/key.pem", "proxy": "socks5://proxy:1080",
           "strict_redirect_headers": false, "skip_preflight": true"#,
        (Server::sse(URL).header("X-A", "1").bearer_token_env_var("LATER"))
            .identity_header_from("X-User", "profile")
            .ca_bundle("/ca.pem")
            .client_cert("/cert.pem")
            .client_key("/key.pem")
            .proxy("socks5://proxy:1080")
            .strict_redirect_headers(false)
            .skip_preflight(true),
    );
    assert_remote(
        r#""ssl_verify": false, "client_cert": ["/c", "/k", " pass "]"#,
        (Server::http(URL).ssl_verify(false).client_cert("/c").client_key("/k"))
            .client_key_passphrase(" pass "),
    );
    let live = Server::http("").endpoint_file(std::env::home_dir().unwrap().join("live.json"));
    assert_reads(r#"{"endpoint_file": "~/live.json"}"#, live);
}

#[test]
fn every_oauth_key_reaches_its_setting() {
    let oauth = (OAuth::new().client_id("a").client_secret("b").private_key("/c").issuer("d"))
        .client_name("e")
        .client_metadata_url("f")
        .scope("g h")
        .resource("i")
        .redirect_port(9)
        .redirect_uri("j")
        .account("k")
        .flow(Flow::DeviceCode)
        .timeout(seconds(20_000.0));
    assert_remote(
        r#""auth": "oauth", "oauth": {"client_id": "a", "client_secret": "b", "private_key": "/c",
           "issuer": "d", "client_name": "e", "client_metadata_url": "f", "scope": "g h",
           "resource": "i", "redirect_port": 9, "redirect_uri": "j", "account": "k",
           "flow": "device", "timeout": 20000}"#,
        Server::http(URL).oauth(oauth),
    );
    let named = OAuth::new().key_id("a").certificate("/b").token_endpoint_audience(true);
    assert_remote(
        r#""oauth": {"key_id": "a", "certificate": "/b", "token_endpoint_audience": true}"#,
        Server::http(URL).oauth(named),
    );
    let bent = (OAuth::new().published_issuer("a").assume_pkce(true).no_resource())
        .token_auth_method("client_secret_post")
        .param("max_age", "0")
        .no_param("prompt");
    assert_remote(
        r#""oauth": {"published_issuer": "a", "assume_pkce": true, "resource": false,
           "token_auth_method": "client_secret_post", "params": {"max_age": 0, "prompt": false}}"#,
        Server::http(URL).oauth(bent),
    );
    let enterprise = (OAuth::new().assertion("/a").idp_issuer("b").idp_client_id("c"))
        .idp_client_secret("d")
        .dpop(true)
        .flow(Flow::JwtBearer);
    assert_remote(
        r#""oauth": {"assertion": "/a", "idp_issuer": "b", "idp_client_id": "c",
           "idp_client_secret": "d", "dpop": true, "flow": "jwt_bearer"}"#,
        Server::http(URL).oauth(enterprise),
    );
    assert_remote(r#""oauth": {"resource": true}"#, Server::http(URL).oauth(OAuth::new()));
    assert_remote(r#""oauth": {}"#, Server::http(URL).oauth(OAuth::new()));
    assert_remote(r#""oauth": {"enabled": false}"#, Server::http(URL).no_oauth());
    assert_remote(r#""auth": "none""#, Server::http(URL).no_oauth());
}

#[test]
fn every_common_key_reaches_its_setting() {
    let policy = (Policy::new().keepalive_interval(seconds(7.0)).initial_backoff(seconds(0.25)))
        .max_backoff(seconds(90.0))
        .max_initial_retries(0)
        .max_reconnects(9)
        .parked_probe_interval(seconds(11.0))
        .wake_cooldown(seconds(0.0));
    assert_remote(
        r#""protocol": "2026-07-28", "max_message_bytes": 1e6, "max_concurrent_calls": "8",
           "sampling": {"enabled": false, "timeout": 1, "max_rpm": 2, "max_tokens_cap": 3},
           "elicitation": {"enabled": false, "timeout": 4}, "connect_timeout": 5, "timeout": 6,
           "keepalive_interval": 7, "keepalive_timeout": "500ms", "enabled": false, "lazy": true,
           "isolate": true,
           "retry": {"initial_backoff": 0.25, "max_backoff": "1m 30s", "max_initial_retries": 0,
                     "max_reconnects": 9, "parked_probe_interval": 11, "wake_cooldown": 0},
           "tools": {"include": ["a*"], "exclude": ["a?c"]}"#,
        (Server::http(URL).protocol(ProtocolMode::Stateless).max_message_bytes(1_000_000))
            .max_concurrent_calls(8)
            .sampling(false)
            .sampling_timeout(seconds(1.0))
            .sampling_max_rpm(2)
            .sampling_max_tokens_cap(3)
            .elicitation(false)
            .elicitation_timeout(seconds(4.0))
            .connect_timeout(seconds(5.0))
            .timeout(seconds(6.0))
            .keepalive_timeout(seconds(0.5))
            .policy(policy)
            .enabled(false)
            .lazy(true)
            .isolate(true)
            .include_tools(["a*"])
            .exclude_tools(["a?c"]),
    );
}

#[test]
fn each_protocol_has_its_other_names() {
    for (name, mode) in [
        ("modern", ProtocolMode::Stateless),
        ("Handshake", ProtocolMode::Legacy),
        ("2025-03-26", ProtocolMode::Revision(crate::Revision::V2025_03_26)),
    ] {
        assert_remote(&format!(r#""protocol": "{name}""#), Server::http(URL).protocol(mode));
    }
}

#[test]
fn an_empty_include_lets_no_tool_in() {
    for keys in [r#""tools": {"include": []}"#, r#""enabled_tools": []"#, r#""includeTools": []"#] {
        assert_remote(keys, Server::http(URL).include_tools([""; 0]));
    }
}

#[test]
fn the_blanks_of_a_template_count_as_left_out() {
    assert_reads(
        r#"{"command": "run", "url": "", "args": null, "env": {}, "headers": {}, "cwd": "", "timeout": null}"#,
        Server::stdio("run"),
    );
}

#[test]
fn the_url_wins_over_a_command_with_a_warning() {
    let config = entry(&format!(r#"{{"command": "run", "url": "{URL}"}}"#));
    assert_eq!(all_settings(&config), [settings(&Server::http(URL).named("s"))]);
    assert_eq!(config.warnings()[0].message(), "`command` is ignored, because `url` is set too");
}

#[test]
fn an_unknown_protocol_is_auto_with_a_warning() {
    let config = entry(r#"{"command": "run", "protocol": "quantum"}"#);
    assert_eq!(all_settings(&config)[0].protocol, ProtocolMode::Auto);
    assert!(config.warnings()[0].message().starts_with("`protocol` `quantum` is unknown"));
}

#[test]
fn a_name_defined_twice_is_reported_and_the_later_entry_wins() {
    for text in [
        "{\"mcpServers\": {\"s\": {\"command\": \"old\"},\n\n\"s\": {\"command\": \"new\"}}}",
        "{\"mcpServers\": {\"s\": {\"command\": \"old\"}},\n\"mcpServers\":\n{\"s\": {\"command\": \"new\"}}}",
        "mcp_servers:\n  s: {command: old}\n  s: {command: new}",
    ] {
        let config = loader().parse(text).unwrap();
        assert_eq!(all_settings(&config), [settings(&Server::stdio("new").named("s"))]);
        let [warning] = config.warnings() else { panic!("{:?}", config.warnings()) };
        assert!(warning.message().starts_with("server `s` is defined twice"));
        assert_eq!(warning.line(), Some(3));
    }
}
