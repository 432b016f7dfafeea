//! What reaches the host's log as a warning.

use std::{
    io,
    sync::{Arc, Mutex},
};

use mcp_tether::{FailureKind, State::*, testkit::Mock};
use serde_json::json;
use tokio::time::sleep;
use tracing_subscriber::{filter::LevelFilter, util::SubscriberInitExt};

use crate::{line::*, rig::*};

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The warnings so far that name this server. Other tests log here too.
fn warnings(server: &str) -> Vec<String> {
    static LOG: std::sync::LazyLock<Log> = std::sync::LazyLock::new(|| {
        let log = Log::default();
        let writer = log.clone();
        let format = tracing_subscriber::fmt().with_max_level(LevelFilter::INFO);
        format.with_writer(move || writer.clone()).finish().init();
        log
    });
    let text = String::from_utf8(LOG.0.lock().unwrap().clone()).unwrap();
    let is_wanted = |line: &&str| line.contains("WARN") && line.contains(server);
    text.lines().filter(is_wanted).map(str::to_owned).collect()
}

#[tokio::test(start_paused = true)]
async fn retries_and_parked_probes_are_not_warned_about_again() {
    assert!(warnings("always-down").is_empty());
    let line = Line::down(failure(FailureKind::Exited));
    let mut rig = Rig::spawn(line.to(&mock()).named("always-down"));
    rig.until(Parked).await;
    let first = warnings("always-down");
    assert!(matches!(first.len(), 1 | 2) && first[0].contains(REASON), "{first:?}");
    sleep(secs(3000)).await;
    assert_eq!(warnings("always-down"), first);
}

#[tokio::test(start_paused = true)]
async fn a_malformed_tool_and_a_repeated_cursor_are_each_a_warning() {
    assert!(warnings("odd-lists").is_empty());
    let pages = [json!({ "tools": [7] }), json!({ "tools": [], "nextCursor": "again" })];
    for (earlier, page) in pages.into_iter().enumerate() {
        Rig::connect(Mock::new().on("tools/list", answer(page)).server().named("odd-lists")).await;
        assert_eq!(warnings("odd-lists").len(), earlier + 1);
    }
}
