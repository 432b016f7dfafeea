//! Liveness, timeouts, delivery, admission and tasks keep their promises in any history.
//!
//! Input: a byte that picks the decision, two of settings, then its script.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| mcp_tether::testkit::fuzzing::decide(input));
