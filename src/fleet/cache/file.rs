//! The format of a cache file: one JSON object that opens with its version.

use std::{collections::HashSet, io, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Cached;
use crate::{
    client::session::ServerInfo,
    protocol::{Revision, Tool},
    settings::Identity,
    transports::TransportKind,
};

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
    Ok(serde_json::to_vec(&CacheFile {
        version: VERSION,
        identity: identity.to_string(),
        revision: info.revision.to_string(),
        transport: info.transport.to_string(),
        private: info.has_private_tools,
        info: info.json.clone(),
        tools: tools.clone(),
    })?)
}

pub(super) fn decode(bytes: &[u8], identity: Identity) -> io::Result<Cached> {
    let record: CacheFile = serde_json::from_slice(bytes)?;
    let unusable = |problem: &str| io::Error::new(io::ErrorKind::InvalidData, problem);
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
    let transport = TRANSPORTS.into_iter().find(|kind| kind.to_string() == record.transport);
    let info = ServerInfo {
        json: record.info,
        revision: Revision::named(&record.revision)
            .ok_or_else(|| unusable("its revision is unknown"))?,
        transport: transport.ok_or_else(|| unusable("its transport is unknown"))?,
        identity: Some(identity),
        has_private_tools: record.private,
    };
    Ok((Arc::new(info), record.tools))
}
