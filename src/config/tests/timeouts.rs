use super::*;
use crate::config::Dialect;

/// The timeout in seconds, and whether a warning came with it.
fn read(loader: &Loader, path: &str, keys: &str) -> (f64, bool) {
    let text = format!(r#"{{"mcpServers": {{"s": {{"command": "run", {keys}}}}}}}"#);
    let config = loader.read(text.as_bytes(), Some(Path::new(path).into())).unwrap();
    (all_settings(&config)[0].timeout.as_secs_f64(), !config.warnings().is_empty())
}

#[test]
fn without_a_sign_of_the_host_the_size_of_the_number_decides() {
    for (written, expected) in [
        ("999", (999.0, false)),
        ("1000", (1000.0, true)),
        ("9999", (9999.0, true)),
        ("10000", (10.0, true)),
        (r#""30000""#, (30.0, true)),
        (r#""30000s""#, (30_000.0, false)),
    ] {
        assert_eq!(read(&loader(), "mcp.json", &format!(r#""timeout": {written}"#)), expected);
    }
}

#[test]
fn the_name_of_the_file_shows_the_unit() {
    for path in [".mcp.json", ".claude.json", ".gemini/settings.json", "gemini-extension.json"] {
        assert_eq!(read(&loader(), path, r#""timeout": 2000"#), (2.0, false), "{path}");
    }
    for path in ["claude_desktop_config.json", ".cursor/mcp.json", "cline_mcp_settings.json"] {
        assert_eq!(read(&loader(), path, r#""timeout": 20000"#), (20_000.0, false), "{path}");
    }
}

#[test]
fn a_key_of_one_entry_shows_the_unit_for_the_whole_file() {
    for mark in [r#""trust": false"#, r#""excludeTools": []"#, r#""httpUrl": "http://localhost""#] {
        let keys = format!(r#""timeout": 2000}}, "other": {{"url": "http://localhost", {mark}"#);
        assert_eq!(read(&loader(), "mcp.json", &keys), (2.0, false), "{mark}");
    }
}

#[test]
fn the_caller_has_the_last_word() {
    for &dialect in Dialect::ALL {
        let expected = match dialect.as_str() {
            "claude-code" | "gemini" | "opencode" | "kiro" | "copilot" => 20.0,
            // Its `timeout` is for connecting, so a call keeps the default.
            "crush" => 300.0,
            _ => 20_000.0,
        };
        let loader = loader().dialect(dialect.as_str().parse().unwrap());
        assert_eq!(read(&loader, ".mcp.json", r#""timeout": 20000"#), (expected, false));
    }
}

#[test]
fn a_unit_holds_in_any_file_and_less_than_a_second_gets_a_warning() {
    assert_eq!(read(&loader(), ".mcp.json", r#""timeout": "30s""#), (30.0, false));
    assert_eq!(read(&loader(), ".gemini/settings.json", r#""timeout": 250"#), (0.25, true));
}

#[test]
fn claude_code_ignores_a_bare_timeout_under_a_second() {
    for (written, expected) in [
        ("0", (300.0, true)),
        ("999", (300.0, true)),
        ("1000", (1.0, false)),
        (r#""250ms""#, (0.25, false)),
    ] {
        assert_eq!(read(&loader(), ".mcp.json", &format!(r#""timeout": {written}"#)), expected);
    }
}

#[test]
fn an_enormous_timeout_means_never() {
    let (timeout, _) = read(&loader(), ".cursor/mcp.json", r#""timeout": 1e300"#);
    assert_eq!(timeout, crate::policy::LONGEST.as_secs_f64());
}
