//! A file reads the same however it was saved, and what is wrong with it is said safely.
//!
//! Input: the file, which is read as each format. Nothing is launched, and no other file is read.
#![no_main]

use std::collections::HashSet;

use mcp_tether::{
    Host, Target,
    config::{Config, ConfigError, ConfigErrorKind, Dialect, Format, Loader},
    testkit::fuzzing::{have_equal_settings, read_config},
};
use mcp_tether_fuzz::assert_printable;

/// The value of the only variable that is set.
const SECRET: &str = "5ecret-0f-the-h0st";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let host = Host::default().variables(|name| (name == "TOKEN").then(|| SECRET.to_owned()));
    for format in [Format::Json, Format::Toml, Format::Yaml] {
        let loader = Loader::new().host(host.clone()).workspace("/workspace").format(format);
        // A host's rules that only a file's name would choose are reached too.
        let dialect = Dialect::ALL.get(input.len() % (2 * Dialect::ALL.len()));
        let loader = dialect.copied().into_iter().fold(loader, Loader::dialect);
        let read = read_config(&loader, input);
        assert_reported_safely(&read, input);
        let Ok(text) = str::from_utf8(input) else { continue };
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let windows =
            format!("\u{feff}{}", text.replace("\r\n", "\n").replace(['\n', '\r'], "\r\n"));
        let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_same(&read, &read_config(&loader, &utf16));
    }
});

fn assert_reported_safely(read: &Result<Config, ConfigError>, input: &[u8]) {
    for report in reports(read) {
        assert_printable(&report);
        let is_in_the_file = String::from_utf8_lossy(input).contains(SECRET);
        assert!(!report.contains(SECRET) || is_in_the_file, "{report}");
    }
    match read {
        Ok(config) => {
            let mut names = HashSet::new();
            for entry in config.entries() {
                assert!(names.insert(entry.name()));
                assert!(entry.raw().is_some());
                if let Ok(target) = entry.server().map(|server| server.target()) {
                    assert_shown_safely(&target, input);
                }
                assert!(entry.server().err().is_none_or(|e| e.server() == Some(entry.name())));
            }
        }
        Err(error) if error.kind() == ConfigErrorKind::Syntax => {
            let breaks = input.iter().filter(|byte| b"\r\n".contains(byte)).count();
            assert!(error.line().is_some_and(|line| (1..=breaks + 1).contains(&line)), "{error}");
            assert!(error.column().is_some_and(|column| column >= 1), "{error}");
        }
        Err(_) => {}
    }
}

/// The program and the URL's origin are always shown, wherever they came from.
fn assert_shown_safely(target: &Target, input: &[u8]) {
    let shown = target.to_string();
    assert_printable(&shown);
    let program = target.command().map(|command| command[0].to_string_lossy());
    let origin = target.url().and_then(|url| url.split('/').nth(2));
    let public = [Some(&*String::from_utf8_lossy(input)), program.as_deref(), origin]
        .into_iter()
        .flatten()
        .any(|text| text.contains(SECRET));
    assert!(!shown.contains(SECRET) || public, "{shown}");
}

fn assert_same(one: &Result<Config, ConfigError>, other: &Result<Config, ConfigError>) {
    assert_eq!(reports(one), reports(other));
    let (Ok(one), Ok(other)) = (one, other) else { return };
    assert_eq!(one.entries().len(), other.entries().len());
    for (one, other) in one.entries().iter().zip(other.entries()) {
        assert_eq!((one.name(), one.raw()), (other.name(), other.raw()));
        if let (Ok(one), Ok(other)) = (one.server(), other.server()) {
            assert!(have_equal_settings(one, other));
        }
    }
}

fn reports(read: &Result<Config, ConfigError>) -> Vec<String> {
    let config = match read {
        Ok(config) => config,
        Err(error) => return vec![error.to_string()],
    };
    let errors = config.entries().iter().filter_map(|entry| entry.server().err());
    errors
        .map(ToString::to_string)
        .chain(config.warnings().iter().map(ToString::to_string))
        .collect()
}
