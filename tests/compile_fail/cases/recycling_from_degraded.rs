use std::time::Instant;

use mcp_tether::states::{Degraded, RecycleReason};

fn recycle(degraded: Degraded, now: Instant) {
    let _ = degraded.recycle(RecycleReason::Idle, now);
}

fn main() {}
