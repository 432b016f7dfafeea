//! Remembers a lazy server's tools on disk, so that it need not run to publish them.

use std::{
    collections::HashSet,
    fs, io, mem,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tracing::{debug, warn};

use crate::{
    client::{events::Event, server::Server, session::ServerInfo},
    protocol::{Revision, Tool},
    settings::Identity,
    states::State,
    transports::TransportKind,
    util::{
        lock::Lock,
        storage::{self, Durability},
        unwind::blocking,
    },
};

/// Far beyond any real list of tools, and still safe to read whole.
const LARGEST_FILE: u64 = 64 << 20;
/// How long a stop waits for the last write. A stuck disk must not outlast the shutdown's limit.
pub(crate) const LONGEST_FLUSH: Duration = Duration::from_secs(1);

pub(crate) type Cached = (Arc<ServerInfo>, Arc<[Tool]>);

/// Keeps one server's file in step with its sessions.
pub(super) struct ToolCache {
    directory: PathBuf,
    may_use_oauth: bool,
    observed: Lock<Observed>,
    /// Held while writing, so that an older list never lands on a newer one.
    writing: Lock<()>,
}

#[derive(Default)]
struct Observed {
    info: Option<Arc<ServerInfo>>,
    is_connected: bool,
    unsaved: Option<Cached>,
}

impl ToolCache {
    /// `None` without a state directory.
    pub fn new(server: &Server) -> Option<Self> {
        Some(Self {
            directory: state_dir(server)?.join("tools"),
            may_use_oauth: may_use_oauth(server),
            observed: Lock::default(),
            writing: Lock::default(),
        })
    }

    /// Blocks. A file that cannot be used is replaced after the next connection.
    pub fn load(&self, identity: Identity) -> Option<Cached> {
        load(&self.path(identity), |bytes| decode(bytes, identity))
    }

    /// `tools` are those before the filter.
    pub fn observe(self: &Arc<Self>, event: &Event, tools: &Arc<[Tool]>) {
        let mut observed = self.observed.lock();
        let should_save = match event {
            Event::Session(info) => {
                observed.info = Some(info.clone());
                false
            }
            // An empty list may be a withdrawal, which says nothing about what the server has.
            Event::Tools(_) => {
                // Only of a session's first list is it known whether it is private.
                let may_be_private = |info: &ServerInfo| {
                    info.revision().is_stateless() && self.token_can_change(info)
                };
                observed.is_connected
                    && !tools.is_empty()
                    && !observed.info.as_deref().is_some_and(may_be_private)
            }
            Event::State(status) => {
                observed.is_connected = status.state() == State::Connected;
                observed.is_connected
            }
            _ => false,
        };
        if should_save && let Some(info) = observed.info.clone() {
            let latest = Some((info, tools.clone()));
            if mem::replace(&mut observed.unsaved, latest).is_none() {
                let cache = self.clone();
                drop(blocking(move || cache.save()));
            }
        }
    }

    pub async fn flush(self: &Arc<Self>) {
        let cache = self.clone();
        // A cache that is not written costs one more launch, and nothing else.
        let _ = tokio::time::timeout(LONGEST_FLUSH, blocking(move || cache.save())).await;
    }

    fn save(&self) {
        let _writing = self.writing.lock();
        let Some((info, tools)) = self.observed.lock().unsaved.take() else { return };
        let Some(identity) = info.identity() else { return };
        let path = self.path(identity);
        let is_bound_to_a_token = info.has_private_tools && self.token_can_change(&info);
        // Without tools, no call would ever come to wake the server and update the file.
        let saved = if tools.is_empty() || is_bound_to_a_token {
            discard(&path)
        } else {
            encode(identity, &info, &tools)
                .and_then(|bytes| storage::replace(&path, &bytes, Durability::Crash))
        };
        if let Err(error) = saved {
            warn!("cannot write {}, so a lazy server will start at once: {error}", path.display());
        }
    }

    /// Whether the session's token can change while its identity stays the same.
    fn token_can_change(&self, info: &ServerInfo) -> bool {
        self.may_use_oauth && info.transport() != TransportKind::Stdio
    }

    fn path(&self, identity: Identity) -> PathBuf {
        self.directory.join(format!("{identity}.json"))
    }
}

pub(crate) fn state_dir(server: &Server) -> Option<PathBuf> {
    storage::state_dir(&server.host_or_default().parts().host_env.state_dir)
}

/// Reads a file in a folder of the state directory, and notes that it is still in use. Blocks.
pub(crate) fn load<T>(path: &Path, decode: impl FnOnce(&[u8]) -> io::Result<T>) -> Option<T> {
    let read = storage::read_capped(path, LARGEST_FILE);
    if read.is_ok() {
        let _ = storage::touch(path);
    }
    path.ancestors().nth(2).into_iter().for_each(storage::remove_unused);
    read.and_then(|bytes| decode(&bytes))
        .inspect_err(|error| debug!("the cache {} is not used: {error}", path.display()))
        .ok()
}

pub(crate) fn discard(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// Every other credential is part of the identity.
#[cfg(feature = "oauth")]
pub(crate) fn may_use_oauth(server: &Server) -> bool {
    let http = &server.settings.http;
    let has_its_own_token = http.bearer_token_env_var.is_some()
        || http.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
    server.settings.oauth.mode != crate::settings::oauth::OAuthMode::Off && !has_its_own_token
}

#[cfg(not(feature = "oauth"))]
pub(crate) fn may_use_oauth(_: &Server) -> bool {
    false
}

/// Any other version is ignored and rebuilt: nothing in a cache is worth a migration.
const VERSION: u32 = 1;
const TRANSPORTS: [TransportKind; 3] =
    [TransportKind::Stdio, TransportKind::Http, TransportKind::Sse];

#[derive(Serialize, Deserialize)]
struct CacheFile {
    version: u32,
    identity: String,
    revision: String,
    transport: String,
    private: bool,
    info: Box<RawValue>,
    /// Before any filter, so that a changed filter needs no launch.
    tools: Arc<[Tool]>,
}

pub(super) fn encode(
    identity: Identity,
    info: &ServerInfo,
    tools: &Arc<[Tool]>,
) -> io::Result<Vec<u8>> {
    let (private, StoredInfo { revision, transport, info }) =
        (info.has_private_tools, StoredInfo::of(info));
    Ok(serde_json::to_vec(&CacheFile {
        version: VERSION,
        identity: identity.to_string(),
        revision,
        transport,
        private,
        info,
        tools: tools.clone(),
    })?)
}

pub(super) fn decode(bytes: &[u8], identity: Identity) -> io::Result<Cached> {
    let record: CacheFile = serde_json::from_slice(bytes)?;
    if record.version != VERSION {
        return Err(unusable("it is of another version"));
    }
    if record.identity != identity.to_string() {
        return Err(unusable("it is another server's"));
    }
    let mut names = HashSet::new();
    if record.tools.is_empty() || !record.tools.iter().all(|tool| names.insert(tool.name())) {
        return Err(unusable("its list of tools is empty or repeats a name"));
    }
    let CacheFile { revision, transport, private, info, tools, .. } = record;
    let info = StoredInfo { revision, transport, info }.read(identity)?;
    Ok((Arc::new(ServerInfo { has_private_tools: private, ..info }), tools))
}

pub(crate) fn unusable(problem: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem)
}

/// A [`ServerInfo`] in a file.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredInfo {
    revision: String,
    transport: String,
    info: Box<RawValue>,
}

impl StoredInfo {
    pub fn of(info: &ServerInfo) -> Self {
        let (revision, transport) = (info.revision.to_string(), info.transport.to_string());
        Self { revision, transport, info: info.json.clone() }
    }

    pub fn read(self, identity: Identity) -> io::Result<ServerInfo> {
        let transport = TRANSPORTS.into_iter().find(|kind| kind.to_string() == self.transport);
        Ok(ServerInfo {
            json: self.info,
            revision: Revision::named(&self.revision)
                .ok_or_else(|| unusable("its revision is unknown"))?,
            transport: transport.ok_or_else(|| unusable("its transport is unknown"))?,
            identity: Some(identity),
            has_private_tools: false,
        })
    }
}
