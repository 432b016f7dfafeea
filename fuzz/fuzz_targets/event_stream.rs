//! Wherever the bytes are split, the events are those that the HTML standard's algorithm gives.
//!
//! Input: the limit, three chunk sizes, then the stream.
#![no_main]

use mcp_tether::testkit::fuzzing;
use mcp_tether_fuzz::chunks;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&[limit, a, b, c], stream)) = input.split_first_chunk() else { return };
    let (limit, split) = (usize::from(limit).max(1), chunks(stream, [a, b, c]));
    let expected = by_the_standard(stream);
    assert_eq!(fuzzing::events(&split, usize::MAX), (expected.clone(), false));

    let (events, refused) = fuzzing::events(&split, limit);
    assert!(if refused { expected.starts_with(&events) } else { events == expected });
    assert!(events.iter().all(|(_, data)| data.chars().count() <= limit));
    assert_eq!(fuzzing::events(&[stream], limit), (events, refused));
});

/// The events that MCP uses: of its two types, and not blank.
fn by_the_standard(stream: &[u8]) -> Vec<(&'static str, String)> {
    let text = String::from_utf8_lossy(stream).replace("\r\n", "\n").replace('\r', "\n");
    let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
    let (mut events, mut name, mut data) = (Vec::new(), "", Vec::new());
    for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            "event" => name = value,
            "data" => data.push(value),
            _ if line.is_empty() => {
                let joined = std::mem::take(&mut data).join("\n");
                match std::mem::take(&mut name) {
                    _ if joined.trim_ascii().is_empty() => {}
                    "" | "message" => events.push(("message", joined)),
                    "endpoint" => events.push(("endpoint", joined)),
                    _ => {}
                }
            }
            _ => {}
        }
    }
    events
}
