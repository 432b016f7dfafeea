//! A class depends on the kind and the phase, whatever the text, and the text stays harmless.
//!
//! Input: a kind, two bytes of HTTP status, then the message.
#![no_main]

use std::io;

use mcp_tether::{Failure, FailureKind, policy::classify};
use mcp_tether_fuzz::{
    assert_printable, duration,
    kinds::{self, PHASES, promised_class},
};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&[kind, high, low], text)) = input.split_first_chunk() else { return };
    let text = String::from_utf8_lossy(text);
    let kinds = kinds::all();
    let status = FailureKind::Status(u16::from_be_bytes([high, low]));
    for kind in [kinds[usize::from(kind) % kinds.len()], status] {
        let failure = Failure::new(kind, &text)
            .with_source(io::Error::other(&*text))
            .with_retry_after(duration(low));
        for phase in PHASES {
            assert_eq!(classify(&failure, phase), promised_class(kind, phase));
        }
        assert_printable(&failure.to_string());
    }
});
