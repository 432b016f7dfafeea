use std::time::Instant;

use mcp_tether::states::Connecting;

fn connect_twice(attempt: Connecting, now: Instant) {
    let _first = attempt.established("one", now);
    let _second = attempt.established("two", now);
}

fn main() {}
