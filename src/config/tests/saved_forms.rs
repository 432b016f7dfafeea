//! Every sample, as editors and shells save it.

use super::*;

const SAMPLES: &[&str] = &[
    "claude_desktop_config.json",
    ".mcp.json",
    ".cursor/mcp.json",
    "mcp_config.json",
    "cline_mcp_settings.json",
    ".gemini/settings.json",
    ".vscode/mcp.json",
    "zed/settings.json",
    "opencode.json",
    "opencode.jsonc",
    "config.toml",
    "hermes/config.yaml",
    "goose/config.yaml",
    "crush.json",
    ".kiro/settings/mcp.json",
    ".copilot/mcp-config.json",
];

#[track_caller]
fn assert_all_read_the_same(save: impl Fn(&str, Format) -> Vec<u8>) {
    for name in SAMPLES {
        let path = samples().join(name);
        let text = std::fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
        let bytes = save(&text, Format::of_path(&path).unwrap());
        let saved = loader().read(&bytes[..], Some(path.as_path().into()));
        let saved = saved.unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(saved.warnings(), []);
        assert_eq!(all_settings(&saved), all_settings(&loader().load(&path).unwrap()), "{name}");
    }
}

#[test]
fn a_byte_order_mark_changes_nothing() {
    assert_all_read_the_same(|text, _| format!("\u{FEFF}{text}").into());
}

#[test]
fn utf_16_with_its_mark_changes_nothing_in_either_order() {
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_all_read_the_same(|text, _| {
            let saved = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
            saved.encode_utf16().flat_map(bytes).collect()
        });
    }
}

#[test]
fn line_endings_change_nothing() {
    for ending in ["\r\n", "\r", "\r\r\n"] {
        assert_all_read_the_same(|text, _| text.replace('\n', ending).into());
    }
    assert_all_read_the_same(|text, _| text.trim_end().into());
}

#[test]
fn comments_in_any_script_change_nothing() {
    assert_all_read_the_same(|text, format| {
        let sign = if format == Format::Json { "/* ü */ //" } else { "#" };
        let comment = format!(" {sign} \"ملاحظة\": 注 ${{NONE}} 🦀\n");
        format!("{comment}{}", text.replace('\n', &comment)).into()
    });
}

#[test]
fn odd_spacing_changes_nothing() {
    assert_all_read_the_same(|text, _| format!("\n \n{}", text.replace('\n', "  \n\n")).into());
    assert_all_read_the_same(|text, format| match format {
        Format::Json => text.replace("  ", "\t").replace("\": ", "\"\u{A0}:\n").into(),
        Format::Toml => text.replace(" = ", "\t=").replace("\n[", "\n  [ ").into(),
        Format::Yaml => format!("---\n{}...\n", text.replace(": ", ":    ")).into(),
    });
}

#[test]
fn indentation_pasted_from_a_web_page_changes_nothing() {
    assert_all_read_the_same(|text, _| {
        let pasted = text.lines().map(|line| {
            let indent = line.len() - line.trim_start().len();
            format!("{}{}\n", "\u{A0}".repeat(indent), line.trim_start())
        });
        pasted.collect::<String>().into()
    });
}

#[test]
fn a_markdown_fence_changes_nothing() {
    assert_all_read_the_same(|text, _| format!("\n```text\n{text}```\n").into());
}

#[test]
fn a_no_break_space_in_a_header_is_a_space() {
    assert_reads(
        "{\"url\": \"http://a\", \"headers\": {\"Authorization\": \"Bearer\u{A0}x\"}}",
        Server::http("http://a").header("Authorization", "Bearer x"),
    );
}

#[test]
fn the_format_is_recognised_without_an_extension() {
    for name in SAMPLES {
        let path = samples().join(name);
        let text = std::fs::read_to_string(&path).unwrap();
        assert_eq!(Some(Format::of_text(&text)), Format::of_path(&path), "{name}");
    }
}

#[test]
fn names_in_other_scripts_are_kept() {
    for text in [
        r#"{"mcpServers": {"笔记 🦀": {"command": "خادم"}}}"#,
        "[mcp_servers.\"笔记 🦀\"]\ncommand = 'خادم'",
        "mcp_servers:\n  笔记 🦀:\n    command: خادم",
    ] {
        assert_lists(&loader().parse(text).unwrap(), [("笔记 🦀", Server::stdio("خادم"))]);
    }
}
