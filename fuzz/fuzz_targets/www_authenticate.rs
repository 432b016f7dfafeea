//! What is parsed can be written and parsed again, and quoted text never becomes a parameter.
//!
//! Input: the header's value.
#![no_main]

use mcp_tether::testkit::fuzzing::challenges;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let header = String::from_utf8_lossy(input);
    let parsed = challenges(&header);
    let mut written = Vec::new();
    for (scheme, params) in &parsed {
        assert_name(scheme);
        params.iter().for_each(|(name, _)| assert_name(name));
        let params = params.iter().map(|(name, value)| format!(" {name}={}", quoted(value)));
        written.push(format!("{scheme}{}", params.collect::<Vec<_>>().join(",")));
    }
    assert_eq!(challenges(&written.join(", ")), parsed);

    let challenge = |scheme: &str, name: &str, value: &str| {
        (scheme.to_owned(), vec![(name.to_owned(), value.to_owned())])
    };
    assert_eq!(
        challenges(&format!("Basic realm={}, Bearer scope=\"read\"", quoted(&header))),
        [challenge("basic", "realm", &header), challenge("bearer", "scope", "read")],
    );
});

fn assert_name(name: &str) {
    let is_allowed =
        |c: char| c.is_ascii_graphic() && !c.is_ascii_uppercase() && !"\",=".contains(c);
    assert!(!name.is_empty() && name.chars().all(is_allowed), "{name:?}");
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
}
