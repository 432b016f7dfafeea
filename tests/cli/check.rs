//! `check` and `tools`.

use mcp_tether::testkit::Mock;
use serde_json::json;

use crate::support::*;

fn mixed() -> TestHome {
    TestHome::with(json!({
        "a-good": child(&[]),
        "b-crash": child(&["--stderr", "no \u{1b}[2J database", "--exit", "3"]),
        "c-missing": { "command": "no-such-server" },
        "d-invalid": { "args": [] },
        "e-hang": { "command": SERVER, "args": ["--hang"], "connect_timeout": 0.3 },
        "f-off": { "command": "no-such-server", "enabled": false },
    }))
}

#[tokio::test]
async fn check_gives_each_servers_facts_or_its_cause_and_fails_if_any_does() {
    let home = mixed();
    let (plain, json) =
        tokio::join!(home.run("check -c mcp.json"), home.run("check -c mcp.json --json"));
    assert_eq!((plain.status, json.status), (1, 1));
    let row: Vec<_> = plain.stdout.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(row[..4], ["a-good", "connected", "stdio", "2025-11-25"]);
    for said in ["database", "no-such-server", "mcp.json:1:", "disabled", "4 of 5 servers failed"] {
        assert!(plain.stdout.contains(said), "{said}: {plain:?}");
    }
    assert!(!plain.stdout.contains('\u{1b}') && plain.stderr.is_empty(), "{plain:?}");

    assert_eq!(plain.stdout.matches("  failed  ").count(), 4, "{plain:?}");

    let report = json.json();
    let servers = report["servers"].as_array().unwrap();
    let states: Vec<_> = servers.iter().map(|server| server["state"].as_str().unwrap()).collect();
    assert_eq!(states, ["connected", "degraded", "parked", "stopped", "degraded", "stopped"]);
    assert_eq!((&report["ok"], servers[0]["tools"].to_string()), (&json!(false), row[4].into()));
}

#[tokio::test]
async fn a_target_is_a_named_server_a_url_or_a_command() {
    let (home, http) = (mixed(), Mock::new().serve_http(0).await.unwrap());
    for target in ["--config mcp.json a-good", &http.url(), "-- SERVER --stateless"] {
        let outcome = home.run(&format!("check {target}")).await;
        assert!(
            outcome.status == 0 && outcome.stdout.contains("1 server connected"),
            "{outcome:?}"
        );
    }
}

#[tokio::test]
async fn an_endpoint_file_is_used_only_while_its_process_runs() {
    let http = Mock::new().serve_http(0).await.unwrap();
    let home = TestHome::with(json!({ "s": { "endpoint_file": "endpoint.json" } }));
    let mut ended = std::process::Command::new(SERVER).args(["--exit", "0"]).spawn().unwrap();
    ended.wait().unwrap();
    for (pid, said) in [(std::process::id(), "1 server connected"), (ended.id(), "is not running")]
    {
        home.write("endpoint.json", &json!({ "http": http.url(), "pid": pid }).to_string());
        let outcome = home.run("check -c mcp.json").await;
        assert!(outcome.stdout.contains(said), "{outcome:?}");
    }
}

#[tokio::test]
async fn a_tool_that_the_file_denies_outside_its_entry_is_neither_listed_nor_called() {
    let home = TestHome::with_child();
    let entry = json!({ "command": SERVER, "args": ["--journal", "journal"] });
    for (denied, status) in [("mcp__other", 0), ("mcp__s__echo", 1)] {
        let file = json!({ "mcpServers": { "s": entry }, "permissions": { "deny": [denied] } });
        home.write("mcp.json", &file.to_string());
        let listed = home.run("tools -c mcp.json").await;
        assert_eq!((listed.status, listed.stdout.contains("echo")), (0, status == 0), "{listed:?}");
        let called = home.run("call -c mcp.json mcp__s__echo message=hi").await;
        assert_eq!(called.status.min(1), status, "{called:?}");
        assert_eq!(home.journal("tools/call").len(), 1);
    }
}

#[tokio::test]
async fn tools_trusts_the_cache_of_a_lazy_server_and_check_does_not() {
    let home = TestHome::with(
        json!({ "s": { "command": SERVER, "args": ["--journal", "journal"], "lazy": true } }),
    );
    for (subcommand, handshakes) in [("tools", 1), ("tools", 1), ("check", 2)] {
        assert_eq!(home.run(&format!("{subcommand} --config mcp.json")).await.status, 0);
        assert_eq!(home.journal("initialize").len(), handshakes, "{subcommand}");
    }
}

#[tokio::test]
async fn tools_lists_what_works_and_says_what_does_not() {
    let outcome = mixed().run("tools --config mcp.json").await;
    assert!(
        outcome.stdout.lines().any(|line| line.starts_with("mcp__a-good__echo")),
        "{outcome:?}"
    );
    assert_eq!((outcome.status, outcome.stderr.lines().count()), (1, 4), "{outcome:?}");
}

#[tokio::test]
async fn a_servers_control_characters_are_escaped_in_text_and_in_json() {
    let tool =
        json!({ "name": "t", "description": "a\u{1b}[2J\u{9b}\u{202e}語\nmore", "extra": 1 });
    let (home, _http) = TestHome::with_mock(&Mock::new().tools([tool.clone()])).await;
    let plain = home.run("tools --config mcp.json").await;
    assert_eq!(plain.stdout, "mcp__s__t  a\\u{1b}[2J\\u{9b}\\u{202e}語\n");
    let json = home.run("tools --config mcp.json --json").await;
    assert!(!json.stdout.contains(['\u{1b}', '\u{9b}', '\u{202e}']));
    let listed = json!({ "name": "mcp__s__t", "server": "s", "tool": "t", "definition": tool });
    assert_eq!(json.json(), json!({ "tools": [listed] }));
}

#[tokio::test]
async fn no_color_wins_over_a_wish_for_colour() {
    let home = TestHome::with_child();
    let mut command = home.command(&["check", "--config", "mcp.json"]);
    assert!(finish(command.env("CLICOLOR_FORCE", "1")).await.stdout.contains("\u{1b}[32m"));
    assert!(!finish(command.env("NO_COLOR", "1")).await.stdout.contains('\u{1b}'));
}

#[tokio::test]
async fn a_tool_filter_that_matches_no_tool_draws_one_warning() {
    let filtered = |tools| json!({ "command": SERVER, "tools": tools });
    let home = TestHome::with(json!({
        "typos": filtered(json!({ "include": ["echo", "mcp__s__*"], "exclude": ["Sleep"] })),
        "right": filtered(json!({ "include": ["e*"], "exclude": ["sleep"] })),
    }));
    let output = home.run("check --config mcp.json").await;
    assert_eq!((output.status, output.stderr.lines().count()), (0, 1), "{output:?}");
    let warning = "no tool of `typos` matches `mcp__s__*` or `Sleep`";
    assert!(output.stderr.contains(warning), "{output:?}");
}
