//! Finds the descendants that have left a server's process group, by a mark that they inherit.
//!
//! Parents cannot show them: a program that detaches is given to init. The mark is a random number,
//! kept in two places. A variable is there from the first instruction, but a program can clear it.
//! The limit on file locks, which Linux does not enforce, stays, but can be set only after the start.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

use super::{members, process_id::HAS_PROC};

pub(super) const VARIABLE: &str = "MCP_TETHER_TREE";
/// Nineteen digits, which no other limit or variable has by chance.
const MARKS: std::ops::Range<u64> = 10_u64.pow(18)..1 << 63;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Mark(u64);

impl Mark {
    /// `None` on a system that does not show the marks of processes.
    pub fn new() -> Option<Self> {
        if !HAS_PROC {
            tracing::warn!("`end_detached` has no effect on this system");
        }
        HAS_PROC.then(|| Self(rand::random_range(MARKS)))
    }

    pub fn text(self) -> String {
        self.0.to_string()
    }

    /// Sets the limit of `server`, and of whatever it has started already. Blocks.
    pub fn set_limit(self, server: Option<Pid>) {
        server.into_iter().for_each(|pid| self.set_limit_of(pid));
        self.bearers(&[]).into_iter().for_each(|pid| self.set_limit_of(pid));
    }

    #[cfg(any(target_os = "linux", target_os = "android"))]
    fn set_limit_of(self, pid: Pid) {
        use rustix::process::{Resource, Rlimit, prlimit};
        // The hard limit stays open, for a server that is itself a host and marks its own.
        let _ =
            prlimit(Some(pid), Resource::Locks, Rlimit { current: Some(self.0), maximum: None });
    }

    #[cfg(not(any(target_os = "linux", target_os = "android")))]
    fn set_limit_of(self, _: Pid) {}

    /// The running processes that have the mark, outside `groups`. Blocks.
    pub fn bearers(self, groups: &[Pid]) -> Vec<Pid> {
        let text = self.text();
        let has_mark = |pid: &Pid| {
            ["limits", "environ"].iter().any(|file| {
                let contents = fs::read(format!("/proc/{}/{file}", pid.as_raw_pid()));
                contents.is_ok_and(|it| memchr::memmem::find(&it, text.as_bytes()).is_some())
            })
        };
        // A damaged pid file must not make a mark of a number that every process has.
        let is_sound = MARKS.contains(&self.0);
        members::outside(groups).into_iter().filter(|pid| is_sound && has_mark(pid)).collect()
    }

    /// Signals the bearers outside `groups`, and says whether there were any. Blocks.
    pub fn signal(self, groups: &[Pid], signals: &[Signal]) -> bool {
        let bearers = self.bearers(groups);
        for pid in &bearers {
            signals.iter().for_each(|signal| _ = kill_process(*pid, *signal));
        }
        !bearers.is_empty()
    }
}
