use super::*;
use crate::Policy;
use crate::transports::auth::OAuth;

const TRACKER: &str = "https://tracker.example/mcp";
const ROOT: &str = "/srv/заметки 笔记";

fn sample(name: &str) -> Config {
    loader().load(samples().join(name)).unwrap()
}

fn notes() -> Server {
    Server::stdio("notes-server")
}

fn tracker() -> Server {
    Server::http(TRACKER)
}

fn desk() -> OAuth {
    OAuth::new().client_id("desk")
}

#[test]
fn claude_desktop_takes_numbers_and_booleans_for_strings_and_leaves_a_bare_dollar() {
    let notes = notes().args(["--root", ROOT, "--port", "8080"]);
    let notes = notes.env("READ_ONLY", "true").env("PRICE", "$PORT");
    assert_lists(&sample("claude_desktop_config.json"), [("notes", notes)]);
}

#[test]
fn claude_code_has_types_defaults_and_milliseconds() {
    let oauth = desk().redirect_uri("http://localhost/callback").redirect_port(8123);
    let feed = Server::sse("https://feed.example/sse");
    assert_lists(
        &sample(".mcp.json"),
        [
            ("notes", notes().args(["--level", "info"]).timeout(seconds(5.0))),
            ("tracker", tracker().oauth(oauth.scope("read write"))),
            ("feed", feed.header("Authorization", format!("Bearer {TOKEN}"))),
        ],
    );
}

#[test]
fn claude_code_adds_the_servers_of_the_workspace_and_of_no_other_project() {
    let text = serde_json::json!({
        "mcpServers": { "notes": { "command": "old" }, "tracker": { "url": TRACKER } },
        "projects": {
            "/elsewhere": { "mcpServers": { "other": { "command": "other" } } },
            samples().to_str().unwrap(): {
                "mcpServers": { "notes": { "command": "notes-server" } },
                "disabledMcpServers": ["tracker"],
            },
        },
    });
    let mut config = loader().workspace(samples()).parse(&text.to_string()).unwrap();
    assert_eq!(
        messages(&config),
        ["the servers of other `projects` are read only in their folders"]
    );
    config.warnings.clear();
    assert_lists(&config, [("notes", notes()), ("tracker", tracker().enabled(false))]);
}

#[test]
fn cursor_has_places_and_an_auth_block() {
    let notes = Server::stdio(samples().join("notes-server"));
    assert_lists(
        &sample(".cursor/mcp.json"),
        [
            ("notes", notes.env("KEY", TOKEN).env("PROJECT", "samples")),
            ("tracker", tracker().oauth(desk().client_secret(TOKEN).scope("read write"))),
        ],
    );
}

#[test]
fn windsurf_has_a_server_url_and_disabled_tools() {
    let tracker = tracker().header("X-Key", TOKEN).exclude_tools(["delete_issue"]);
    assert_lists(&sample("mcp_config.json"), [("tracker", tracker)]);
}

#[test]
fn cline_counts_seconds_and_switches_servers_off() {
    let notes = notes().enabled(false).timeout(seconds(3600.0));
    assert_lists(&sample("cline_mcp_settings.json"), [("notes", notes), ("tracker", tracker())]);
}

#[test]
fn gemini_has_bare_variables_filters_and_lists_of_servers() {
    let notes = notes().arg("8080").env("ADDRESS", "localhost:8080").timeout(seconds(2.5));
    let oauth =
        desk().client_secret(TOKEN).scope("read").redirect_uri("http://localhost:7777/back");
    assert_lists(
        &sample(".gemini/settings.json"),
        [
            ("notes", notes.include_tools(["search", "read"]).exclude_tools(["read"])),
            ("tracker", tracker().header("X-Key", TOKEN).oauth(oauth)),
            ("feed", Server::http("https://feed.example/sse").enabled(false)),
            ("unlisted", Server::stdio("other-server").enabled(false)),
        ],
    );
}

#[test]
fn vs_code_has_inputs_a_workspace_and_an_env_file_that_env_overrides() {
    let notes = notes().arg(samples()).arg("eu").cwd(samples().join("zed"));
    assert_lists(
        &sample(".vscode/mcp.json"),
        [
            ("notes", notes.env("LEVEL", "debug").env("DATABASE", "file:notes.db")),
            ("tracker", tracker().header("Authorization", "Bearer key-from-an-input")),
        ],
    );
}

#[test]
fn vs_code_settings_nest_their_servers_and_still_count_seconds() {
    let server = r#"{"notes": {"command": "notes-server", "timeout": 2000}}"#;
    for text in [r#"{"mcp": {"servers": _}}"#, r#"{"mcp.servers": _}"#] {
        let config = loader().parse(&text.replace('_', server)).unwrap();
        assert_lists(&config, [("notes", notes().timeout(seconds(2000.0)))]);
    }
}

