//! A [`Countdown`] under a host that pauses, a person who thinks, and a server that reports progress.

use std::time::Duration;

use super::{bit, pick};
use crate::util::countdown::{Countdown, Passed};

const TIMEOUTS_MS: [u64; 4] = [3000, 80, 800, 300_000];
/// Up to 50 ms, a timer is merely late.
const DELAYS_MS: [u64; 4] = [0, 8000, 50, 51];
const SECOND: Duration = Duration::from_secs(1);

/// Each byte of `script` is the time up to one poll. After them the host runs undisturbed.
pub(crate) fn check(timeout: u8, script: &[u8]) {
    let timeout = Duration::from_millis(pick(&TIMEOUTS_MS, timeout));
    let ceiling = 2 * timeout;
    let mut countdown = Countdown::new(timeout, ceiling);
    // What may be held against the server: since its last progress, and in all.
    let (mut silent, mut ran) = (Duration::ZERO, Duration::ZERO);
    let (mut pauses, mut script) = (0, script.iter().copied());
    loop {
        let byte = script.next().unwrap_or(0);
        let (is_asking, is_logging_in, has_progress) = (bit(byte, 2), bit(byte, 3), bit(byte, 4));
        let Some(wait) = countdown.next_poll(is_asking || is_logging_in) else { break };
        assert!(!wait.is_zero(), "the polls are a busy loop");
        assert!(wait <= (timeout / 8).max(SECOND / 10), "a pause could cost more than a slice");
        let delay = Duration::from_millis(pick(&DELAYS_MS, byte));
        let (total, was_away) = (wait + delay, delay > SECOND / 20);
        let suspended = if is_logging_in { total } else { Duration::ZERO };
        let asking = if is_asking { total - suspended } else { Duration::ZERO };
        countdown.advance(Passed { total, suspended, asking });
        let counted = (total - suspended).min(if was_away { wait } else { total });
        ran += counted;
        silent += if is_asking { Duration::ZERO } else { counted };
        if has_progress {
            countdown.restart(wait / 2);
            silent = silent.min(wait / 2);
        }
        pauses += u32::from(was_away);
        if was_away && pauses <= 3 {
            assert!(countdown.left() >= delay.min(SECOND), "no time to read what came in a pause");
        }
        let owed = timeout.saturating_sub(silent).min(ceiling.saturating_sub(ran));
        assert!(countdown.left() >= owed, "the server is charged for time that was not its own");
        let most = if pauses == 0 { owed } else { owed.max(SECOND) };
        assert!(countdown.left() <= most, "the timeout is late");
        assert!(ran <= ceiling + 4 * SECOND, "the ceiling does not hold");
    }
    assert!(pauses > 0 || countdown.has_reached_ceiling() == (ran >= ceiling));
    assert_eq!(countdown.timeout(), timeout);
}
