//! Any history keeps the lifecycle's contract.
//!
//! Input: seven bytes of policy, then a letter for each event.
#![no_main]

use std::time::Duration;

use mcp_tether::FailureKind;
use mcp_tether_fuzz::{
    TEN_YEARS,
    contract::{self, Limits},
    draw, duration, kinds,
    machine::{Event, Fault},
};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&[first, max, retries, reconnects, probe, cooldown, lazy], script)) =
        input.split_first_chunk()
    else {
        return;
    };
    let wait = |byte| duration(byte).clamp(Duration::from_millis(1), TEN_YEARS);
    let budget = |byte| if byte == u8::MAX { u32::MAX } else { u32::from(byte % 16) };
    let limits = Limits {
        initial_backoff: wait(first),
        max_backoff: wait(max),
        max_initial_retries: budget(retries),
        max_reconnects: budget(reconnects),
        parked_probe_interval: wait(probe),
        wake_cooldown: duration(cooldown).min(TEN_YEARS),
    };
    let mut script = script.iter().copied();
    let events: Vec<_> = std::iter::from_fn(|| event(&mut script)).collect();
    if let Err(promise) = contract::check(limits, lazy % 2 == 1, &events) {
        panic!("{promise}");
    }
});

fn event(script: &mut impl Iterator<Item = u8>) -> Option<Event> {
    Some(match script.next()? {
        b's' => Event::Succeed,
        b'f' => Event::Fail(Fault::of(FailureKind::Exited)),
        b'u' => Event::Fail(Fault::of(FailureKind::LoginNeeded)),
        b'F' => {
            let kinds = kinds::all();
            let kind = kinds[usize::from(script.next()?) % kinds.len()];
            let retry_after = Some(duration(script.next()?));
            Event::Fail(Fault { kind, retry_after, draw: draw(script.next()?) })
        }
        b'e' => Event::Early,
        b'a' => Event::Answer,
        b'r' => Event::Reconnect,
        b'i' => Event::Recycle,
        b'c' => Event::Call,
        b'w' => Event::Wait(duration(script.next()?).min(TEN_YEARS)),
        b'x' => Event::Shutdown,
        _ => Event::Timer,
    })
}
