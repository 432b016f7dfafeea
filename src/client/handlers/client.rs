//! What the host tells servers about itself, and its handlers for their requests.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::{Approver, Handler};
use crate::{
    protocol::{RequestBuilder, Revision, TASKS_EXTENSION, members_of, meta_key},
    settings::Settings,
};

/// Which way a message goes. See [`Host::on_message`](crate::Host::on_message).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Direction {
    /// To the server.
    Sent,
    /// From the server.
    Received,
}

type Tap = Arc<dyn Fn(&str, Direction, &str) + Send + Sync>;

/// The host, as the protocol sees it.
#[derive(Clone)]
pub(crate) struct Client {
    pub name: String,
    pub version: String,
    pub capabilities: Map<String, Value>,
    pub sampling: Option<Handler>,
    pub form: Option<Handler>,
    pub url: Option<Handler>,
    pub roots: Option<Handler>,
    pub fallback: Option<Handler>,
    pub approvers: Vec<Approver>,
    pub tap: Option<Tap>,
    /// Its handlers ask the hosts of a gateway, so it declares only the capabilities that it is given.
    pub is_relay: bool,
}

impl Default for Client {
    fn default() -> Self {
        Self {
            name: env!("CARGO_PKG_NAME").into(),
            version: env!("CARGO_PKG_VERSION").into(),
            capabilities: Map::new(),
            sampling: None,
            form: None,
            url: None,
            roots: None,
            fallback: None,
            approvers: Vec::new(),
            tap: None,
            is_relay: false,
        }
    }
}

impl Client {
    pub(super) fn samples(&self, settings: &Settings) -> bool {
        self.sampling.is_some() && settings.sampling.enabled
    }

    pub(super) fn elicits(&self, settings: &Settings) -> bool {
        (self.form.is_some() || self.url.is_some()) && settings.elicitation.enabled
    }

    pub fn has_handlers(&self, settings: &Settings) -> bool {
        self.samples(settings)
            || self.elicits(settings)
            || self.roots.is_some()
            || self.fallback.is_some()
    }

    /// Adds the parameters of `initialize`.
    pub fn introduce(
        &self,
        builder: RequestBuilder,
        revision: Revision,
        settings: &Settings,
    ) -> RequestBuilder {
        builder
            .with("protocolVersion", revision.as_str())
            .with("capabilities", &self.advertised(None, revision, settings))
            .with("clientInfo", &self.info())
    }

    /// The tasks extension is declared on a request whose task this library would follow.
    pub fn stateless_meta(
        &self,
        revision: Revision,
        settings: &Settings,
        takes_tasks: bool,
        of_the_call: Option<&Map<String, Value>>,
    ) -> String {
        let mut capabilities = self.advertised(of_the_call, revision, settings);
        if takes_tasks
            && let Value::Object(extensions) = capabilities.entry("extensions").or_insert(json!({}))
        {
            extensions.entry(TASKS_EXTENSION).or_insert(json!({}));
        }
        members_of(&json!({
            meta_key::VERSION: revision.as_str(),
            meta_key::CAPABILITIES: capabilities,
            meta_key::CLIENT_INFO: self.info(),
        }))
    }

    fn info(&self) -> Value {
        json!({ "name": self.name, "version": self.version })
    }

    /// The host may add detail to a capability that has a handler, but cannot claim one that has none.
    fn advertised(
        &self,
        of_the_call: Option<&Map<String, Value>>,
        revision: Revision,
        settings: &Settings,
    ) -> Map<String, Value> {
        let modes = [("form", &self.form), ("url", &self.url)];
        let modes = modes
            .into_iter()
            .filter(|(_, handler)| handler.is_some())
            .map(|(mode, _)| (mode, json!({})));
        let roots =
            if revision.is_stateless() { json!({}) } else { json!({ "listChanged": true }) };
        let mut advertised = of_the_call.unwrap_or(&self.capabilities).clone();
        for (name, is_handled, usual) in [
            ("sampling", self.samples(settings), json!({})),
            ("elicitation", self.elicits(settings), modes.collect()),
            ("roots", self.roots.is_some(), roots),
        ] {
            if !is_handled {
                advertised.remove(name);
            } else if of_the_call.is_none() && !self.is_relay {
                advertised.entry(name).or_insert(usual);
            }
        }
        advertised
    }
}
