//! A list covers what its entries cover, a host covers itself, and a name covers no look-alike.
//!
//! Input: what follows `http://` in a URL, a line feed, then the list. Nothing is dialled.
#![no_main]

use mcp_tether::testkit::fuzzing::{bypasses_proxy, host_and_port};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let Some((rest, list)) = input.split_once('\n') else { return };
    let url = format!("http://{rest}");
    let Some((host, port)) = host_and_port(&url) else { return };
    let covers = |list: &str| bypasses_proxy(list, &url);

    assert_eq!(covers(list), list.split(',').any(covers));
    assert!(covers(&format!("{list},*")) && !covers(""));

    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:".contains(c);
    if !host.chars().all(is_plain) || host.starts_with('.') {
        return;
    }
    let entry = if host.contains(':') { format!("[{host}]") } else { host.clone() };
    assert!(covers(&entry) && covers(&entry.to_ascii_uppercase()));
    assert!(covers(&format!("{entry}:{port}")));
    assert!(!covers(&format!("{entry}:{}", port ^ 1)));
    if host.contains(|c: char| c.is_ascii_alphabetic()) && !host.contains(':') {
        assert!(bypasses_proxy(&format!("*.{host}"), &format!("http://sub.{host}")));
        assert!(!bypasses_proxy(&host, &format!("http://not{host}")));
        assert!(!bypasses_proxy(&host, &format!("http://{host}.not-{port}.{}", "z".repeat(63))));
    }
});
