//! What becomes of each kind of entry.

use mcp_tether::config::wrap::{Direction, Outcome};
use serde_json::{Value, json};

use super::{File, PROGRAM, editor, save};

fn with_entry(name: &str, entry: Value) -> File {
    File::new(name, json!({ "mcpServers": { "s": entry } }).to_string())
}

fn entry_of(file: &File) -> Value {
    serde_json::from_str::<Value>(&file.text()).unwrap()["mcpServers"]["s"].take()
}

#[track_caller]
fn assert_left(file: &File, direction: Direction, cause: &str) {
    let before = file.text();
    for outcome in file.edit(&editor(direction)) {
        let is_left = matches!(&outcome, Outcome::Left(reason) if reason.contains(cause));
        assert!(is_left, "{before}: {outcome:?}");
    }
    assert_eq!(file.text(), before);
}

#[test]
fn new_words_follow_the_layout_of_the_file() {
    let files = [
        (
            "a.json",
            "{\"servers\": {\"s\": {\r\n\t\"command\": \"x\" // why\r\n}}}",
            "{\"servers\": {\"s\": {\r\n\t\"command\": \"/opt/mcp-tether\",\r\n\t\"args\": \
             [ \"serve\", \"--name\", \"s\", \"--\", \"x\" ] // why\r\n}}}",
        ),
        (
            "a.toml",
            "[mcp_servers.s]\ncommand = 'x'\nargs = ['a'] # why\n",
            "[mcp_servers.s]\ncommand = \"/opt/mcp-tether\"\n\
             args = [\"serve\", \"--name\", \"s\", \"--\", 'x', 'a'] # why\n",
        ),
        (
            "a.yaml",
            "mcpServers:\n- name: s\n  command: x\n  args:\n  - 1.10\n",
            "mcpServers:\n- name: s\n  command: /opt/mcp-tether\n  args:\n  - \"serve\"\n  \
             - \"--name\"\n  - \"s\"\n  - \"--\"\n  - x\n  - 1.10\n",
        ),
    ];
    for (name, before, after) in files {
        let file = File::new(name, before);
        file.edit(&editor(Direction::Wrap));
        assert_eq!(file.text(), after);
    }
}

#[test]
fn an_entry_that_would_not_work_behind_serve_is_left_with_the_reason() {
    let entries = [
        (json!({ "url": "https://example.com/mcp" }), "remote"),
        (json!({ "command": "x", "disabled": true }), "disabled"),
        (json!({ "command": "npx -y server" }), "move the arguments"),
        (json!({ "command": "/opt/server --port 1" }), "move the arguments"),
        (json!({ "command": "x", "sandboxEnabled": true }), "sandbox"),
        (json!({ "command": "x", "args": "-y server" }), "no list of strings"),
        (json!({ "command": "x", "args": [{}] }), "no list of strings"),
        (json!({ "comand": "x" }), "no `command`"),
        (json!({ "command": "mcp-tether", "args": ["serve", "-c", "a.json"] }), "for a config"),
        (json!({ "command": "sh", "args": ["-c", "mcp-tether serve -- x"] }), "a shell"),
    ];
    for (entry, cause) in entries {
        assert_left(&with_entry("mcp.json", entry), Direction::Wrap, cause);
    }
}

#[test]
fn yaml_that_is_shared_or_has_several_lines_is_left_and_holds_up_no_other_entry() {
    let entries = [
        "  a: &a {command: x, args: [y]}\n  b: *a\n",
        "  a: {command: x, args: &args [y]}\n  b: {command: z, args: *args}\n",
        "  a: {command: &x x}\n  b: {command: *x}\n",
        "  a:\n    command: >-\n      x\n",
    ];
    for entries in entries {
        let text = format!("mcp_servers:\n{entries}");
        assert_left(&File::new("a.yaml", &text), Direction::Wrap, "by hand");
        let file = File::new("a.yaml", format!("{text}  plain: {{command: x}}\n"));
        assert_eq!(file.edit(&editor(Direction::Wrap)).last(), Some(&Outcome::Wrapped));
        assert!(file.text().starts_with(&text));
    }
}

