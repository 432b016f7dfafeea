use std::time::Instant;

use mcp_tether::states::Connected;

fn call_after_stopping(connected: Connected<String>, now: Instant) -> usize {
    let session = connected.session();
    let _stopped = connected.stop(now);
    session.len()
}

fn main() {}
