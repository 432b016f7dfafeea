//! Waits double to their ceiling within their jitter, and a budget pays for exactly its size.
//!
//! Input: the first wait, the ceiling, the budget, then a byte of jitter for each retry.
#![no_main]

use std::time::Duration;

use mcp_tether::policy::{Backoff, Budget};
use mcp_tether_fuzz::{TEN_YEARS, contract::is_jittered, draw, duration};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&[first, max, size], draws)) = input.split_first_chunk() else { return };
    let (first, max, size) = (duration(first), duration(max), u32::from(size));
    let (mut backoff, mut budget) = (Backoff::new(first, max), Budget::new(size));
    for (retry, byte) in (0..).zip(draws) {
        let unbounded = first.as_nanos().saturating_mul(2_u128.saturating_pow(retry));
        let nominal = backoff.peek();
        assert_eq!(nominal.as_nanos(), unbounded.min(max.min(TEN_YEARS).as_nanos()));
        assert!(is_jittered(backoff.advance(&mut draw(*byte)), nominal, Duration::ZERO));

        assert_eq!(budget.left(), size.saturating_sub(retry));
        assert_eq!(budget.is_full(), retry == 0 || size == 0);
        assert_eq!(budget.charge(), retry < size);
    }
});
