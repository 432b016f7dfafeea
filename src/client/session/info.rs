use serde_json::value::RawValue;

use crate::{
    protocol::{Revision, json, meta_key},
    settings::Identity,
    transports::TransportKind,
};

/// What a server said about itself when a session began, and how it was reached.
#[derive(Clone, Debug)]
pub struct ServerInfo {
    pub(crate) json: Box<RawValue>,
    pub(crate) revision: Revision,
    pub(crate) transport: TransportKind,
    pub(crate) identity: Option<Identity>,
    /// The session's first list of tools said `cacheScope: private`.
    pub(crate) has_private_tools: bool,
}

impl ServerInfo {
    /// The server's own name for itself. Nothing checks it.
    pub fn name(&self) -> Option<String> {
        json::field(self.implementation()?, "name")
    }

    /// Its name for people.
    pub fn title(&self) -> Option<String> {
        json::field(self.implementation()?, "title")
    }

    /// Its version.
    pub fn version(&self) -> Option<String> {
        json::field(self.implementation()?, "version")
    }

    /// Its advice to a model on how to use it.
    pub fn instructions(&self) -> Option<String> {
        json::field(&self.json, "instructions")
    }

    /// Its `capabilities` object.
    pub fn capabilities(&self) -> Option<&RawValue> {
        json::member(&self.json, "capabilities")
    }

    /// The revision that is spoken.
    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// The transport that worked.
    pub fn transport(&self) -> TransportKind {
        self.transport
    }

    /// The digest of the inputs that the connection was made with. A custom transport has none.
    pub fn identity(&self) -> Option<Identity> {
        self.identity
    }

    /// The whole result of `initialize` or `server/discover`.
    pub fn json(&self) -> &RawValue {
        &self.json
    }

    /// A server that names no capabilities at all may have any.
    pub(crate) fn offers(&self, capability: &str) -> bool {
        self.capabilities()
            .is_none_or(|all| json::member(all, capability).is_some_and(|it| it.get() != "false"))
    }

    /// Whether its capabilities have a member at this path.
    pub(super) fn declares(&self, path: &[&str]) -> bool {
        self.capabilities().and_then(|all| json::member_at(all, path)).is_some()
    }

    pub(super) fn announces_changes(&self, list: &str) -> bool {
        self.capabilities().and_then(|all| json::field(json::member(all, list)?, "listChanged"))
            == Some(true)
    }

    pub(crate) fn implementation(&self) -> Option<&RawValue> {
        let [handshake, meta] = json::members(&self.json, ["serverInfo", "_meta"]);
        meta.and_then(|meta| json::member(meta, meta_key::SERVER_INFO)).or(handshake)
    }
}
