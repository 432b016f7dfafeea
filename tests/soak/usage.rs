//! What this process holds.

use std::{fs, time::Duration};

use tokio::{runtime::Handle, time::sleep};

use crate::SERVERS_OF_EACH_KIND;

/// A pool keeps as many connections, each with a task, as its server lately had calls at once.
const POOL_SLACK: usize = 2 * SERVERS_OF_EACH_KIND;
/// The pipes of two servers that are between sessions when a reading is taken.
const RESTART_SLACK: usize = 12;
/// The buffers of those connections, and the allocator's own drift.
const MEMORY_SLACK_KIB: usize = 6 * 1024;

#[derive(Debug)]
pub struct Usage {
    heap_kib: usize,
    sockets: usize,
    other_descriptors: usize,
    tasks: usize,
}

impl Usage {
    pub fn now() -> Self {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
        let resident = field("RssAnon:").or(field("VmRSS:")).unwrap();
        let (sockets, others): (Vec<_>, Vec<_>) = fs::read_dir("/proc/self/fd")
            .unwrap()
            .filter_map(|entry| fs::read_link(entry.ok()?.path()).ok())
            .partition(|target| target.to_string_lossy().starts_with("socket:"));
        Self {
            heap_kib: resident.trim_end_matches("kB").trim().parse().unwrap(),
            sockets: sockets.len(),
            other_descriptors: others.len(),
            tasks: Handle::current().metrics().num_alive_tasks(),
        }
    }

    pub fn assert_level_with(&self, baseline: &Self) {
        let level = self.heap_kib <= baseline.heap_kib + MEMORY_SLACK_KIB
            && self.sockets <= baseline.sockets + POOL_SLACK
            && self.tasks <= baseline.tasks + POOL_SLACK
            && self.other_descriptors <= baseline.other_descriptors + RESTART_SLACK;
        assert!(level, "usage grew from {baseline:?} to {self:?}");
    }

    /// Once all is shut down there is no slack: every descriptor and task must come back.
    pub async fn assert_regained(&self) {
        let counts = |usage: &Self| (usage.sockets, usage.other_descriptors, usage.tasks);
        for _ in 0..100 {
            if counts(&Self::now()) == counts(self) {
                return;
            }
            sleep(Duration::from_millis(100)).await;
        }
        panic!("usage began at {self:?}, and after shutdown is {:?}", Self::now());
    }
}
