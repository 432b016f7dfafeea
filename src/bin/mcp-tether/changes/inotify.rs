//! Wakes when a file may have changed, with no thread and no timer.

use std::{
    path::{self, Path},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use rustix::{
    fs::inotify::{self, CreateFlags, WatchFlags},
    io::Errno,
};
use tokio::net::unix::pipe::Receiver;

/// A name in a directory has come or gone.
const NAMES: WatchFlags = WatchFlags::CREATE.union(WatchFlags::DELETE).union(WatchFlags::MOVE);

pub struct Inotify {
    /// It is read as a pipe is.
    events: Option<Receiver>,
    /// The user's watches are used up, so a change could be missed.
    is_incomplete: AtomicBool,
}

impl Inotify {
    pub fn new() -> Self {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        let events = events.and_then(|it| Receiver::from_owned_fd_unchecked(it).ok());
        Self { events, is_incomplete: false.into() }
    }

    /// Also watches the directory above it, in which it may be made anew.
    pub fn watch_root(&self, root: &Path) {
        for path in [path::absolute(root), root.canonicalize()].iter().flatten() {
            path.ancestors().skip(1).find(|it| it.is_dir()).inspect(|it| self.add(it, NAMES));
        }
        self.watch(root);
    }

    /// A file, or the entries of a directory.
    pub fn watch(&self, path: &Path) {
        self.add(path, NAMES | WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::MOVE_SELF);
    }

    fn add(&self, path: &Path, flags: WatchFlags) {
        let added = self
            .events
            .as_ref()
            .map(|it| inotify::add_watch(it, path, flags | WatchFlags::MASK_ADD));
        if !matches!(added, Some(Ok(_) | Err(Errno::NOENT))) {
            self.is_incomplete.store(true, Relaxed);
        }
    }

    /// Resolves at once if it cannot tell, which leaves the caller polling.
    pub async fn next(&self) {
        let Some(events) = self.events.as_ref().filter(|_| !self.is_incomplete.load(Relaxed))
        else {
            return;
        };
        // What the events say does not matter.
        _ = events.readable().await;
        while events.try_read(&mut [0; 4096]).is_ok() {}
    }
}
