use std::time::Instant;

use mcp_tether::states::Stopped;

fn revive(stopped: Stopped, now: Instant) {
    let _ = stopped.reconnect(now);
}

fn main() {}
