//! What the fuzz targets share: ways to read their input, and the judges that the tests have too.

#[path = "../../tests/states/contract.rs"]
pub mod contract;
#[path = "../../tests/gateway/conversation.rs"]
pub mod conversation;
#[path = "../../tests/tether/hostile.rs"]
pub mod hostile;
#[path = "../../tests/states/kinds.rs"]
pub mod kinds;
#[path = "../../tests/states/machine.rs"]
pub mod machine;
#[path = "../../tests/states/manual.rs"]
pub mod manual;

use std::time::Duration;

/// The cap on every duration of a policy.
pub const TEN_YEARS: Duration = Duration::from_secs(315_360_000);

/// Spreads a byte from zero to `Duration::MAX`, four steps to each doubling.
pub fn duration(byte: u8) -> Duration {
    match byte {
        0 => Duration::ZERO,
        u8::MAX => Duration::MAX,
        _ => Duration::from_nanos(1 << (byte / 4)) * u32::from(4 + byte % 4),
    }
}

/// Spreads a byte from the least jitter to the most.
pub fn draw(byte: u8) -> machine::Draw {
    machine::Draw(u64::from_le_bytes([byte; 8]))
}

/// Cuts `stream` into chunks of 1 to 16 bytes, by each of `sizes` in turn.
pub fn chunks(mut stream: &[u8], sizes: [u8; 3]) -> Vec<&[u8]> {
    let mut sizes = sizes.into_iter().map(|size| usize::from(size % 16) + 1).cycle();
    let mut chunks = Vec::new();
    while let Some(size) = sizes.next().filter(|_| !stream.is_empty()) {
        chunks.extend(stream.split_off(..size.min(stream.len())));
    }
    chunks
}

/// Text that is shown to a person must not be able to act on a terminal or forge a line of a log.
#[track_caller]
pub fn assert_printable(text: &str) {
    assert!(!text.contains(char::is_control), "{text:?}");
}
