//! Neither a host nor its server can tell that a gateway is between them.
//!
//! Input: a byte for the revision, then three bytes for each message.
#![no_main]

use mcp_tether_fuzz::conversation::{REVISIONS, check};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some((revision, script)) = input.split_first() {
        check(REVISIONS[usize::from(*revision) % REVISIONS.len()], script);
    }
});
