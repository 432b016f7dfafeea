//! `watch`, off a terminal.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_changed_file_is_applied_and_a_broken_one_changes_nothing() {
    let home = TestHome::with_child();
    let mut watch = home.start(&["watch", "--config", "mcp.json", "--json"]);
    watch.until("state", "connected").await;

    home.write("mcp.json", "{ \"mcpServers\": ");
    let error = watch.until("event", "error").await;
    assert!(error["message"].as_str().unwrap().contains("not reloaded: mcp.json:1:"), "{error}");

    home.configure(json!({ "s": child(&["--journal", "journal"]), "new": child(&[]) }));
    let reload = json!({ "event": "reload", "added": ["new"], "updated": [], "replaced": [], "removed": [] });
    assert_eq!(watch.until("event", "reload").await, reload);
    assert_eq!(watch.until("state", "connected").await["server"], "new");
    assert_eq!(home.journal("initialize").len(), 1);

    #[cfg(unix)]
    {
        watch.signal(rustix::process::Signal::TERM);
        assert!(watch.end().await.success());
    }
}

#[tokio::test]
async fn off_a_terminal_each_change_is_a_plain_line() {
    let home = TestHome::with(json!({ "s": { "command": "no-such-server" } }));
    let mut watch = home.start(&["watch", "--config", "mcp.json"]);
    assert!(watch.line().await.unwrap().ends_with("Z s: connecting"));
    let line = watch.line().await.unwrap();
    for said in ["s: parked: ", "no-such-server", "(next try in "] {
        assert!(line.contains(said) && !line.contains('\u{1b}'), "{line}");
    }
}