#[test]
fn zed_has_both_forms_of_command() {
    assert_lists(
        &sample("zed/settings.json"),
        [
            ("notes", notes().arg("--fast").timeout(seconds(90.0))),
            ("older", Server::stdio("older-server").arg("--slow").env("MODE", "old")),
            ("tracker", tracker().enabled(false)),
        ],
    );
}

#[test]
fn opencode_has_a_list_for_a_command_and_references_in_bare_braces() {
    assert_lists(
        &sample("opencode.jsonc"),
        [
            ("notes", notes().args(["--port", "8080"]).env("MODE", "fast").timeout(seconds(5.0))),
            ("tracker", tracker().header("X-Key", "key-from-a-file").no_oauth()),
        ],
    );
}

#[test]
fn newer_opencode_nests_its_servers_and_splits_the_timeout() {
    let notes = notes().connect_timeout(seconds(4.0)).timeout(seconds(9.0)).enabled(false);
    assert_lists(&sample("opencode.json"), [("notes", notes)]);
}

#[test]
fn codex_keeps_the_order_of_its_file() {
    let tracker = (tracker().bearer_token_env_var("TOKEN"))
        .headers([("X-Region", "eu"), ("X-Key", TOKEN)])
        .connect_timeout(seconds(1.5))
        .oauth(OAuth::new().scope("read write").resource("https://tracker.example/"));
    let notes = (notes().args(["--root", ROOT, "8080"]))
        .env("MODE", "fast")
        .env_vars(["EDITOR", "PAGER"])
        .connect_timeout(seconds(2.5))
        .timeout(seconds(20_000.0))
        .include_tools(["search", "read"])
        .exclude_tools(["read"]);
    assert_lists(&sample("config.toml"), [("tracker", tracker), ("notes", notes)]);
}

#[test]
fn hermes_merges_anchors_and_keeps_the_spelling_of_arguments() {
    let notes = (notes().args(["--root", ROOT, "1.10", "007", "no"]))
        .env("PORT", "8080")
        .timeout(seconds(1200.0))
        .connect_timeout(seconds(5.0))
        .policy(Policy::new().idle_timeout(seconds(600.0)))
        .include_tools(["search_*"]);
    let tracker = tracker().oauth(OAuth::new()).enabled(false).identity_header("X-User", "ada");
    assert_lists(&sample("hermes/config.yaml"), [("notes", notes), ("tracker", tracker)]);
}

#[test]
fn goose_skips_its_own_extensions_and_takes_no_tools_for_all() {
    let tracker = Server::http("https://tracker.example/blue/mcp")
        .header("Authorization", format!("Bearer {TOKEN}"))
        .include_tools(["search"]);
    let notes =
        notes().arg("--fast").env("MODE", "fast").env("TOKEN", TOKEN).timeout(seconds(300.0));
    assert_lists(&sample("goose/config.yaml"), [("notes", notes), ("tracker", tracker)]);
    let enabled = loader().parse("extensions: {todo: {type: platform, enabled: true}}").unwrap();
    assert_eq!(messages(&enabled), ["skipped: only Goose can start this extension"]);
}

#[test]
fn crush_has_seconds_to_connect_in_and_a_shells_references() {
    let notes = notes().args(["--port=8080", "$5"]).env("KEY", TOKEN).env("VERBOSE", "");
    let client = desk().client_secret(TOKEN).redirect_uri("http://localhost/callback");
    let tracker = tracker().header("Authorization", format!("Bearer {TOKEN}"));
    assert_lists(
        &sample("crush.json"),
        [
            ("notes", notes.connect_timeout(seconds(120.0))),
            ("tracker", tracker.oauth(client.redirect_port(40704))),
        ],
    );
}

#[test]
fn kiro_runs_the_servers_of_its_powers_too() {
    assert_lists(
        &sample(".kiro/settings/mcp.json"),
        [
            ("notes", notes().env("KEY", TOKEN).timeout(seconds(120.0))),
            ("power-tracker", tracker().oauth(OAuth::new().scope("read write"))),
        ],
    );
}

#[test]
fn copilot_has_milliseconds_and_bare_variables_in_env_and_headers() {
    let notes = notes().arg("$PORT").env("KEY", format!("key:{TOKEN}")).include_tools(["*"]);
    let tracker = tracker().header("X-Port", "8080").include_tools(["search"]);
    assert_lists(
        &sample(".copilot/mcp-config.json"),
        [("notes", notes.timeout(seconds(5.0))), ("tracker", tracker.oauth(desk()))],
    );
    let bare = serde_json::json!({ "s": { "command": "run", "timeout": 5000 } });
    let expected = Server::stdio("run").timeout(seconds(5.0));
    assert_lists(&file("/project/.github/mcp.json", bare), [("s", expected)]);
}
