//! What a lazy server told a host in its last run, kept on disk. `resting` answers from it.
//!
//! A fleet's tool cache has the tools that the library is offered. A server may offer each host
//! others, so here each kind of host has a file of its own, with every list.

use std::{collections::BTreeMap, io, path::PathBuf, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use tracing::warn;

use super::{lists::Items, profile::Profile, routing::LISTS, upstream::Upstream};
use crate::{
    client::{server::Server, session::ServerInfo},
    fleet::cache::{self, Cached, LONGEST_FLUSH, StoredInfo},
    protocol::{List, json},
    settings::Identity,
    transports::TransportKind,
    util::{
        lock::Lock,
        storage::{self, Durability},
        unwind::blocking,
    },
};

/// Any other version is ignored and rebuilt.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    server: StoredInfo,
    /// The digest of the host, as its `initialize` described it. It may have sent a probe before.
    opening: Option<String>,
    /// False if the library opened the server, and not the host.
    transparent: bool,
    asked_roots_after_ms: Option<u64>,
    /// By their methods.
    lists: BTreeMap<String, Items>,
}

#[derive(Default)]
pub(super) struct LastRun {
    /// The digest of the server's one host, as its first request described it.
    host: Option<String>,
    is_host_stateless: bool,
    state: Lock<State>,
    /// Held while writing, so that an older record never lands on a newer one.
    writing: Lock<()>,
}

#[derive(Clone, Default)]
struct State {
    file: Option<PathBuf>,
    may_use_oauth: bool,
    opening: Option<String>,
    /// The version of a server that is taken, unasked, to lack the era in which the host began.
    lacking_version: Option<String>,
    is_save_due: bool,
}

impl LastRun {
    pub fn new(host: Option<&Profile>) -> Self {
        let is_host_stateless = host.is_some_and(|it| it.revision.is_stateless());
        Self { host: host.map(Profile::digest), is_host_stateless, ..Self::default() }
    }

    /// Notes the host's `initialize`, and says whether the last one was the same.
    pub fn initializes(&self, host: &Profile) -> bool {
        let digest = host.digest();
        self.state.lock().opening.replace(digest.clone()) == Some(digest)
    }
}

impl Upstream {
    /// Finds the file of a lazy server. Gives what it starts with, if the file is enough. Blocks.
    pub fn read_last_run(&self, server: &Server, identity: Identity) -> Option<Cached> {
        let (settings, host) = (&server.settings, &self.last_run.host);
        // The name tells apart entries that differ only in the variables that they inherit.
        let filter = (&settings.include_tools, &settings.exclude_tools, &settings.tool_rules);
        let entry = json::raw(&(&settings.name, filter));
        let key = Identity::of([
            ("server", identity.to_string().as_str()),
            ("entry", entry.get()),
            ("host", host.as_deref().unwrap_or_default()),
        ]);
        let file = cache::state_dir(server)?.join("runs").join(format!("{key}.json"));
        let mut state = self.last_run.state.lock();
        state.may_use_oauth = cache::may_use_oauth(server);
        // After a reload, the host has what this run has told it.
        if state.file.replace(file.clone()).is_some() || self.info.borrow().is_some() {
            return None;
        }
        drop(state);
        let (info, record) = cache::load(&file, |bytes| decode(bytes, identity))?;
        for list in LISTS {
            record.lists.get(list.method.name).inspect(|items| self.set_list(list, items));
        }
        self.relay
            .resume(record.transparent, record.asked_roots_after_ms.map(Duration::from_millis));
        let lacks_era = info.revision().is_stateless() != self.last_run.is_host_stateless;
        let mut state = self.last_run.state.lock();
        (state.opening, state.lacking_version) =
            (record.opening, info.version().filter(|_| lacks_era));
        drop(state);
        // A transparent session publishes no tools.
        let tools = self.known(List::TOOLS).filter(|_| !self.relay.is_transparent());
        let tools = tools.iter().flat_map(|it| it.iter()).filter_map(|it| json::parse(it));
        Some((Arc::new(info), tools.collect()))
    }

    pub fn is_lazy(&self) -> bool {
        self.tether().is_some_and(|it| it.settings().lazy)
    }

    /// Writes the file of a lazy server in the background. A shutdown waits for that.
    pub fn save_run(&self) {
        let Some(this) = self.me.upgrade().filter(|it| it.is_lazy()) else { return };
        if !std::mem::replace(&mut self.last_run.state.lock().is_save_due, true) {
            let running = self.common.running.subscribe();
            self.common.runtime.spawn(async move {
                _ = timeout(LONGEST_FLUSH, blocking(move || this.write_run())).await;
                drop(running);
            });
        }
    }

    fn write_run(&self) {
        let _writing = self.last_run.writing.lock();
        let mut state = self.last_run.state.lock();
        state.is_save_due = false;
        let State { file, opening, may_use_oauth, lacking_version, .. } = state.clone();
        drop(state);
        let (Some(file), Some(info)) = (file, self.info.borrow().clone()) else { return };
        let whole = |list: &List| Some((list.method.name.into(), self.whole(*list)?));
        let record = Record {
            version: VERSION,
            server: StoredInfo::of(&info),
            opening,
            transparent: self.relay.is_transparent(),
            asked_roots_after_ms: self.relay.asked_roots_after().map(|it| it.as_millis() as u64),
            lists: LISTS.iter().filter_map(whole).collect(),
        };
        // The lists of a stateless server may be private to a login, which the file's name lacks.
        let may_be_private = may_use_oauth
            && info.revision().is_stateless()
            && info.transport() != TransportKind::Stdio;
        let may_have_era_now = lacking_version.is_some() && lacking_version != info.version();
        let text = json::raw(&record);
        let has_secret =
            self.tether().is_some_and(|it| it.secrets().without_secrets(text.get()).is_some());
        // With nothing listed, no request would ever come to wake the server and update the file.
        let saved = if may_be_private
            || has_secret
            || may_have_era_now
            || record.lists.values().all(|it| it.is_empty())
        {
            cache::discard(&file)
        } else {
            storage::replace(&file, text.get().as_bytes(), Durability::Crash)
        };
        if let Err(error) = saved {
            warn!("cannot write {}, so a lazy server will start at once: {error}", file.display());
        }
    }
}

fn decode(bytes: &[u8], identity: Identity) -> io::Result<(ServerInfo, Record)> {
    let record: Record = serde_json::from_slice(bytes)?;
    if record.version != VERSION {
        return Err(cache::unusable("it is of another version"));
    }
    Ok((record.server.clone().read(identity)?, record))
}
