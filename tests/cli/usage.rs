//! Wrong usage, unreadable configs, help and completions.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn wrong_usage_and_unreadable_configs_are_status_2_and_say_why() {
    let home = TestHome::with_child();
    home.write("broken.json", "{\n  \"mcpServers\": {\n");
    home.write(
        "two.json",
        &json!({ "mcpServers": { "a": child(&[]), "b": child(&[]) } }).to_string(),
    );
    let mistakes = [
        ("", "Usage"),
        ("check", "no target"),
        ("check mcp.json", "--config mcp.json"),
        ("check example.com/mcp", "not an http or https URL"),
        ("check --config mcp.json -- SERVER", "two targets"),
        ("check --config mcp.json nobody", "it has `s`"),
        ("check --config mcp.json --dialect emacs", "claude-code"),
        ("login", "URL|SERVER"),
        ("logout --config two.json", "name one of `a`, `b`"),
        ("tools --config missing.json", "missing.json"),
        ("pipe --config broken.json", "broken.json:"),
        ("watch --config broken.json", "broken.json:"),
        ("call --config mcp.json echo {message}", "not valid JSON"),
        ("call --config mcp.json echo message=two words", "too many words"),
        ("check --config mcp.json --env A=1", "cannot be used with"),
        ("check --header A:1 -- SERVER", "--header is for a URL"),
        ("check --end-detached http://127.0.0.1:9", "--end-detached is for a command"),
        ("check --env NOT_SET_ANYWHERE -- SERVER", "not set"),
        ("check http://127.0.0.1:9 --header sesame", "'Name: value'"),
        ("prompts --config mcp.json --prompt greet --arg x", "key=value"),
        ("call --config mcp.json echo [1]", "not a JSON object"),
        ("call --config mcp.json {}", "no tool"),
        ("call --config mcp.json s echo {\"a\": 1}", "too many words"),
        ("call --config mcp.json echo --timeout 0", "above zero"),
    ];
    for (line, cause) in mistakes {
        let outcome = home.run(line).await;
        assert_eq!((outcome.status, &*outcome.stdout), (2, ""), "{line}");
        assert!(outcome.stderr.contains(cause), "{line}: {outcome:?}");
    }
    assert!(home.journal("initialize").is_empty());
}

#[tokio::test]
async fn a_configs_warnings_go_to_stderr() {
    let home = TestHome::with(json!({ "s": { "command": SERVER, "conect_timeout": 5 } }));
    let outcome = home.run("check --config mcp.json --json").await;
    assert_eq!(outcome.json()["ok"], true);
    assert!(outcome.stderr.contains("`connect_timeout`"), "{outcome:?}");
}

#[tokio::test]
async fn every_help_page_shows_an_example() {
    let home = TestHome::with(json!({}));
    for subcommand in
        " check tools resources prompts call watch login logout serve wrap unwrap status logs restart pipe completions"
            .split(' ')
    {
        let outcome = home.run(&format!("{subcommand} --help")).await;
        assert!(outcome.status == 0 && outcome.stdout.contains("Example"), "{outcome:?}");
    }
}

#[tokio::test]
async fn completions_know_the_subcommands_and_the_options() {
    let home = TestHome::with(json!({}));
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let script = home.run(&format!("completions {shell}")).await.stdout;
        assert!(script.contains("watch") && script.contains("dialect"), "{shell}");
    }
}

#[tokio::test]
async fn logging_out_without_a_login_is_no_failure_and_a_local_server_has_no_login() {
    let (home, http) = TestHome::with_mock(&mcp_tether::testkit::Mock::new()).await;
    let by_name = home.run("logout --config mcp.json s --json").await;
    assert_eq!(
        by_name.json(),
        json!({ "server": "s", "logged_in": false, "was_logged_in": false })
    );
    let by_url = home.run(&format!("logout {}", http.url())).await;
    assert!(by_url.status == 0 && by_url.stdout.contains("no login"), "{by_url:?}");
    let local = TestHome::with_child().run("login --config mcp.json").await;
    assert!(local.status == 1 && local.stderr.starts_with("error: "), "{local:?}");
}

#[tokio::test]
async fn with_no_target_the_hosts_files_are_named_and_nothing_starts() {
    let home = TestHome::with(json!({}));
    home.write(
        ".mcp.json",
        &json!({ "mcpServers": { "s": child(&["--journal", "journal"]) } }).to_string(),
    );
    let outcome = home.run("check").await;
    assert!(
        outcome.status == 2 && outcome.stderr.contains(".mcp.json  (claude-code)"),
        "{outcome:?}"
    );
    assert!(home.journal("initialize").is_empty());
}

#[tokio::test]
async fn a_target_without_a_file_takes_headers_or_variables_and_the_trace_hides_them() {
    let mock = mcp_tether::testkit::Mock::new();
    let (home, http) = TestHome::with_mock(&mock).await;
    let remote = home.run(&format!("check {} -H X-Key:open-sesame", http.url())).await;
    assert_eq!(
        (remote.status, mock.received("initialize")[0].header("x-key")),
        (0, Some("open-sesame"))
    );

    for variable in ["TOKEN=open-sesame", "TOKEN"] {
        let mut call = home.command(&[
            "call",
            "env",
            "name=TOKEN",
            "--trace",
            "--env",
            variable,
            "--",
            SERVER,
        ]);
        let local = finish(call.env("TOKEN", "open-sesame")).await;
        assert_eq!(local.stdout, "open-sesame\n");
        let has = |arrow, text| {
            local.stderr.lines().any(|line| line.contains(arrow) && line.contains(text))
        };
        assert!(
            has(" <- ", "tools/call") && has(" -> ", "[redacted]") && !has("", "sesame"),
            "{local:?}"
        );
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn end_detached_ends_a_program_that_the_command_has_detached() {
    let home = TestHome::with_child();
    let script = r#"setsid sleep 100 >/dev/null 2>&1 & BROWSER=$! exec "$0""#;
    let call = ["call", "env", "name=BROWSER", "--end-detached", "--", "sh", "-c", script, SERVER];
    let browser: u32 = finish(&mut home.command(&call)).await.stdout.trim().parse().unwrap();
    let stat = std::fs::read_to_string(format!("/proc/{browser}/stat")).unwrap_or_default();
    assert!(stat.is_empty() || stat.contains(") Z "), "{stat}");
}
