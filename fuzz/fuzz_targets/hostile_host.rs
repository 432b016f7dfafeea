//! No series of public calls on an `Endpoint` launches its server faster than the policy allows.
//!
//! Input: a byte for the server's defect, then two bytes for each step of the host.
#![no_main]

use mcp_tether_fuzz::hostile::{DEFECTS, check};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some((defect, script)) = input.split_first() {
        check(DEFECTS[usize::from(*defect) % DEFECTS.len()], script);
    }
});