#[test]
fn an_entry_that_a_rule_names_by_its_command_is_left() {
    let file = with_entry(".mcp.json", json!({ "command": "x", "args": ["a"] }));
    let name = |list: &str, command: Value| {
        let rules = json!({ list: [{ "serverCommand": command }] });
        save(&file.home, ".claude/settings.json", rules.to_string());
    };
    name("allowedMcpServers", json!(["x", "a"]));
    assert_left(&file, Direction::Wrap, "names it by its command");
    name("deniedMcpServers", json!(["x", "a"]));
    assert_left(&file, Direction::Wrap, "disabled");
    name("deniedMcpServers", json!(["x", "b"]));
    assert_eq!(file.edit(&editor(Direction::Wrap)), [Outcome::Wrapped]);
    let wrapped: Value = serde_json::from_str(&file.text()).unwrap();
    let entry = wrapped["mcpServers"].as_object().unwrap().values().next().unwrap();
    let words = [&entry["command"]].into_iter().chain(entry["args"].as_array().unwrap());
    name("deniedMcpServers", words.cloned().collect());
    assert_left(&file, Direction::Unwrap, "names it by its command");
}

#[test]
fn rules_that_cannot_be_read_stop_wrapping_but_not_unwrapping() {
    let file = with_entry(".mcp.json", json!({ "command": "x" }));
    file.edit(&editor(Direction::Wrap));
    save(&file.home, ".claude/settings.json", "{");
    assert_eq!(file.edit(&editor(Direction::Unwrap)), [Outcome::Unwrapped]);
    assert_left(&file, Direction::Wrap, "cannot tell whether a rule");
}

#[test]
fn an_entry_that_was_wrapped_by_hand_is_unwrapped_unless_it_would_lose_a_variable() {
    let by_hand = |command: &str, options: [&str; 2]| {
        let args = [&["serve"][..], &options, &["--", "x", "--", "a"]].concat();
        with_entry("mcp.json", json!({ "command": command, "args": args }))
    };
    for command in ["mcp-tether", r"%APPDATA%\bin\MCP-Tether.exe"] {
        let file = by_hand(command, ["--timeout", "9"]);
        assert_eq!(file.edit(&editor(Direction::Wrap)), [Outcome::Unchanged]);
        file.edit(&editor(Direction::Unwrap));
        assert_eq!(entry_of(&file), json!({ "command": "x", "args": ["--", "a"] }));
    }
    assert_left(&by_hand("mcp-tether", ["--env", "A=1"]), Direction::Unwrap, "`--env`");
    let other_program = by_hand("mcp-tether-notes", ["--timeout", "9"]);
    assert_eq!(other_program.edit(&editor(Direction::Unwrap)), [Outcome::Unchanged]);
}

#[cfg(unix)]
#[test]
fn wrapping_again_sets_the_flags_and_replaces_a_program_that_is_gone() {
    let args = ["serve", "--idle", "1m", "--timeout", "9", "--", "x", "--lazy"];
    let file = with_entry("mcp.json", json!({ "command": "/gone/mcp-tether", "args": args }));
    let mut editor_with_flags = editor(Direction::Wrap);
    (editor_with_flags.lazy, editor_with_flags.idle) = (true, Some("5m".into()));
    file.edit(&editor_with_flags);
    let args = ["serve", "--idle", "5m", "--timeout", "9", "--lazy", "--", "x", "--lazy"];
    assert_eq!(entry_of(&file), json!({ "command": PROGRAM, "args": args }));
}

#[test]
fn a_name_is_written_so_that_it_is_taken_for_no_flag_and_no_reference() {
    for (name, written) in [("-x", r#""--name=-x""#), ("${X}", r#""--name", "__X}""#)] {
        let servers = json!({ "mcpServers": { name: { "command": "x" } } });
        let file = File::new("mcp.json", servers.to_string());
        file.edit(&editor(Direction::Wrap));
        assert!(file.text().contains(written), "{}", file.text());
    }
}

#[test]
fn the_servers_of_each_project_in_claude_codes_own_file_are_wrapped() {
    let servers = json!({ "mcpServers": { "s": { "command": "x" } } });
    let [a, b, c] =
        ["a", "b", "c"].map(|it| if cfg!(windows) { "C:/" } else { "/" }.to_owned() + it);
    let projects = json!({ a: servers, b: servers, c: {} });
    let original = json!({ "mcpServers": servers["mcpServers"], "projects": projects }).to_string();
    let file = File::new(".claude.json", &original);
    assert_eq!(file.edit(&editor(Direction::Wrap)), vec![Outcome::Wrapped; 3]);
    assert_eq!(file.text().matches(PROGRAM).count(), 3);
    file.edit(&editor(Direction::Unwrap));
    assert_eq!(file.text(), original);
}
