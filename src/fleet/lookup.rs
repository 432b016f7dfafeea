//! What has to be known of a server before it starts: its identity, and its cached tools.

use std::{
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use super::cache::{Cached, ToolCache};
use crate::{client::server::Server, settings::Identity};

/// A disk that takes longer over one server's files is stuck, as a lost network mount is.
const LONGEST_READ: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Lookup {
    pub identity: Option<Identity>,
    pub cache: Option<Arc<ToolCache>>,
    pub cached: Option<Cached>,
}

impl Lookup {
    /// One for each server. Files are read on another thread, so that the caller's wait has a limit.
    /// A server whose files do not come in time starts at once, as if it had none.
    pub fn all<'a>(servers: impl Iterator<Item = Option<&'a Server>> + Clone) -> Vec<Self> {
        let servers = servers.map(|server| server.filter(|server| server.settings.enabled));
        let on_disk: Vec<_> =
            servers.clone().flatten().filter(|it| has_files(it)).cloned().collect();
        let (sender, receiver) = mpsc::channel();
        if !on_disk.is_empty() {
            // Without a thread the sender is dropped, and each read fails at once.
            _ = thread::Builder::new()
                .spawn(move || on_disk.iter().all(|server| sender.send(Self::of(server)).is_ok()));
        }
        let mut read = std::iter::from_fn(|| receiver.recv_timeout(LONGEST_READ).ok()).fuse();
        let mut look_up =
            |server| if has_files(server) { read.next() } else { Some(Self::of(server)) };
        servers.map(|server| server.and_then(&mut look_up).unwrap_or_default()).collect()
    }

    fn of(server: &Server) -> Self {
        let identity = server.identity();
        // Without an identity beforehand, a file could be written but never found again.
        let Some(key) = identity.filter(|_| server.settings.lazy) else {
            return Self { identity, ..Self::default() };
        };
        let relay = server.relay.as_deref();
        let recalled = relay.and_then(|it| it.downstream()?.recall(server, key));
        // A transparent session lists nothing for the library.
        let cache = ToolCache::new(server).filter(|_| relay.is_none_or(|it| !it.is_transparent()));
        let cached = recalled.or_else(|| cache.as_ref()?.load(key));
        Self { identity, cache: cache.map(Arc::new), cached }
    }
}

fn has_files(server: &Server) -> bool {
    #[cfg(feature = "http")]
    if server.settings.http.endpoint_file.is_some() {
        return true;
    }
    server.settings.lazy
}
